// Reads ONNX's test_data_set folders and compares results with them. Runs in Node and in a page.

export interface PlainTensor {
  type: string;
  dims: readonly number[];
  data: ArrayLike<number | bigint | string>;
}

export type TensorsByName = Record<string, PlainTensor>;
export type ReadFile = (name: string) => Promise<Uint8Array | undefined>;

const TYPES: Record<number, [string, new (buffer: ArrayBuffer) => ArrayLike<number | bigint>]> = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  9: ["bool", Uint8Array],
  10: ["float16", (globalThis as unknown as { Float16Array: typeof Float32Array }).Float16Array],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array],
};
const FIELDS = { dims: 1, type: 2, name: 8, rawData: 9 };

/** A TensorProto as onnx.numpy_helper writes it. */
function parseTensor(bytes: Uint8Array): [string, PlainTensor] {
  let at = 0;
  const varint = (): number => {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = bytes[at++] ?? 0;
      value += (byte & 127) * weight;
      if (byte < 128) return value;
    }
  };
  const dims: number[] = [];
  let [code, name, raw] = [0, "", new Uint8Array()];
  while (at < bytes.length) {
    const [field, value] = [varint() >> 3, varint()];
    if (field === FIELDS.dims) dims.push(value);
    else if (field === FIELDS.type) code = value;
    else if (field === FIELDS.name) name = new TextDecoder().decode(bytes.subarray(at, (at += value)));
    else if (field === FIELDS.rawData) raw = new Uint8Array(bytes.subarray(at, (at += value)));
    else throw new Error(`unexpected field ${field} in a tensor`);
  }
  const known = TYPES[code];
  if (!known) throw new Error(`unexpected element type ${code}`);
  return [name, { type: known[0], dims, data: new known[1](raw.buffer) }];
}

export async function readTensors(read: ReadFile, kind: "input" | "output"): Promise<TensorsByName> {
  const tensors: [string, PlainTensor][] = [];
  for (let file; (file = await read(`${kind}_${tensors.length}.pb`));) tensors.push(parseTensor(file));
  if (kind === "output" && tensors.length === 0) throw new Error("there are no expected outputs");
  return Object.fromEntries(tensors);
}

export function fetchFrom(folder: string): ReadFile {
  return async (name) => {
    const response = await fetch(`${folder}/${name}`);
    return response.ok ? new Uint8Array(await response.arrayBuffer()) : undefined;
  };
}

/** The largest of |actual - expected| - rtol |expected|. Infinite for another type or shape, or an unequal integer. */
export function largestError(actual: Partial<TensorsByName>, expected: TensorsByName, rtol = 0): number {
  let largest = 0;
  for (const [name, wanted] of Object.entries(expected)) {
    const got = actual[name];
    if (got?.type !== wanted.type || got.dims.join() !== wanted.dims.join()) return Infinity;
    for (let i = 0; i < wanted.data.length; i++) {
      const [a, b] = [got.data[i], wanted.data[i]];
      if (Object.is(a, b)) continue;
      const error = wanted.type.startsWith("float")
        ? Math.abs(Number(a) - Number(b)) - rtol * Math.abs(Number(b))
        : NaN;
      largest = Math.max(largest, Number.isNaN(error) ? Infinity : error);
    }
  }
  return largest;
}
