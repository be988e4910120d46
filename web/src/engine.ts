import type { Item } from "./wire.js";

export interface EngineSettings {
  threads: number;
  maxMemory: number;
  workerUrl: string;
}

export type EventListener = (items: Item[]) => void;

/** One instance of the wasm module, on this thread or in a worker. Calls run one at a time, in order. */
export interface Engine {
  readonly threads: number;
  readonly warnings: readonly string[];
  /** False once it has crashed or been stopped. */
  readonly alive: boolean;
  /** The first item names the call, as in web/native/calls.cpp. */
  call(items: Item[], onEvent?: EventListener): Promise<Item[]>;
  stop(): void;
}

export const STOPPED = "the engine has been shut down. Create the session again";
