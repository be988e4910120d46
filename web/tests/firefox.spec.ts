// In the system's own Firefox, through WebDriver BiDi.

import { readdirSync } from "node:fs";
import { join } from "node:path";

import { type Browser, expect, firefox, test } from "@playwright/test";

import { firefoxPath } from "../scripts/browsers.ts";
import { MODELS } from "../scripts/folders.ts";
import { runnerIn } from "./fixtures.ts";
import { serveSite } from "./site.ts";

let browser: Browser;

test.beforeAll(async () => {
  browser = await firefox.launch({ channel: "moz-firefox", executablePath: firefoxPath() });
});

test.afterAll(() => browser.close());

for (const isolated of [true, false]) {
  test(`the package and the demo work in Firefox, ${isolated ? "" : "not "}isolated`, async () => {
    const server = await serveSite(isolated);
    const page = await browser.newPage();
    try {
      const run = await runnerIn(page, `${server.origin}/page`);
      const seen = await run(
        async ({ ort, open, errorOf, failure }, traps) => {
          ort.env.wasm.numThreads = 2;
          const errors = await Promise.all(traps.map((trap) => errorOf(`models/traps/${trap}`, 1e-3)));
          const right = errors.filter((error) => error <= 1e-5).length;
          return { right, threads: ort.env.wasm.numThreads, refusal: await failure(open("unknown")) };
        },
        readdirSync(join(MODELS, "traps")),
      );
      expect(seen).toEqual({ right: 20, threads: isolated ? 2 : 1, refusal: expect.stringMatching(/^unsupported: /) });

      await page.goto(`${server.origin}/demo/`);
      await expect(page.locator("#status")).toContainText("224 × 154 to 672 × 462");
      await expect(page.locator("#run-time")).toHaveText(/^[\d.]+ m?s$/);
    } finally {
      await page.close();
      server.close();
    }
  });
}
