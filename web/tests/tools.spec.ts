import { expect, test } from "./fixtures.ts";

test("inspect counts operators, in subgraphs too, and marks those that cannot run", async ({ run }) => {
  const [unknown, loop, external] = await run(({ ort, origin }) =>
    Promise.all(["unknown", "countdown", "external"].map((name) => ort.inspect(`${origin}/models/${name}.onnx`))),
  );
  expect(unknown?.operators).toEqual([
    { name: "Relu", count: 2, supported: true },
    { name: "example.Mystery", count: 1, supported: false },
  ]);
  expect(loop?.operators.map(({ name }) => name)).toEqual(["Identity", "Loop", "Neg"]);
  expect(external).toMatchObject({ parameters: 4096, inputs: [{ name: "x", shape: [1] }], outputs: [{ name: "y" }] });
});

test("sample inputs fit the model, and follow the seed", async ({ run }) => {
  const { dims, values } = await run(async ({ ort, origin, open }) => {
    const samples = await Promise.all([1, 1, 2].map((seed) => ort.sampleInputs(`${origin}/models/sum.onnx`, { seed })));
    const { sum } = await (await open("sum")).run(samples[0] ?? {});
    return { dims: sum?.dims, values: samples.map(({ a }) => a?.data.join()) };
  });
  expect(dims).toEqual([1, 3]);
  expect(values[1]).toBe(values[0]);
  expect(values[2]).not.toBe(values[0]);
});

test("an upscaler's tiles add up to the picture that one run gives", async ({ run }) => {
  const seen = await run(async ({ ort, origin }) => {
    const upscaler = await ort.Upscaler.create(await ort.InferenceSession.create(`${origin}/demo/upscale3x.onnx`));
    const [width, height] = [100, 70];
    const data = Uint8ClampedArray.from({ length: 4 * width * height }, (_, i) =>
      i % 4 === 3 ? 255 : 128 + 90 * Math.sin(i >> 4),
    );
    const small = { width, height, data };
    const assembled = new Uint8ClampedArray(9 * data.length);
    const progress: number[] = [];
    const tiled = await upscaler.upscale(small, {
      tile: 64,
      onTile: (tile) => {
        progress.push(tile.progress);
        for (let y = 0; y < tile.height; y++) {
          const row = tile.data.subarray(4 * y * tile.width, 4 * (y + 1) * tile.width);
          assembled.set(row, 4 * ((tile.y + y) * 3 * width + tile.x));
        }
      },
    });
    const distance = (other: Uint8ClampedArray) =>
      tiled.data.reduce((largest, value, i) => Math.max(largest, Math.abs(value - Number(other[i]))), 0);
    return {
      facts: [upscaler.scale, upscaler.channels, upscaler.resemblesInput, tiled.width, tiled.height],
      progress,
      fromTiles: distance(assembled),
      fromWhole: distance((await upscaler.upscale(small, { tile: 0 })).data),
      fromBicubic: distance((await upscaler.bicubic(small)).data),
    };
  });
  expect(seen).toMatchObject({ facts: [3, 1, true, 300, 210], fromTiles: 0 });
  expect(seen.progress.length).toBeGreaterThan(3);
  expect(seen.progress).toEqual(seen.progress.map((_, i) => (i + 1) / seen.progress.length));
  expect(seen.fromWhole).toBeLessThanOrEqual(1);
  expect(seen.fromBicubic).toBeGreaterThan(5);
});

test("an upscaler refuses other models and broken pictures, and survives its listener", async ({ run }) => {
  const seen = await run(async ({ ort, open, failure, works }) => {
    const session = await open("nearest2x");
    const upscaler = await ort.Upscaler.create(session);
    const picture = { width: 20, height: 20, data: new Uint8ClampedArray(1600) };
    const fail = () => {
      throw new Error("from the listener");
    };
    return [
      await failure(ort.Upscaler.create(await open("sum"))),
      await failure(upscaler.upscale({ ...picture, height: 21 })),
      await failure(upscaler.upscale(picture, { onTile: fail })),
      await failure(upscaler.upscale(picture, { onTile: () => void session.release() })),
      await works(),
    ];
  });
  expect(seen).toEqual([
    expect.stringMatching(/^invalid-argument: not a super-resolution model: it takes 2 inputs/),
    expect.stringMatching(/^invalid-argument: the picture is not 20 x 21 pixels/),
    "Error: from the listener",
    "no failure",
    true,
  ]);
});
