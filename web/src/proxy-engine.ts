import { type Engine, type EngineSettings, type EventListener, STOPPED } from "./engine.js";
import { messageOf, TindraError } from "./errors.js";
import type { FromWorker, ToWorker } from "./protocol.js";
import type { Item } from "./wire.js";
import { startWorker, type WorkerHandle } from "./workers.js";

interface Pending {
  resolve: (items: Item[]) => void;
  reject: (error: unknown) => void;
  onEvent: EventListener | undefined;
}

/** Posting a view copies the whole buffer behind it, or shares it. */
function alone(item: Item): Item {
  if (typeof item !== "object") return item;
  return item.buffer instanceof ArrayBuffer && item.length === item.buffer.byteLength ? item : new Uint8Array(item);
}

/** An engine in a worker. Arguments are copied, so the caller's arrays stay usable. */
class ProxyEngine implements Engine {
  threads = 1;
  warnings: string[] = [];
  alive = true;
  readonly #pending: Pending[] = [];

  constructor(private readonly worker: WorkerHandle) {
    worker.onMessage = (message) => this.#receive(message as FromWorker);
    worker.onError = (error) => this.#end(new TindraError("internal", `the engine crashed: ${messageOf(error)}`));
  }

  async start(module: WebAssembly.Module, settings: EngineSettings): Promise<void> {
    const [threads, ...warnings] = await this.#send(() => ({ kind: "engine", module, settings }));
    this.threads = threads as number;
    this.warnings = warnings as string[];
  }

  call(items: Item[], onEvent?: EventListener): Promise<Item[]> {
    return this.#send(() => ({ kind: "call", items: items.map(alone) }), onEvent);
  }

  stop(): void {
    this.#end(new TindraError("cancelled", STOPPED));
  }

  #send(makeMessage: () => ToWorker, onEvent?: EventListener): Promise<Item[]> {
    return new Promise((resolve, reject) => {
      if (!this.alive) throw new TindraError("cancelled", STOPPED);
      try {
        this.worker.post(makeMessage());
      } catch (error) {
        throw new TindraError("limit-exceeded", `out of memory while copying to the worker: ${messageOf(error)}`);
      }
      this.#pending.push({ resolve, reject, onEvent });
      this.worker.keepAlive(true);
    });
  }

  #receive(message: FromWorker): void {
    const oldest = this.#pending[0];
    if (!oldest || message.kind === "running") return;
    if (message.kind === "event") {
      try {
        oldest.onEvent?.(message.items);
      } catch (error) {
        oldest.onEvent = undefined;
        oldest.reject(error);
      }
      return;
    }
    this.#pending.shift();
    this.worker.keepAlive(this.#pending.length > 0);
    if (message.kind !== "failed") return oldest.resolve(message.items);
    oldest.reject(new TindraError(message.code, message.message));
    if (!message.alive) this.stop();
  }

  #end(error: TindraError): void {
    this.alive = false;
    this.worker.terminate();
    for (const { reject } of this.#pending.splice(0)) reject(error);
  }
}

export async function startProxyEngine(
  compiling: Promise<WebAssembly.Module>,
  settings: EngineSettings,
): Promise<Engine> {
  const worker = await startWorker(new URL(settings.workerUrl)).catch(async (error: unknown) => {
    await compiling; // If the folder is wrong, the wasm file is the one to name.
    throw error;
  });
  const engine = new ProxyEngine(worker);
  try {
    await engine.start(await compiling, settings);
  } catch (error) {
    engine.stop();
    throw error;
  }
  return engine;
}
