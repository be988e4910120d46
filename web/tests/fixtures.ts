import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { test as base } from "@playwright/test";
import type * as tindra from "tindra";

import { DIST } from "../scripts/folders.ts";
import { makeScope, type Scope } from "./scope.ts";
import { serveSite } from "./site.ts";

export { expect } from "@playwright/test";

export interface Setting {
  inNode: boolean;
  isolated: boolean;
  inWorker: boolean;
}

/** Runs a script where the project's setting says. In a page it sees nothing of the test but `argument`. */
export type Run = <Result, Argument = undefined>(
  script: (scope: Scope, argument: Argument) => Result | Promise<Result>,
  argument?: Argument,
) => Promise<Result>;

export const builtPackage = (await import(pathToFileURL(join(DIST, "tindra.mjs")).href)) as typeof tindra;

interface AnyPage {
  goto(url: string): Promise<unknown>;
  evaluate(expression: string): Promise<unknown>;
}

export async function runnerIn(page: AnyPage, url: string): Promise<Run> {
  await page.goto(url);
  return (script, argument) => page.evaluate(`(${script.toString()})(scope, ${JSON.stringify(argument)})`) as never;
}

export const test = base.extend<Setting & { origin: string; warnings: string[]; run: Run }>({
  inNode: [false, { option: true }],
  isolated: [false, { option: true }],
  inWorker: [false, { option: true }],

  origin: async ({ isolated }, use) => {
    const server = await serveSite(isolated);
    await use(server.origin);
    server.close();
  },

  warnings: async ({ page }, use) => {
    const warnings: string[] = [];
    page.on("console", (message) => message.text().startsWith("Tindra:") && warnings.push(message.text()));
    await use(warnings);
  },

  run: async ({ inNode, inWorker, origin, page }, use) => {
    const run: Run = inNode
      ? async (script, argument) => script(makeScope(builtPackage, origin), argument as never)
      : await runnerIn(page, `${origin}/page`);
    await run(({ ort }, proxy) => void Object.assign(ort.env.wasm, { numThreads: 2, proxy }), inWorker);
    await use(run);
    await builtPackage.shutdown();
    for (const flag of Object.keys(builtPackage.env.wasm)) Reflect.deleteProperty(builtPackage.env.wasm, flag);
  },
});
