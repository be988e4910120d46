// The same as transformers.spec.ts, with MiniLM and a 4-bit SmolLM2.

import { rmSync } from "node:fs";
import { join } from "node:path";

import { build } from "vite";

import { PRETRAINED } from "../scripts/folders.ts";
import { ISOLATION, serve } from "../scripts/server.ts";
import { expect, test } from "./fixtures.ts";
import type { Job } from "./transformers-app.ts";
import * as transformers from "./transformers-project.ts";

const texts = ["The capital of France is", "One, two,"];
const CASES: { job: Job; distance: number }[] = [
  { job: { task: "feature-extraction", model: "minilm", dtype: "fp32", texts }, distance: 1e-4 },
  // Each engine rounds the activations to bytes as it runs, and one step in an early layer spreads.
  { job: { task: "feature-extraction", model: "minilm", dtype: "q8", texts }, distance: 0.15 },
  {
    job: { task: "text-generation", model: "smollm2", dtype: "q4", texts, generation: { max_new_tokens: 8 } },
    distance: 0,
  },
];

let project: string;

test.beforeAll(async () => {
  project = transformers.installProject();
  await build({ root: project, logLevel: "error", configFile: false });
});

test.afterAll(() => rmSync(project, { recursive: true }));

for (const { job, distance } of CASES) {
  test(`${job.model} in ${job.dtype}, in Node and in a page`, async ({ page }) => {
    const expected = transformers.performInNode(transformers.ON_ONNXRUNTIME, PRETRAINED, [job]);
    if (job.generation) expect(expected[0]?.texts?.[0]).toMatch(/^The capital of France is( \w+){4}/);
    else expect(expected[0]?.embeddings?.flat()).toHaveLength(2 * 384);
    transformers.expectAgreement(transformers.performInNode(project, PRETRAINED, [job]), expected, distance);

    const server = await serve({ folders: { "/models/": PRETRAINED, "/": join(project, "dist") }, headers: ISOLATION });
    const outcomes = await transformers.performInPage(page, server.origin, [job]).finally(server.close);
    transformers.expectAgreement(outcomes, expected, distance);
  });
}
