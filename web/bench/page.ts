// The benchmark's side in the browser. Each engine gets a fresh page, so opening a model includes starting its wasm.

import type * as tindra from "tindra";

import { fetchFrom, largestError, readTensors } from "../tests/test-data.ts";
import { type DecodingLoop, startDecoding } from "./decoding.ts";

export interface Contender {
  /** Milliseconds from importing the package to an open session, with the model's bytes at hand. */
  open(script: string, folder: string, flags: tindra.Env["wasm"], isDecoder: boolean): Promise<number>;
  /** The milliseconds of each run, for at least so many runs and so long. A decoder's run is a token. */
  run(count: number, milliseconds: number): Promise<number[]>;
  error(): Promise<number>;
  /** A decoder has no stored answers, so its engines are held against one another by these. */
  logits(): Promise<number[]>;
}

// For the browser to finish with the new page, the download and the page before, whose compiler may still be running.
const SETTLING_MILLISECONDS = 1500;

let runOnce: () => Promise<tindra.InferenceSession.ReturnType>;
let dataSet: string;
let decoding: (() => Promise<DecodingLoop>) | undefined;

export const contender: Contender = {
  async open(script, folder, flags, isDecoder) {
    dataSet = `${folder}/test_data_set_0`;
    const model = new Uint8Array(await (await fetch(`${folder}/model.onnx`)).arrayBuffer());
    const inputs = isDecoder ? {} : await readTensors(fetchFrom(dataSet), "input");
    await new Promise((resolve) => setTimeout(resolve, SETTLING_MILLISECONDS));
    const started = performance.now();
    const ort = (await import(script)) as typeof tindra;
    Object.assign(ort.env.wasm, flags);
    const session = await ort.InferenceSession.create(model);
    const elapsed = performance.now() - started;
    const feeds = Object.entries(inputs).map(
      ([name, { type, data, dims }]) => [name, new ort.Tensor(type as "float32", data as Float32Array, dims)] as const,
    );
    runOnce = () => session.run(Object.fromEntries(feeds));
    let loop: Promise<DecodingLoop> | undefined;
    decoding = isDecoder ? () => (loop ??= startDecoding(ort, session)) : undefined;
    return elapsed;
  },

  async run(count, milliseconds) {
    if (decoding) runOnce = (await decoding()).next;
    const times: number[] = [];
    for (const end = performance.now() + milliseconds; times.length < count || performance.now() < end;) {
      const started = performance.now();
      await runOnce();
      times.push(performance.now() - started);
    }
    return times;
  },

  async error() {
    return largestError(await runOnce(), await readTensors(fetchFrom(dataSet), "output"));
  },

  async logits() {
    return (await decoding?.())?.firstLogits() ?? [];
  },
};

Object.assign(globalThis, { contender });
