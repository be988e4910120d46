import { readdirSync } from "node:fs";
import { join } from "node:path";

import { MODELS } from "../scripts/folders.ts";
import { expect, test } from "./fixtures.ts";

test("a session has names and metadata, and runs", async ({ run }) => {
  const seen = await run(async ({ ort, open }) => {
    const session = await open("sum", { executionProviders: ["wasm"], graphOptimizationLevel: "all" });
    const a = new ort.Tensor("float32", [1, 2, 3, 4, 5, 6], [2, 3]);
    const { sum } = await session.run({ a, b: a });
    const { inputNames, outputNames, inputMetadata, modelMetadata } = session;
    const result = { isTensor: sum instanceof ort.Tensor, dims: sum?.dims, data: sum?.data.join() };
    return { inputNames, outputNames, input: inputMetadata[0], modelMetadata, result, fed: a.data.join() };
  });
  expect(seen).toMatchObject({
    inputNames: ["a", "b"],
    outputNames: ["sum", "product"],
    input: { name: "a", isTensor: true, type: "float32", shape: ["batch", 3] },
    modelMetadata: { producerName: "tests", graphName: "sum", customMetadata: { labels: "größe" } },
    result: { isTensor: true, dims: [2, 3], data: "2,4,6,8,10,12" },
    fed: "1,2,3,4,5,6",
  });
});

test("freeDimensionOverrides fix axes", async ({ run }) => {
  const seen = await run(async ({ ort, open, failure }) => {
    const session = await open("sum", { freeDimensionOverrides: { unused: 7, batch: 2 } });
    const batches = [2, 1].map((rows) => new ort.Tensor(new Float32Array(3 * rows), [rows, 3]));
    return {
      shapes: [session.inputMetadata[0], session.outputMetadata[0]].map((port) => port?.isTensor && port.shape),
      runs: await Promise.all(batches.map((a) => failure(session.run({ a, b: a })))),
      negative: await failure(open("sum", { freeDimensionOverrides: { batch: -1 } })),
    };
  });
  expect(seen).toEqual({
    shapes: Array(2).fill([2, 3]),
    runs: [
      "no failure",
      expect.stringMatching(/^invalid-argument: .*has shape \[1, 3\], but the model takes \[2, 3\]/),
    ],
    negative: expect.stringMatching(/^invalid-argument: freeDimensionOverrides.batch is -1/),
  });
});

test("the addresses of onnxruntime-web's files are passed over", async ({ run }) => {
  const seen = await run(async ({ ort, origin, works }) => {
    const outcomes: boolean[] = [];
    for (const flags of [
      { wasmPaths: `${origin}/npm/onnxruntime-web@1.20.0/dist/` },
      { wasmPaths: { wasm: `${origin}/ort-wasm-simd-threaded.asyncify.wasm` }, wasmBinary: new Uint8Array(8) },
    ]) {
      Object.assign(ort.env.wasm, flags);
      outcomes.push(await works());
      await ort.shutdown();
    }
    return outcomes;
  });
  expect(seen).toEqual([true, true]);
});

test("a model opens from every kind of source, and its bytes stay the caller's", async ({ run }) => {
  const counts = await run(async ({ ort: { InferenceSession }, origin, bytesOf }) => {
    const bytes = await bytesOf("sum.onnx");
    const padded = new Uint8Array(bytes.length + 9);
    padded.set(bytes, 5);
    const sessions = await Promise.all([
      InferenceSession.create(bytes),
      InferenceSession.create(bytes.buffer),
      InferenceSession.create(padded.subarray(5, -4)),
      InferenceSession.create(padded.buffer, 5, bytes.length, {}),
      InferenceSession.create(new Blob([bytes])),
      InferenceSession.create(new URL(`${origin}/models/sum.onnx`)),
    ]);
    return [...sessions.map(({ inputNames }) => inputNames.length), padded.length - bytes.length];
  });
  expect(counts).toEqual([2, 2, 2, 2, 2, 2, 9]);
});

test("fetches choose outputs, and may give tensors to write into", async ({ run }) => {
  const seen = await run(async ({ ort, open }) => {
    const session = await open("sum");
    const a = new ort.Tensor("float32", [1, 2, 3], [1, 3]);
    const target = new ort.Tensor(new Float32Array(3), [1, 3]);
    const byName = await session.run({ a, b: a }, ["product"]);
    const byNull = await session.run({ a, b: a }, { sum: null });
    const all = await session.run({ a, b: a }, { tag: "options, not fetches" });
    const { product } = await session.run({ a, b: a }, { product: target });
    return [...[byName, byNull, all].map((each) => Object.keys(each).join()), product === target, target.data.join()];
  });
  expect(seen).toEqual(["product", "sum", "sum,product", true, "1,4,9"]);
});

test("runs that overlap each get their own answer, and release waits for them", async ({ run }) => {
  const seen = await run(async ({ ort, open, failure }) => {
    const session = await open("sum");
    const feeds = (n: number) => {
      const a = new ort.Tensor("float32", Array<number>(3 * n).fill(n), [n, 3]);
      return { a, b: a };
    };
    const runs = [1, 2, 3].map((n) => session.run(feeds(n)));
    await Promise.all([session.release(), session.release()]);
    const answers = (await Promise.all(runs)).map(({ product }) => [product?.dims[0], product?.data[0]]);
    return { answers, after: await failure(session.run(feeds(1))) };
  });
  expect(seen.answers.flat()).toEqual([1, 1, 2, 4, 3, 9]);
  expect(seen.after).toBe("invalid-argument: the session has been released");
});

test("every element type goes in and comes out", async ({ run }) => {
  const seen = await run(async ({ ort: { Tensor }, open }) => {
    const tensors = [
      ...(["int8", "int16", "int32", "uint8", "uint16", "uint32", "float64"] as const).map(
        (type) => new Tensor(type, [-3, 7]),
      ),
      new Tensor("int64", [-(2n ** 62n) - 1n, 5]),
      new Tensor("uint64", [2n ** 64n - 1n]),
      new Tensor("float32", []),
      new Tensor("float16", Uint16Array.of(0x3c00, 0xc000)),
      new Tensor("uint4", Uint8Array.of(0xf1, 0x09), [3]),
      new Tensor([true, false]),
      new Tensor(["\ufeffgröße", "", "a\0b"]),
    ];
    const changed: string[] = [];
    for (const x of tensors) {
      const name = x.type.replace("float32", "float").replace("float64", "double");
      const { y } = await (await open(`identity_${name}`)).run({ x });
      if (y?.type !== x.type || y.data.constructor !== x.data.constructor || y.data.join() !== x.data.join())
        changed.push(name);
    }
    const { y } = await (await open("widen")).run({ x: new Tensor("int4", Uint8Array.of(0x7f, 0x08), [3]) });
    return { changed, widened: y?.data.join() };
  });
  expect(seen).toEqual({ changed: [], widened: "-1,7,-8" });
});

test("external data is found beside the model, or taken from the options", async ({ run }) => {
  const lasts = await run(async ({ ort, origin, open, bytesOf }) => {
    const externalData = [
      { path: "./w0.bin", data: await bytesOf("w0.bin") },
      { path: "more weights/w#1.bin", data: `${origin}/models/more weights/w%231.bin` },
    ];
    const sessions = [
      await open("external"),
      await open("external", { externalData: [{ path: "w0.bin", data: new Uint8Array(8195) }] }),
      await ort.InferenceSession.create(await bytesOf("external.onnx"), { externalData }),
    ];
    const x = new ort.Tensor("float32", [0.5]);
    return Promise.all(sessions.map(async (session) => (await session.run({ x })).y?.data[2047]));
  });
  expect(lasts).toEqual([3047.5, 1000.5, 3047.5]);
});

test("a download reports its progress, and can be stopped", async ({ run }) => {
  const { whole, zipped, stalled, stopped } = await run(async ({ ort, origin, failure }) => {
    const watch = async (path: string, stopper?: AbortController) => {
      const steps: [number, number | undefined][] = [];
      const outcome = await failure(
        ort.InferenceSession.create(origin + path, {
          signal: stopper?.signal,
          onProgress: ({ loaded, total }) => {
            steps.push([loaded, total]);
            stopper?.abort(new Error("enough"));
          },
        }),
      );
      return { steps, outcome };
    };
    const { steps, outcome } = await watch("/stalling/model.onnx", new AbortController());
    return {
      whole: await watch("/demo/upscale3x.onnx"),
      zipped: await watch("/gzipped.onnx"),
      stalled: steps,
      stopped: outcome,
    };
  });
  const size = whole.steps.at(-1)?.[0];
  expect(size).toBeGreaterThan(200_000);
  expect(whole.steps.filter(([, total]) => total !== size)).toEqual([]);
  expect([zipped.outcome, zipped.steps.filter(([, total]) => total)]).toEqual(["no failure", [[size, size]]]);
  expect([stalled, stopped]).toEqual([[[999, size]], "Error: enough"]);
});

test("a compiled file opens", async ({ run }) => {
  expect(await run(({ errorOf }) => errorOf("models/compiled"))).toBeLessThan(1e-4);
});

for (const simd of [true, "fixed"] as const) {
  test(`a network of 8-bit integers is exact with simd = ${simd}`, async ({ run }) => {
    await run(({ ort }, chosen) => void (ort.env.wasm.simd = chosen), simd);
    expect(await run(({ errorOf }) => errorOf("models/integers"))).toBe(0);
  });

  test(`the traps pass with simd = ${simd}`, async ({ run }) => {
    const traps = readdirSync(join(MODELS, "traps"));
    expect(traps).toHaveLength(35);
    const wrong = await run(
      async ({ ort, errorOf }, given) => {
        ort.env.wasm.simd = given.simd;
        const errors = await Promise.all(given.traps.map((trap) => errorOf(`models/traps/${trap}`, 1e-3)));
        return given.traps.filter((_, i) => !(Number(errors[i]) <= 1e-5));
      },
      { traps, simd },
    );
    expect(wrong).toEqual([]);
  });
}

test("the answer does not depend on the threads, and agrees with the reference back end", async ({ run }) => {
  const { equal, largest } = await run(async ({ ort, origin }) => {
    const luma = new ort.Tensor(
      Float32Array.from({ length: 1200 }, (_, i) => Math.sin(i) ** 2),
      [1, 1, 30, 40],
    );
    const [many = [], one = [], reference = []] = await Promise.all(
      [{}, { intraOpNumThreads: 1 }, { backend: "reference" as const }].map(async (options) => {
        const session = await ort.InferenceSession.create(`${origin}/demo/upscale3x.onnx`, options);
        return [...((await session.run({ luma })).upscaled?.data as Float32Array)];
      }),
    );
    const differences = many.map((value, i) => Math.abs(value - Number(reference[i])));
    return { equal: many.length === 10800 && many.join() === one.join(), largest: Math.max(...differences) };
  });
  expect(equal).toBe(true);
  expect(largest).toBeGreaterThan(0);
  expect(largest).toBeLessThan(1e-4);
});

test("shutdown ends every session, and the next one starts a new engine", async ({ run }) => {
  const seen = await run(async ({ ort, open, failure, works }) => {
    const session = await open("identity_float");
    await ort.shutdown();
    const after = await failure(session.run({ x: new ort.Tensor("float32", [1]) }));
    await session.release();
    return [after, await works()];
  });
  expect(seen).toEqual(["cancelled: the engine has been shut down. Create the session again", true]);
});
