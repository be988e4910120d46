import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { DIST } from "../scripts/folders.ts";
import { builtPackage, expect, test } from "./fixtures.ts";

const { Tensor } = builtPackage;

test("a tensor takes its type from its data, and shares it", async () => {
  const data = new Int16Array(6);
  const tensor = new Tensor(data);
  expect(tensor).toMatchObject({ type: "int16", dims: [6], size: 6, location: "cpu" });
  expect(await tensor.reshape([2, 3]).getData()).toBe(data);
  expect(new Tensor(Uint8ClampedArray.of(7), []).data).toEqual(Uint8Array.of(7));
  expect(new Tensor("int64", [1, 2]).data).toEqual(BigInt64Array.of(1n, 2n));
  expect(new Tensor([true, false]).data).toEqual(Uint8Array.of(1, 0));
  expect(new Tensor(new Uint16Array(1)).type).toBe("uint16");
});

test("a tensor of another copy of the package is a Tensor too", async () => {
  const other = (await import(`${pathToFileURL(join(DIST, "tindra.mjs")).href}?copy`)) as typeof builtPackage;
  const tensor = new other.Tensor(new Float32Array(1));
  class Special extends (Tensor as new (data: Float32Array) => object) {}
  expect(other.Tensor).not.toBe(Tensor);
  const candidates: unknown[] = [tensor, new Special(tensor.data), { ...tensor }, null, 1];
  expect(candidates.map((each) => each instanceof Tensor)).toEqual([true, true, false, false, false]);
  expect(candidates.map((each) => each instanceof Special)).toEqual([false, true, false, false, false]);
});

test("a tensor refuses what does not fit", () => {
  expect(() => new Tensor("float32", [1, 2], [3])).toThrow("dims [3] need 3 values, not 2");
  expect(() => new Tensor("float32", [1], [-1, -1])).toThrow("dims[0] is -1");
  expect(() => new Tensor("float32", new Int32Array(1))).toThrow("must be a Float32Array, not Int32Array");
  expect(() => new Tensor("float" as never, [])).toThrow("there is no tensor type 'float'");
  expect(() => new Tensor([1, 2] as never)).toThrow("needs its type");
  expect(() => new Tensor("string", [1] as never)).toThrow("an array of strings");
  expect(() => new Tensor("int4", [1, 2])).toThrow("int4 needs a Uint8Array");
});

test("a disposed tensor says so", async () => {
  const tensor = new Tensor(new Float32Array(1));
  tensor.dispose();
  expect(tensor.location).toBe("none");
  await expect(tensor.getData()).rejects.toThrow("the tensor has been disposed");
});
