// Times Tindra beside onnxruntime-web in Chromium, and checks both against the expected outputs.
//
// usage: node bench/compare.ts [--threads N] [--rounds N] [--opens N] [--engines A,B] [WORKLOAD]...

import { join } from "node:path";
import { parseArgs } from "node:util";

import { chromium, type Page } from "@playwright/test";
import { build } from "esbuild";

import { chromiumOptions } from "../scripts/browsers.ts";
import { DIST, WEB, WORKLOADS } from "../scripts/folders.ts";
import { ISOLATION, serve } from "../scripts/server.ts";
import type { Contender } from "./page.ts";

declare const contender: Contender;

const ENGINES: Record<string, { script: string; simd?: "fixed" }> = {
  tindra: { script: "/tindra/tindra.mjs" },
  "tindra-fixed": { script: "/tindra/tindra.mjs", simd: "fixed" },
  onnxruntime: { script: "/onnxruntime/ort.wasm.min.mjs" },
};
const TURN_MILLISECONDS = 300;
const PAUSE_MILLISECONDS = 100; // For the other engine's threads to stop spinning.

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    threads: { type: "string", default: "2" },
    rounds: { type: "string", default: "5" },
    opens: { type: "string", default: "3" },
    engines: { type: "string", default: "tindra,onnxruntime" },
  },
});
const workloads = positionals.length > 0 ? positionals : ["superres", "swinir", "resnet18", "mobilenet_v2", "minilm"];

const script = await build({ entryPoints: [join(WEB, "bench/page.ts")], bundle: true, format: "esm", write: false });
const html = `<!doctype html><script type="module">${script.outputFiles[0]?.text}</script>`;
const server = await serve({
  folders: { "/tindra/": DIST, "/onnxruntime/": join(WEB, "node_modules/onnxruntime-web/dist"), "/models/": WORKLOADS },
  routes: { "/": (response) => response.setHeader("Content-Type", "text/html").end(html) },
  headers: ISOLATION,
});
const browser = await chromium.launch(chromiumOptions());

interface Entry {
  engine: string;
  page?: Page;
  opens: number[];
  runs: number[];
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;
}

/** In a new browser context, which has no cached file or machine code. */
async function openAfresh(entry: Entry, workload: string): Promise<void> {
  const engine = ENGINES[entry.engine];
  if (!engine) throw new Error(`There is no engine '${entry.engine}'. Choose from ${Object.keys(ENGINES).join(", ")}`);
  entry.page = await browser.newPage();
  await entry.page.goto(server.origin);
  const call = [
    engine.script,
    `/models/${workload}`,
    { numThreads: Number(flags.threads), simd: engine.simd },
  ] as const;
  entry.opens.push(await entry.page.evaluate((given) => contender.open(...given), call));
}

async function takeTurn({ page }: Entry): Promise<number[]> {
  await page?.waitForTimeout(PAUSE_MILLISECONDS);
  return (await page?.evaluate((milliseconds) => contender.run(milliseconds), TURN_MILLISECONDS)) ?? [];
}

async function measure(workload: string): Promise<void> {
  const entries = flags.engines.split(",").map((engine): Entry => ({ engine, opens: [], runs: [] }));
  for (let left = Number(flags.opens) - 1; left >= 0; left--) {
    for (const entry of entries) {
      await openAfresh(entry, workload);
      if (left > 0) await entry.page?.close();
    }
  }
  const firstRuns: number[] = [];
  for (const entry of entries) firstRuns.push((await takeTurn(entry))[0] ?? NaN);
  for (let i = 0; i < Number(flags.rounds); i++)
    for (const entry of entries) entry.runs.push(...(await takeTurn(entry)));

  const last = entries.at(-1) ?? { opens: [], runs: [] };
  const beside = (times: number[], others: number[]): string =>
    `${median(times).toFixed(1)} | ${(median(others) / median(times)).toFixed(2)}`;
  for (const [i, { engine, page, opens, runs }] of entries.entries()) {
    const error = await page?.evaluate(() => contender.error());
    const cells = [
      beside(opens, last.opens),
      firstRuns[i]?.toFixed(0),
      beside(runs, last.runs),
      error?.toExponential(1),
    ];
    console.log(`| ${workload} | ${engine} | ${cells.join(" | ")} |`);
    await page?.close();
  }
}

try {
  console.log(`Chromium ${browser.version()}, ${flags.threads} threads. Ratios are to the last engine.\n`);
  console.log(
    "| Workload | Engine | Open, ms | Times faster | First run, ms | Run, ms | Times faster | Largest error |",
  );
  console.log("|---|---|--:|--:|--:|--:|--:|--:|");
  for (const workload of workloads) await measure(workload);
} finally {
  await browser.close();
  server.close();
}
