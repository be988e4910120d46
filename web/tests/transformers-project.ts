// A user's project, in which npm has put the packed package in the place of onnxruntime's three.

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { Page } from "@playwright/test";

import { WEB } from "../scripts/folders.ts";
import { expect } from "./fixtures.ts";
import type { Job, Outcome } from "./transformers-app.ts";

const APP = "transformers-app.ts";
const TRANSFORMERS = "@huggingface/transformers";
const installed = (name: string): string => join(WEB, "node_modules", name);

/** Without the alias: here transformers.js finds onnxruntime. */
export const ON_ONNXRUNTIME = join(WEB, "tests");

export function installProject(): string {
  const project = mkdtempSync(join(tmpdir(), "tindra-"));
  const npm = (...words: string[]) =>
    execFileSync("npm", [...words, "--offline", "--ignore-scripts", "--silent"], { cwd: project, encoding: "utf8" });
  const packed = (folder: string): string => `file:${npm("pack", folder).trim()}`;
  const tindra = packed(WEB);
  // So that no registry is needed, transformers.js gets its other dependencies from this package's.
  const { dependencies } = JSON.parse(readFileSync(join(installed(TRANSFORMERS), "package.json"), "utf8")) as {
    dependencies: Record<string, string>;
  };
  const links = Object.fromEntries(Object.keys(dependencies).map((name) => [name, `file:${installed(name)}`]));
  const manifest = {
    type: "module",
    dependencies: {
      [TRANSFORMERS]: packed(installed(TRANSFORMERS)),
      "onnxruntime-common": tindra,
      "onnxruntime-node": tindra,
      "onnxruntime-web": tindra,
    },
    overrides: { ...links, "onnxruntime-node": "$onnxruntime-node", "onnxruntime-web": "$onnxruntime-web" },
  };
  writeFileSync(join(project, "package.json"), JSON.stringify(manifest));
  npm("install", "--no-audit");
  copyFileSync(join(import.meta.dirname, APP), join(project, APP));
  const script = `import { performAll } from "./${APP}"; globalThis.performAll = performAll;`;
  writeFileSync(
    join(project, "index.html"),
    `<!doctype html><link rel="icon" href="data:,"><script type="module">${script}</script>`,
  );
  return project;
}

export function performInNode(project: string, models: string, jobs: Job[]): Outcome[] {
  const script = `
    globalThis.fetch = (url) => { console.error("it tried to fetch", url); process.exit(1); };
    const { performAll } = await import("./${APP}");
    console.log(JSON.stringify(await performAll(process.argv[1], JSON.parse(process.argv[2]))));`;
  const words = ["--input-type=module", "-e", script, models, JSON.stringify(jobs)];
  return JSON.parse(execFileSync(process.execPath, words, { cwd: project, encoding: "utf8" })) as Outcome[];
}

/** The server at `origin` has the project's page, and the models under /models/. No other may be asked for anything. */
export async function performInPage(page: Page, origin: string, jobs: Job[]): Promise<Outcome[]> {
  const strays: string[] = [];
  await page.context().route(
    (url) => url.origin !== origin,
    (route) => (strays.push(route.request().url()), route.abort()),
  );
  await page.goto(origin);
  await page.waitForFunction("globalThis.performAll");
  const outcomes = await page.evaluate<Outcome[]>(`performAll("/models/", ${JSON.stringify(jobs)})`);
  expect(strays).toEqual([]);
  return outcomes;
}

/** Texts must be equal, and embeddings, which have a length of 1, within `distance`. */
export function expectAgreement(ours: Outcome[], theirs: Outcome[], distance: number): void {
  expect(ours.map(({ onTindra }) => onTindra)).toEqual(theirs.map(({ onTindra }) => !onTindra));
  expect(theirs.some(({ onTindra }) => onTindra)).toBe(false);
  expect(ours.map(({ texts }) => texts)).toEqual(theirs.map(({ texts }) => texts));
  const [got, wanted] = [ours, theirs].map((outcomes) => outcomes.flatMap(({ embeddings }) => embeddings ?? []));
  expect(got?.map(({ length }) => length)).toEqual(wanted?.map(({ length }) => length));
  for (const [row, values] of wanted?.entries() ?? []) {
    expect(Math.hypot(...values.map((value, i) => value - Number(got?.[row]?.[i])))).toBeLessThan(distance);
  }
}
