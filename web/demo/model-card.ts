import type { ModelSummary, Tensor, ValueMetadata } from "tindra";

import { duration, element, setText } from "./dom.ts";

const MOST_PORTS = 8;

function row(...cells: string[]): HTMLLIElement {
  const item = document.createElement("li");
  item.append(...cells.map((textContent) => Object.assign(document.createElement("span"), { textContent })));
  return item;
}

function showPorts(id: string, ports: readonly ValueMetadata[]): void {
  const rows = ports
    .slice(0, MOST_PORTS)
    .map((port) =>
      row(
        port.name,
        port.isTensor
          ? `${port.type} [${port.shape.map((size) => (size === "" ? "?" : size)).join(", ")}]`
          : "not a tensor",
      ),
    );
  if (ports.length > MOST_PORTS) rows.push(row(`and ${ports.length - MOST_PORTS} more`));
  element(id, HTMLElement).replaceChildren(...rows);
}

export function showSummary(name: string, { inputs, outputs, parameters, operators }: ModelSummary): void {
  setText("model-name", name);
  setText("parameters", parameters.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }));
  for (const id of ["load-time", "run-time"]) setText(id, "–");
  for (const id of ["model-role", "timed-on"]) setText(id, "");
  showPorts("inputs", inputs);
  showPorts("outputs", outputs);
  setText("node-count", `${operators.reduce((sum, { count }) => sum + count, 0).toLocaleString("en")} nodes`);
  const rows = operators.map(({ name: operator, count, supported }) => {
    const item = row(supported ? operator : `${operator} (not supported)`, count.toLocaleString("en"));
    item.classList.toggle("unsupported", !supported);
    item.style.setProperty("--share", `${(100 * count) / (operators[0]?.count ?? count)}%`);
    return item;
  });
  element("operators", HTMLElement).replaceChildren(...rows);
}

export function showLoadTime(milliseconds: number): void {
  setText("load-time", duration(milliseconds));
}

export function showSpeed(times: number[], feeds: Record<string, Tensor>): void {
  const shapes = new Set(Object.values(feeds).map(({ dims }) => dims.join(" × ") || "a scalar"));
  const runs = times.length === 1 ? "One run" : `The median of ${times.length} runs`;
  setText("run-time", duration(times.toSorted((a, b) => a - b)[times.length >> 1] ?? NaN));
  setText("timed-on", shapes.size > 0 ? `${runs} on random input of ${[...shapes].join(", ")}.` : `${runs}.`);
}

export function showRole(role: string): void {
  setText("model-role", role);
}
