import { readdirSync } from "node:fs";
import { join } from "node:path";

import { WORKLOADS } from "../scripts/folders.ts";
import { expect, test } from "./fixtures.ts";

test("memory beyond 2 GB is usable, and the end of 4 GB is an error", async ({ run }) => {
  const outcomes = await run(async ({ ort, open, failure, works }) => {
    const session = await open("two_halves");
    const largest = async (gigabytes: number) =>
      (await session.run({ size: new ort.Tensor("int64", [gigabytes * 2 ** 27]) })).y?.data[0];
    return [await largest(3), await failure(largest(4.5)), await works()];
  });
  expect(outcomes).toEqual([3, expect.stringMatching(/^limit-exceeded: .*out of memory/), true]);
});

for (const name of ["superres", "swinir", "resnet18", "mobilenet_v2", "minilm"]) {
  for (const simd of ["relaxed", "fixed"] as const) {
    test(`${name} is within 1e-4 with ${simd} SIMD`, async ({ run }) => {
      const dataSets = readdirSync(join(WORKLOADS, name)).filter((entry) => entry.startsWith("test_data_set_"));
      expect(dataSets).not.toEqual([]);
      for (const dataSet of dataSets.keys()) {
        const error = await run(
          ({ ort, errorOf }, given) => {
            ort.env.wasm.simd = given.simd;
            return errorOf(`workloads/${given.name}`, 0, given.dataSet);
          },
          { name, simd, dataSet },
        );
        expect(error).toBeLessThan(1e-4);
      }
    });
  }
}
