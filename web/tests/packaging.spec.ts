// The tarball of `npm pack`, installed as a user would, with no file copied by hand.

import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { Page } from "@playwright/test";
import { build, createServer } from "vite";

import { MODELS, WEB } from "../scripts/folders.ts";
import { ISOLATION, serve } from "../scripts/server.ts";
import { expect, test } from "./fixtures.ts";
import { answer } from "./site.ts";

/** Valid as JavaScript and as strict TypeScript. */
const APPLICATION = `
  async function main() {
    ort.env.wasm.numThreads = 2;
    ort.env.wasm.proxy = location.search === "?proxy";
    const session = await ort.InferenceSession.create("/models/sum.onnx", { executionProviders: ["wasm"] });
    const a = new ort.Tensor("float32", [1, 2, 3], [1, 3]);
    const { product } = await session.run({ a, b: a });
    return product.data.join() + " on " + ort.env.wasm.numThreads;
  }
  main().catch(String).then((text) => (document.title = text));`;

let project: string;

test.beforeAll(() => {
  project = mkdtempSync(join(tmpdir(), "tindra-"));
  const npm = (...words: string[]) => execFileSync("npm", [...words, "--silent"], { cwd: project, encoding: "utf8" });
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  npm("install", "--offline", "--no-audit", `./${npm("pack", WEB).trim()}`);
  writeFileSync(join(project, "main.ts"), `import * as ort from "tindra";${APPLICATION}`);
  writeFileSync(join(project, "index.html"), '<!doctype html><script type="module" src="main.ts"></script>');
});

test.afterAll(() => rmSync(project, { recursive: true }));

async function expectItWorks(page: Page, url: string, isolated: boolean): Promise<void> {
  for (const search of ["", "?proxy"]) {
    await page.goto(url + search);
    await expect(page).toHaveTitle(/./);
    expect(await page.title()).toBe(`1,4,9 on ${isolated ? 2 : 1}`);
  }
}

test("from a Vite build, deployed in a subfolder", async ({ page, isolated }) => {
  await build({ root: project, base: "./", logLevel: "error", configFile: false });
  const folders = { "/app/": join(project, "dist"), "/models/": MODELS };
  const server = await serve({ folders, headers: isolated ? ISOLATION : {} });
  await expectItWorks(page, `${server.origin}/app/`, isolated).finally(server.close);
});

test("from Vite's development server", async ({ page, isolated }) => {
  mkdirSync(join(project, "public/models"), { recursive: true });
  copyFileSync(join(MODELS, "sum.onnx"), join(project, "public/models/sum.onnx"));
  const settings = { host: "127.0.0.1", port: 0, headers: isolated ? ISOLATION : {} };
  const server = await (
    await createServer({ root: project, logLevel: "error", configFile: false, server: settings })
  ).listen();
  await expectItWorks(page, server.resolvedUrls?.local[0] ?? "", isolated).finally(() => server.close());
});

for (const kind of ["classic", "module"]) {
  test(`from a ${kind} script on another origin`, async ({ page, isolated }) => {
    const cdn = await serve({
      folders: { "/": join(project, "node_modules/tindra") },
      headers: { "Access-Control-Allow-Origin": "*", "Cross-Origin-Resource-Policy": "cross-origin" },
    });
    const html =
      kind === "classic"
        ? `<script src="${cdn.origin}/dist/tindra.js"></script><script>${APPLICATION}</script>`
        : `<script type="module">import * as ort from "${cdn.origin}/dist/tindra.mjs";${APPLICATION}</script>`;
    const routes = { "/": answer("text/html", html) };
    const server = await serve({ folders: { "/models/": MODELS }, routes, headers: isolated ? ISOLATION : {} });
    await expectItWorks(page, `${server.origin}/`, isolated).finally(() =>
      [cdn, server].forEach(({ close }) => close()),
    );
  });
}

test("its types check without any others installed", () => {
  const flags = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext", "main.ts"];
  const { status, stdout } = spawnSync(join(WEB, "node_modules/.bin/tsc"), flags, { cwd: project, encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
