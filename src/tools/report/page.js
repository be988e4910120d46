// Draws a report from its data. Names from a model enter the page as text nodes, never as markup.
//
// The data has a title, verdict, headline, reason, notes and warnings, and any of: the fields of `verify --json` or
// `quantize --json`, "errors" (one for each compared step), "timings" or "settings" (groups of them), "profiles" and
// "pictures". report.cpp makes them.

const data = JSON.parse(document.getElementById("data").textContent);

const ROWS_AT_A_TIME = 12;
const NAMES_AT_A_TIME = 6;
const NOT_FINITE = 255; // The level of a pixel that is NaN or infinite.
const MAGENTA = [255, 0, 255];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// JSON has no infinity, so null stands for it.
const scientific = (x) => (x === null ? "infinite" : x === 0 ? "0" : x.toExponential(1));
const count = (n) => n.toLocaleString("en-US");
const percent = (share) => `${+(100 * share).toFixed(1)}%`;
const megabytes = (bytes) => `${+(bytes / 1e6).toPrecision(3)} MB`;
const shape = (sizes) => `[${sizes.join(", ")}]`;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

// An output that is all NaN or infinite on both sides has no error, large or small.
const hasNoNumber = (output) => output.relative_l2 === null && output.unequal === 0;
const overallError = (output) => (hasNoNumber(output) ? 0 : (output.relative_l2 ?? Infinity));
const rank = (output) => ["passed", "inconclusive", "failed"].indexOf(output.verdict);

// Those of every case, worst first.
const allOutputs = (data.cases ?? [])
  .flatMap((each) => each.outputs.map((output) => ({ ...output, label: each.label })))
  .sort((a, b) => rank(b) - rank(a) || overallError(b) - overallError(a) || 0);
const settings = data.settings ?? (data.timings ? [{ timings: data.timings }] : []);

function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "\u00b5s"];
  return `${+(seconds * scale).toPrecision(3)} ${unit}`;
}

const badge = (verdict) => html("span", { class: `badge ${verdict}` }, verdict);
const section = (id, title, about, ...content) =>
  html("section", { id }, html("h2", {}, title), html("p", { class: "about" }, about), ...content);
const noted = (text, note) => [text, note && html("small", {}, note)];

// The first few. The rest are made only if asked for, as one step may stand for thousands.
function names(all, shown = NAMES_AT_A_TIME) {
  const chips = (some) => some.map((name) => html("code", {}, name));
  if (all.length <= shown + 1) return chips(all);
  const more = html("details", {}, html("summary", {}, `${count(all.length - shown)} more`));
  more.addEventListener("toggle", () => fill(more, {}, chips(all.slice(shown))), { once: true });
  return [...chips(all.slice(0, shown)), more];
}

// Each column is its heading, a function from an item to the cell's content, and perhaps a class.
function table(columns, items, atFirst = ROWS_AT_A_TIME) {
  const cell = (tag, kind, content) => html(tag, { class: kind ?? "" }, content);
  const row = (item) => html("tr", {}, columns.map(([, show, kind]) => cell("td", kind, show(item))));
  const head = html("thead", {}, html("tr", {}, columns.map(([heading, , kind]) => cell("th", kind, heading))));
  const body = html("tbody");
  const more = html("button", { type: "button" });
  const extend = (rows) => {
    const shown = body.children.length;
    fill(body, {}, items.slice(shown, shown + rows).map(row));
    more.textContent = `Show more of the ${count(items.length)}`;
    more.hidden = body.children.length === items.length;
  };
  more.addEventListener("click", () => extend(8 * ROWS_AT_A_TIME));
  extend(atFirst);
  return html("div", { class: "scroll" }, html("table", {}, head, body), more);
}

function agreementFigures() {
  const outputs = allOutputs.filter((output) => !hasNoNumber(output));
  if (outputs.length === 0) return [];
  const error = largest(outputs.map(overallError));
  const decimals = smallest(outputs.filter((output) => output.unequal !== 0).map((output) => output.decimals ?? -1));
  const scope = data.cases.length > 1 ? `, worst of ${count(data.cases.length)} cases` : "";
  return [
    [scientific(error === Infinity ? null : error), `relative L2 error${scope}`],
    [decimals === Infinity ? "all" : decimals < 0 ? "no" : decimals, "decimals agree"],
  ];
}

function quantizedFigures() {
  const worst = (field) => smallest(data.outputs.map((output) => output[field] ?? Infinity));
  return [
    data.after && [megabytes(data.after.bytes), `from ${megabytes(data.before.bytes)}`],
    worst("cosine") < Infinity && [worst("cosine").toFixed(5), "cosine"],
    worst("top1") < Infinity && [percent(worst("top1")), "top-1 agreement"],
  ].filter(Boolean);
}

function keyFigures() {
  const figures = data.title === "quantize" ? quantizedFigures() : agreementFigures();
  if (data.errors) figures.push([count(data.errors.steps.length), `steps compared, of ${count(data.node_count)} nodes`]);
  // Of a sweep with several models, the header has the winners instead.
  const times = settings.length > 1 && settings[0].standing ? [] : settings;
  for (const { label, timings: rows } of times) {
    for (const { label: name, median_seconds: seconds } of rows) {
      const where = settings.length > 1 ? ` at ${label}` : data.cases?.length > 1 ? " of the first case" : "";
      figures.push([duration(seconds), rows.length > 1 ? name : `per run${where}`]);
    }
  }
  return figures.map(([value, label]) => html("div", {}, html("b", {}, value), html("span", {}, label)));
}

function verdict() {
  const step = !data.layers?.length && data.first_divergence;
  const culprit = (title, all) => html("div", { class: "divergence" }, html("h3", {}, title), names(all, 24));
  return html(
    "header",
    { class: data.verdict },
    html("div", { class: "eyebrow" }, badge(data.verdict), `tindra ${data.title}`),
    html("h1", {}, data.headline.replace(/^(Passed|Failed|Inconclusive|Timed): /, "")),
    html("p", {}, data.reason),
    data.cases?.length > 1 && html("p", {}, `The worst of ${count(data.cases.length)} cases is ${data.cases[data.worst_case].label}.`),
    settings.length > 1 &&
      settings.map(({ label, standing }) => standing && html("p", { class: "standing" }, html("b", {}, standing), ` at ${label}`)),
    data.warnings.map((warning) => html("p", { class: "warning" }, `Warning: ${warning}`)),
    step && culprit(`First divergence: step ${step.step + 1}, ${step.kernel}`, step.nodes),
    data.first_module && culprit("First submodule that differs", [`${data.first_module.name} (${data.first_module.type})`]),
    html("div", { class: "figures" }, keyFigures()),
  );
}

// A smoothed histogram, on a scale that all rows share.
function distribution(timing, low, high) {
  const [width, height] = [300, 38];
  const x = (seconds) => (width * (seconds - low)) / (high - low || 1);
  const places = timing.spread.map(x);
  const blur = Math.max(2, (x(timing.p90_seconds) - x(timing.median_seconds)) / 4);
  const density = Array.from({ length: width + 1 }, (_, i) => sum(places, (at) => Math.exp(-(((i - at) / blur) ** 2) / 2)));
  const peak = largest(density) || 1;
  const outline = density.map((value, i) => `L${i},${(height - 1 - ((height - 4) * value) / peak).toFixed(1)}`);
  const middle = x(timing.median_seconds);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, height, preserveAspectRatio: "none", role: "img", "aria-label": "Run times" },
    svg("path", { class: "hill", d: `M0,${height - 1}${outline.join("")}V${height - 1}` }),
    svg("line", { class: "median", x1: middle, x2: middle, y1: 0, y2: height }),
  );
}

function timingTable({ label, timings: rows }) {
  const low = 0.85 * smallest(rows.map((timing) => timing.spread[0]));
  const high = 1.1 * largest(rows.map((timing) => Math.min(timing.p99_seconds, 1.5 * timing.p90_seconds)));
  const time = (heading, field) => [heading, (timing) => duration(timing[field]), "number"];
  const speedup = ({ speedup: s }) =>
    s && noted(`${s.ratio.toFixed(2)}\u00d7, ${s.verdict}`, s.interval?.map((end) => end.toFixed(2)).join(" to ") ?? "too few runs");
  const columns = [
    ["", (timing) => noted(timing.label, `${count(timing.runs)} runs${timing.noisy ? " on a noisy machine" : ""}`)],
    [`${duration(low)} to ${duration(high)}`, (timing) => distribution(timing, low, high), "track"],
    time("median", "median_seconds"),
    time("p90", "p90_seconds"),
    time("p99", "p99_seconds"),
    "load_seconds" in rows[0] && time("load", "load_seconds"),
    "peak_memory_bytes" in rows[0] && ["memory", (timing) => `${(timing.peak_memory_bytes / 1e6).toFixed(0)} MB`, "number"],
    rows.some((timing) => timing.speedup) && ["speed", speedup, "number"],
  ];
  return [label && html("h3", {}, label), table(columns.filter(Boolean), rows, rows.length)];
}

function timings() {
  const [baseline, rival] = settings[0].timings;
  const same = settings.length > 1 ? " at the same setting" : "";
  const speeds = rival ? ` Speeds are over that of ${baseline.label}${same}, with a 95% interval.` : "";
  return section("timings", "Time per run", `How the times of single runs are spread.${speeds}`, ...settings.map(timingTable));
}

function errors({ label, rounding, steps }) {
  const [width, height, left, bottom] = [960, 220, 44, 22];
  const measured = steps.map((step) => step.error).filter((error) => error > 0);
  const top = Math.ceil(Math.log10(largest([...measured, 3 * rounding])));
  const floor = Math.max(top - 16, Math.floor(Math.log10(smallest([...measured, rounding / 100]))));
  const x = (i) => left + ((width - left - 4) * (i + 0.5)) / steps.length;
  const y = (error) => {
    const level = error === null ? top : Math.max(floor, Math.log10(error));
    return 8 + ((height - bottom - 8) * (top - level)) / (top - floor);
  };
  const upright = (kind, at) => svg("line", { class: kind, x1: at, x2: at, y1: 8, y2: height - bottom });
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Error at each step" });
  chart.append(svg("rect", { class: "band", x: left, y: y(rounding), width: width - left, height: y(0) - y(rounding) }));
  for (let power = top; power >= floor; power -= Math.ceil((top - floor) / 8)) {
    const at = y(10 ** power);
    chart.append(svg("line", { class: "grid", x1: left, x2: width, y1: at, y2: at }));
    chart.append(svg("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, `1e${power}`));
  }
  // One point for each column of pixels: its worst.
  const columns = new Map();
  steps.forEach((step, i) => columns.set(Math.round(x(i)), Math.min(y(step.error), columns.get(Math.round(x(i))) ?? height)));
  const points = [...columns].map(([at, level]) => `${at},${level.toFixed(1)}`);
  const cursor = upright("cursor", 0);
  fill(chart, {}, [
    svg("text", { x: left, y: height - 4 }, "first step"),
    svg("text", { x: width, y: height - 4, "text-anchor": "end" }, `step ${count(steps.length)}`),
    svg("text", { x: width - 6, y: y(rounding) + 15, "text-anchor": "end" }, "one step's rounding"),
    data.first_divergence && upright("fault", x(data.first_divergence.step)),
    svg("path", { class: "curve", d: `M${points.join("L")}${steps.length === 1 ? "m-8,0h16" : ""}` }),
    cursor,
  ]);

  const readout = html("div", { class: "readout" });
  const point = (i) => {
    const step = steps[i];
    fill(cursor, { x1: x(i), x2: x(i), opacity: 0.25 }, []);
    readout.replaceChildren(html("p", {}, `Step ${i + 1}, ${step.kernel}: ${scientific(step.error)}`), ...names(step.nodes, 3));
  };
  chart.addEventListener("pointermove", (event) => {
    const box = chart.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - left) / (width - left - 4);
    point(Math.min(steps.length - 1, Math.max(0, Math.floor(share * steps.length))));
  });
  const levels = steps.map((step) => y(step.error));
  point(data.first_divergence?.step ?? levels.indexOf(smallest(levels)));
  const about = `Each value that the engine made, with its fusions on, against the float64 run. Inputs: ${label}.`;
  return section("errors", "Error along the graph", about, chart, readout);
}

function outputs() {
  const figure = (heading, show) => [heading, (output) => (output.mismatch ? "" : show(output)), "number"];
  const measure = (heading, show) => figure(heading, (output) => (hasNoNumber(output) ? "no numbers" : show(output)));
  const worst = ({ error, position }) => noted(scientific(error), position && shape(position));
  const title = (output) => [badge(output.verdict), " ", ...noted(`${output.name} ${shape(output.shape)}`, output.mismatch ?? output.label)];
  const columns = [
    ["output", title, "named"],
    measure("largest error", (output) => worst(output.max_absolute)),
    measure("largest relative", (output) => worst(output.max_relative)),
    measure("relative L2", (output) => scientific(output.relative_l2)),
    measure("cosine", (output) => output.cosine?.toFixed(8) ?? "none"),
    measure("decimals", (output) => output.decimals ?? (output.unequal ? "none" : "all")),
    allOutputs.some((output) => output.top_k) &&
      figure("top-1", ({ top_k: top }) => top && noted(percent(top.first), `top-${top.k} ${percent(top.overlap)}`)),
    figure("NaN, inf", ({ nans, infinities, nan_mismatches: a, infinity_mismatches: b }) =>
      noted(`${count(nans)}, ${count(infinities)}`, a + b > 0 && `${count(a + b)} unmatched`),
    ),
  ];
  const unfinished = data.cases.filter((each) => each.outputs.length === 0);
  const atFirst = Math.max(ROWS_AT_A_TIME, allOutputs.filter((output) => output.verdict !== "passed").length);
  return section(
    "outputs",
    "Outputs",
    `Against ${data.baseline}, worst first.`,
    unfinished.map((each) => html("p", {}, badge(each.verdict), " ", noted(each.label, each.reason))),
    table(columns.filter(Boolean), allOutputs, atFirst),
  );
}

function quantizedOutputs() {
  const figure = (heading, field, show) =>
    data.outputs.some((output) => output[field] !== null) && [
      heading,
      (output) => output[field] !== null && noted(show(output[field]), show(output.assured[field])),
      "number",
    ];
  const columns = [
    ["output", (output) => output.name, "named"],
    figure("cosine", "cosine", (cosine) => cosine.toFixed(6)),
    figure("relative L2", "relative_l2", scientific),
    figure("top-1", "top1", percent),
  ];
  const about = "Against the original. Below each figure is what other samples like these can be expected to reach.";
  return section("outputs", "Accuracy", about, table(columns.filter(Boolean), data.outputs));
}

function layers() {
  const worst = largest(data.layers.map((layer) => layer.error ?? 0)) || 1;
  const bar = ["", ({ error }) => html("div", { class: "bar", style: `width: ${(100 * (error ?? worst)) / worst}%` }), "track"];
  const error = (heading, field) => [heading, (layer) => scientific(layer[field]), "number"];
  if (data.title !== "quantize") {
    const columns = [["nodes", (layer) => names(layer.nodes, 3)], bar, error("adds", "error")];
    return section("layers", "Layers", "By the error that each adds, on the other model's inputs to it.", table(columns, data.layers));
  }
  const columns = [
    ["layer", (layer) => noted(layer.name, layer.operator), "named"],
    bar,
    error("error alone", "error"),
    ["time", (layer) => duration(layer.seconds), "number"],
    ["size", (layer) => noted(megabytes(layer.bytes), `from ${megabytes(layer.float32_bytes)}`), "number"],
    ["form", (layer) => noted(layer.form, layer.form !== layer.smallest_form && `not ${layer.smallest_form}`)],
  ];
  const about = "By the damage that each does to the outputs in its smallest form, for the time or the bytes that it saves.";
  return section("layers", "Layers", about, table(columns, data.layers));
}

function overflows() {
  const columns = [
    ["node", (each) => noted(each.node, each.operator), "named"],
    ["largest value", (each) => scientific(each.largest), "number"],
  ];
  return section("overflows", "Left in float32", "These nodes would overflow in true float16, or nearly.", table(columns, data.overflows));
}

function canvas({ width, height }, base64, colour) {
  const bytes = atob(base64);
  const image = new ImageData(width, height);
  const channels = bytes.length / (width * height);
  for (let pixel = 0; pixel < width * height; ++pixel) {
    const levels = [0, 1, 2].map((c) => bytes.charCodeAt(pixel * channels + (c % channels)));
    image.data.set(levels.includes(NOT_FINITE) ? MAGENTA : levels.map(colour), 4 * pixel);
    image.data[4 * pixel + 3] = 255;
  }
  const element = html("canvas", { width, height });
  element.getContext("2d").putImageData(image, 0, 0);
  return element;
}

// Which part of an output its picture shows.
function extent({ label, sample, samples, top, left, height, width, full_height: rows, full_width: columns, worst }) {
  const isCut = height < rows || width < columns;
  const part = `rows ${top} to ${top + height - 1} and columns ${left} to ${left + width - 1} of ${rows} \u00d7 ${columns}`;
  const shown = `${samples > 1 ? `Sample ${sample} of 0 to ${samples - 1}` : "The only sample"}, ${isCut ? part : "whole"}.`;
  const place = worst ? `The ring marks the output's largest error, at row ${worst.row}, column ${worst.column}.` : "No pixel differs.";
  return `${shown} ${place} Inputs: ${label}.`;
}

function picture(each) {
  const plain = (level) => level;
  const heat = (level, c) => [16 + 3 * level, 18 + 1.6 * (level - 60), 40 + Math.max(0, 2 * (level - 170))][c];
  const slider = html("input", { type: "range", min: 0, max: 100, value: 50, "aria-label": "Where the pictures meet" });
  const layers = [canvas(each, each.actual, plain), canvas(each, each.expected, plain), html("div", { class: "handle" })];
  const frame = html("div", { class: "frame" }, layers, slider);
  slider.addEventListener("input", () => frame.style.setProperty("--split", `${slider.value}%`));
  const figure = (content, ...labels) =>
    html("figure", {}, content, html("figcaption", {}, labels.map((label) => html("span", {}, label))));
  const share = (at, first, size) => `${(100 * (at - first + 0.5)) / size}%`;
  const ring = ({ row, column }) =>
    html("div", { class: "ring", style: `top: ${share(row, each.top, each.height)}; left: ${share(column, each.left, each.width)}` });
  const map = html("div", { class: "frame" }, canvas(each, each.errors, heat), each.worst && ring(each.worst));
  const scale = each.largest_error > 0 ? `white is ${scientific(each.largest_error)}` : "black is 0";
  return [
    html("h3", {}, each.name),
    html("p", { class: "about" }, extent(each), !each.all_finite && " Magenta is NaN or infinity: in the difference, on one side only."),
    html("div", { class: "pictures" }, figure(frame, "Tindra", "reference"), figure(map, "difference", scale)),
  ];
}

function pictures(all) {
  const some = data.picture_count > all.length ? ` These are the worst ${all.length} of ${count(data.picture_count)} outputs.` : "";
  return section("pictures", "Pictures", `Drag to compare the output with its reference.${some}`, ...all.map(picture));
}

function operators({ label, steps }) {
  const totals = new Map();
  for (const step of steps) {
    const total = totals.get(step.operator) ?? { name: step.operator, seconds: 0, steps: 0 };
    totals.set(step.operator, { ...total, seconds: total.seconds + step.seconds, steps: total.steps + 1 });
  }
  const rows = [...totals.values()].sort((a, b) => b.seconds - a.seconds);
  const whole = sum(rows, (row) => row.seconds) || 1;
  const columns = [
    ["operator", (row) => row.name],
    ["", (row) => html("div", { class: "bar", style: `width: ${(100 * row.seconds) / rows[0].seconds}%` }), "track"],
    ["steps", (row) => count(row.steps), "number"],
    ["time", (row) => duration(row.seconds), "number"],
    ["share", (row) => percent(row.seconds / whole), "number"],
  ];
  return [html("h3", {}, label), table(columns, rows)];
}

function fusions({ label, steps }) {
  const slowest = [...steps].sort((a, b) => b.seconds - a.seconds);
  const columns = [
    ["kernel", (step) => noted(step.kernel, shape(step.shape))],
    ["the file's nodes", (step) => names(step.nodes, 4)],
    ["time", (step) => duration(step.seconds), "number"],
  ];
  const list = html("div", {}, table(columns, slowest));
  const search = html("input", { type: "search", placeholder: "Find a node or kernel", "aria-label": "Find a node or kernel" });
  search.addEventListener("input", () => {
    const has = (text) => text.toLowerCase().includes(search.value.toLowerCase());
    list.replaceChildren(table(columns, slowest.filter((step) => has(step.kernel) || step.nodes.some(has))));
  });
  // A kernel and the copies that prepare its input stand for the same nodes.
  const fused = new Set(steps.filter((step) => step.nodes.length > 1).map((step) => step.nodes[0])).size;
  return [html("h3", {}, `${label}: ${count(steps.length)} steps, ${count(fused)} of them fused`), search, list];
}

const profiles = (data.profiles ?? []).filter((profile) => profile.steps.length > 0);
document.title = data.headline;
fill(document.querySelector("main"), {}, [
  verdict(),
  settings.length > 0 && timings(),
  data.title === "quantize" && data.outputs.length > 0 && quantizedOutputs(),
  data.layers?.length > 0 && layers(),
  data.overflows?.length > 0 && overflows(),
  data.errors && errors(data.errors),
  data.pictures && pictures(data.pictures),
  allOutputs.length > 0 && outputs(),
  profiles.length > 0 && section("operators", "Time per operator", "The median of each step, summed.", ...profiles.map(operators)),
  profiles.length > 0 && section("fusions", "What was fused", "Each step that runs, slowest first.", ...profiles.map(fusions)),
  data.notes.length > 0 && section("notes", "Inputs", "How they were chosen.", data.notes.map((note) => html("p", {}, note))),
]);
