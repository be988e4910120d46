// Each failure rejects with its cause, and the package then still works.

import { expect, test } from "./fixtures.ts";

test.afterEach(async ({ run }) => {
  expect(await run(({ works }) => works())).toBe(true);
});

test("a model that cannot be downloaded", async ({ run }) => {
  const messages = await run(({ ort, origin, failure }) =>
    Promise.all(
      ["/missing.onnx?token=secret", "/fallback/model.onnx", "/breaking.onnx"].map((path) =>
        failure(ort.InferenceSession.create(origin + path)),
      ),
    ),
  );
  expect(messages).toEqual([
    expect.stringMatching(/^file-access: cannot download the model from '.*missing.onnx': .* 404 Not Found$/),
    expect.stringMatching(/^invalid-file: '.*model.onnx': the file is an HTML page, not an ONNX model/),
    expect.stringMatching(/^file-access: cannot (read|download) the model from '.*breaking.onnx'/),
  ]);
});

test("a wasm file that is missing, a page, cut short, another program, or never arrives", async ({ run }) => {
  const messages = await run(async ({ ort, origin, open, failure }) => {
    const cases = [
      { wasmPaths: `${origin}/nowhere/` },
      { wasmPaths: `${origin}/fallback` },
      { wasmPaths: { wasm: `${origin}/short.wasm` } },
      { wasmBinary: Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0) },
      { wasmPaths: { wasm: `${origin}/stalling/tindra.wasm` }, initTimeout: 50 },
    ];
    const seen: string[] = [];
    for (const flags of cases) {
      Object.assign(ort.env.wasm, flags);
      seen.push(await failure(open("sum")));
      Object.assign(ort.env.wasm, { wasmPaths: undefined, wasmBinary: undefined, initTimeout: 0 });
    }
    ort.env.wasm.wasmPaths = { wasm: `${origin}/untyped.wasm` }; // A wrong content type is no obstacle.
    return seen;
  });
  expect(messages).toEqual([
    expect.stringMatching(/^file-access: cannot download the wasm file from '.*nowhere\/tindra-.*wasm': .* 404/),
    expect.stringMatching(/^invalid-file: the wasm file '.*fallback\/tindra-.*wasm' is an HTML page.*wasmPaths/),
    expect.stringMatching(/^invalid-file: the wasm file '.*short.wasm' is damaged/),
    expect.stringMatching(/^invalid-file: the wasm file is not that of this version/),
    expect.stringMatching(/^cancelled: the engine did not start within/),
  ]);
});

test("an engine that traps is replaced", async ({ run }) => {
  const message = await run(async ({ ort, open, failure }) => {
    const name = (text: string) => [text.length, ...new TextEncoder().encode(text)];
    const section = (id: number, ...content: number[]) => [id, content.length, ...content];
    // A module that starts, and whose every call is the instruction `unreachable`.
    ort.env.wasm.wasmBinary = Uint8Array.from([
      ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
      ...section(1, 1, 0x60, 0, 0),
      ...section(3, 2, 0, 0),
      ...section(7, 2, ...name("__wasm_call_ctors"), 0, 0, ...name("call"), 0, 1),
      ...section(10, 2, 2, 0, 0x0b, 3, 0, 0, 0x0b),
    ]);
    return failure(open("sum")).finally(() => delete ort.env.wasm.wasmBinary);
  });
  expect(message).toMatch(/^internal: .*the engine crashed: unreachable/);
});

test("a damaged model", async ({ run }) => {
  const { messages, crashes, refused } = await run(async ({ ort, bytesOf, failure }) => {
    const bytes = await bytesOf("countdown.onnx");
    const attempt = (model: Uint8Array) =>
      failure(ort.InferenceSession.create(model).then((session) => session.release()));
    const flipped = await Promise.all([...bytes].map((byte, i) => attempt(bytes.with(i, byte ^ 0x95))));
    return {
      messages: [
        await attempt(bytes.subarray(0, 100)),
        await attempt(new Uint8Array()),
        await attempt(await bytesOf("unknown.onnx")),
      ],
      crashes: flipped.filter(
        (message) => !/^(no failure|invalid-(file|model)|unsupported|limit-exceeded)/.test(message),
      ),
      refused: flipped.filter((message) => message !== "no failure").length,
    };
  });
  expect(messages).toEqual([
    expect.stringMatching(/^invalid-file: the file is truncated/),
    expect.stringMatching(/^invalid-file: the file is empty/),
    expect.stringMatching(/^unsupported: .*Mystery/),
  ]);
  expect(crashes).toEqual([]);
  expect(refused).toBeGreaterThan(100);
});

test("external data that is absent, short, a page, or outside the model's folder", async ({ run }) => {
  const messages = await run(async ({ ort, origin, open, bytesOf, failure }) => [
    await failure(ort.InferenceSession.create(await bytesOf("external.onnx"))),
    await failure(open("external", { externalData: [{ path: "w0.bin", data: new Uint8Array(10) }] })),
    await failure(open("external", { externalData: [{ path: "w0.bin", data: `${origin}/fallback/w0.bin` }] })),
    await failure(open("inner/escaping")),
  ]);
  expect(messages).toEqual([
    expect.stringMatching(/^file-access: the model's weights are in the file '.*'. Give it in externalData/),
    expect.stringMatching(/^invalid-file: .*'w0.bin' is truncated/),
    expect.stringMatching(/^invalid-file: the external data 'w0.bin' is an HTML page/),
    expect.stringMatching(/^invalid-model: the external data '..\/w1.bin' lies outside/),
  ]);
});

test("running out of memory", async ({ run }) => {
  const { messages, size } = await run(async ({ ort, open, failure }) => {
    ort.env.wasm.maxMemory = 64 << 20;
    const session = await open("fill");
    const fill = (floats: number) => session.run({ size: new ort.Tensor("int64", [floats]) });
    // Just under the limit, over it, a size that wraps around to 4 bytes in 32 bits, and one far beyond.
    const sizes = [15.5 * 2 ** 20, 2 ** 26, 2 ** 30 + 1, 2 ** 40];
    const runs = await Promise.all(sizes.map((floats) => failure(fill(floats))));
    const opening = await failure(ort.InferenceSession.create(new Uint8Array(62 << 20)));
    // Together far more than the limit, so nothing may leak.
    for (let i = 0; i < 8; i++) await fill(2 ** 22);
    return { messages: [...runs, opening], size: (await fill(2 ** 22)).y?.size };
  });
  expect(messages).toEqual(Array(5).fill(expect.stringMatching(/^limit-exceeded: .*out of memory/)));
  expect(size).toBe(2 ** 22);
});

test("wrong calls", async ({ run }) => {
  const messages = await run(async ({ ort, open, failure }) => {
    const [session, sequence] = [await open("sum"), await open("sequence")];
    const a = new ort.Tensor("float32", [1, 2, 3], [1, 3]);
    const calls = [
      session.run({ a }),
      session.run({ a, b: a, c: a }),
      session.run({ a, b: a.reshape([3, 1]) }),
      session.run({ a, b: new ort.Tensor("int32", [1, 2, 3], [1, 3]) }),
      session.run({ a, b: a.data as never }),
      session.run({ a, b: { type: "float32", dims: [2, 3], data: a.data } as never }),
      session.run(a as never),
      session.run({ a, b: a }, ["total"]),
      session.run({ a, b: a }, { sum: a.reshape([3]) }),
      session.run({ a, b: a }, { terminate: true }),
      sequence.run({ x: new ort.Tensor("float32", [1, 2]) }),
      ort.InferenceSession.create(7 as never),
      ort.InferenceSession.create(new ArrayBuffer(4), 2, 3),
      open("sum", { intraOpNumThreads: -1 }),
      open("sum", { disabledRules: ["gravity"] }),
    ].map(failure);
    return Promise.all(calls);
  });
  const causes = [
    /^invalid-argument: .*'b'/,
    /^invalid-argument: .*'c'/,
    /input 'b' has shape \[3, 1\], but the model takes \[batch, 3\]/,
    /input 'b' has type int32, but the model takes float32/,
    /input 'b' is not a Tensor/,
    /input 'b': dims \[2, 3\] need 6 values, not 3/,
    /feeds must be an object with a Tensor for each/,
    /^invalid-argument: .*'total'/,
    /output 'sum' is float32 \[1, 3\], and the tensor given for it is float32 \[3\]/,
    /^cancelled: the run was terminated/,
    /^unsupported: 'y' is of type sequence/,
    /the model must be a URL, a Blob/,
    /outside the buffer's 4 bytes/,
    /intraOpNumThreads is -1/,
    /^invalid-argument: .*'gravity'/,
  ];
  expect(messages).toEqual(causes.map((cause) => expect.stringMatching(cause)));
});
