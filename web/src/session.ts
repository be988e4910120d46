import type { Engine, EventListener } from "./engine.js";
import { warn } from "./env.js";
import { requireArgument, requireCount, TindraError } from "./errors.js";
import { callWithModel, type FileSource, type ModelOptions } from "./model-files.js";
import type { Tensor } from "./tensor.js";
import * as values from "./values.js";
import { counted, type Item, Reply } from "./wire.js";

export interface SessionOptions extends ModelOptions, Ignored<LogOption | TuningOption> {
  /** At most `env.wasm.numThreads`, which is the default. */
  intraOpNumThreads?: number;
  /** Tindra runs as "wasm" or "cpu". A list with neither gets a warning, and runs so all the same. */
  executionProviders?: readonly (string | { readonly name: string })[];
  /** Fixes the inputs' dynamic axes of these names. Runs must then have those sizes. */
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  /** "reference" runs the plain loops that define each operator. */
  backend?: "cpu" | "reference";
  /** Rewrites and algorithms to switch off, such as "winograd". */
  disabledRules?: readonly string[];
  /** The most samples of a batch that run at once. */
  maxBatch?: number;
}

/** onnxruntime-web's options that have no effect here. */
type Ignored<Names extends string> = Partial<Record<Names, unknown>>;
type LogOption = "logSeverityLevel" | "logVerbosityLevel" | "extra";
type TuningOption =
  | "enableCpuMemArena"
  | "enableGraphCapture"
  | "enableMemPattern"
  | "enableProfiling"
  | "executionMode"
  | "graphOptimizationLevel"
  | "interOpNumThreads"
  | "logId"
  | "optimizedModelFilePath"
  | "preferredOutputLocation"
  | "profileFilePrefix";

export interface RunOptions extends Ignored<LogOption | "tag"> {
  /** Rejects the run before it starts. */
  terminate?: boolean;
}

export interface ModelMetadata {
  readonly producerName: string;
  readonly graphName: string;
  readonly domain: string;
  readonly description: string;
  readonly version: number;
  readonly customMetadata: Readonly<Record<string, string>>;
}

type Tensors = Readonly<Record<string, Tensor>>;
/** Names of outputs, or for each name a tensor to write into, or null. */
type Fetches = readonly string[] | Readonly<Record<string, Tensor | null>>;

export declare namespace InferenceSession {
  export type { RunOptions, SessionOptions };
  export type FeedsType = Tensors;
  export type FetchesType = Fetches;
  export type ReturnType = Tensors;
  export type OnnxValueMapType = Tensors;
  export type ValueMetadata = values.ValueMetadata;
  export type TensorValueMetadata = values.TensorValueMetadata;
}

interface Opened {
  engine: Engine;
  handle: number;
}

function release({ engine, handle }: Opened): Promise<unknown> {
  return engine.call(["release", handle]).catch(() => undefined); // An engine that has ended holds nothing.
}

const abandoned = new FinalizationRegistry<Opened>((session) => void release(session));

function openCall(options: SessionOptions, engine: Engine): Item[] {
  const threads = requireCount(options.intraOpNumThreads ?? 0, "intraOpNumThreads") || engine.threads;
  const sizes = Object.entries(options.freeDimensionOverrides ?? {});
  return [
    "open",
    Math.min(threads, engine.threads),
    String(options.backend ?? "cpu"),
    ...counted(options.disabledRules?.map(String) ?? []),
    requireCount(options.maxBatch ?? 0, "maxBatch"),
    ...counted(sizes.map(([name]) => name)),
    ...sizes.map(([name, size]) => requireCount(size, `freeDimensionOverrides.${name}`)),
  ];
}

function warnOfProviders({ executionProviders = [] }: SessionOptions): void {
  const names = executionProviders.map((provider) => (typeof provider === "string" ? provider : provider.name));
  if (names.length > 0 && !names.includes("wasm") && !names.includes("cpu")) {
    warn(`there is no execution provider ${names.join(" or ")}, so the model runs on the CPU`);
  }
}

function writeInto(target: Tensor, result: Tensor, name: string): Tensor {
  const describe = ({ type, dims }: Tensor): string => `${type} [${dims.join(", ")}]`;
  requireArgument(
    describe(target) === describe(result),
    `output '${name}' is ${describe(result)}, and the tensor given for it is ${describe(target)}`,
  );
  if (Array.isArray(target.data)) Object.assign(target.data, result.data);
  else (target.data as Uint8Array).set(result.data as Uint8Array);
  return target;
}

/** An open model. */
export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly values.ValueMetadata[];
  readonly outputMetadata: readonly values.ValueMetadata[];
  readonly modelMetadata: ModelMetadata;
  // A function and not a #private field, which the proxies of Vue and the like cannot reach.
  private readonly opened: () => Opened;

  private constructor(engine: Engine, reply: Reply) {
    const opened = { engine, handle: reply.number() };
    this.opened = () => opened;
    abandoned.register(this, opened);
    this.inputMetadata = values.takeMetadata(reply);
    this.outputMetadata = values.takeMetadata(reply);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
    this.modelMetadata = {
      producerName: reply.text(),
      graphName: reply.text(),
      domain: reply.text(),
      description: reply.text(),
      version: reply.number(),
      customMetadata: Object.fromEntries(reply.list(() => [reply.text(), reply.text()] as const)),
    };
    reply.texts().forEach(warn);
  }

  /** Opens an ONNX or .tindra file. */
  static create(model: FileSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static async create(model: FileSource, ...rest: (SessionOptions | number | undefined)[]): Promise<InferenceSession> {
    const options = rest.find((each) => typeof each === "object") ?? {};
    const [offset, length] = rest;
    if (typeof offset === "number") {
      const buffer = model as ArrayBufferLike;
      const count = typeof length === "number" ? requireCount(length, "byteLength") : buffer.byteLength - offset;
      const fits = count >= 0 && requireCount(offset, "byteOffset") + count <= buffer.byteLength;
      requireArgument(fits, `byteOffset and byteLength lie outside the buffer's ${buffer.byteLength} bytes`);
      model = new Uint8Array(buffer, offset, count);
    }
    warnOfProviders(options);
    const { engine, reply } = await callWithModel(model, options, (started) => openCall(options, started));
    return new InferenceSession(engine, reply);
  }

  /** Returns the outputs by name. What only other outputs need is not computed. */
  run(feeds: Tensors, options?: RunOptions): Promise<Tensors>;
  run(feeds: Tensors, fetches: Fetches, options?: RunOptions): Promise<Tensors>;
  async run(feeds: Tensors, second: Fetches | RunOptions = {}, third?: RunOptions): Promise<Tensors> {
    const isRecord = typeof feeds === "object" && (feeds as unknown) !== null && !Array.isArray(feeds);
    requireArgument(
      isRecord && !Array.isArray(feeds.dims),
      "feeds must be an object with a Tensor for each input's name",
    );
    const fetches = this.fetchesOf(second);
    if ((fetches ? third : (second as RunOptions))?.terminate)
      throw new TindraError("cancelled", "the run was terminated");
    const names = fetches ? [...fetches.keys()] : this.outputNames;
    const inputs = Object.entries(feeds).flatMap(([name, tensor]) => values.tensorItems(name, tensor));
    const reply = await this.call("run", [...counted(names), ...counted(Object.keys(feeds)), ...inputs]);
    return Object.fromEntries(
      names.map((name) => {
        const [result, target] = [values.takeTensor(name, reply), fetches?.get(name)];
        return [name, target ? writeInto(target, result, name) : result];
      }),
    );
  }

  /** Frees the model once the runs that have been started are done. */
  async release(): Promise<void> {
    await release(this.opened());
  }

  startProfiling(): void {
    warn("the browser build has no profiler. Use `tindra bench --profile`");
  }

  endProfiling(): void {
    // There is nothing to end.
  }

  /** @internal Makes one of the engine's calls on this session. */
  async call(name: string, items: Item[], onEvent?: EventListener): Promise<Reply> {
    const { engine, handle } = this.opened();
    return new Reply(await engine.call([name, handle, ...items], onEvent));
  }

  /** Undefined if the argument is options. */
  private fetchesOf(argument: Fetches | RunOptions): Map<string, Tensor | null> | undefined {
    if (Array.isArray(argument)) {
      requireArgument(argument.length > 0, "fetches must name at least one output");
      return new Map(argument.map((name) => [String(name), null]));
    }
    const entries = Object.entries(argument as Record<string, unknown>);
    const isTarget = (value: unknown): boolean => value === null || (typeof value === "object" && "dims" in value);
    return entries.some(([, value]) => isTarget(value)) ? new Map(entries as [string, Tensor | null][]) : undefined;
  }
}
