import { readdirSync } from "node:fs";
import { join } from "node:path";

import { WORKLOADS } from "../scripts/folders.ts";
import { expect, test } from "./fixtures.ts";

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
