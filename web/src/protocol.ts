// The messages between a thread and its workers.

import type { EngineSettings } from "./engine.js";
import type { ErrorCode } from "./errors.js";
import type { ThreadStart } from "./host.js";
import type { Item } from "./wire.js";

export type ToWorker =
  | { kind: "thread"; start: ThreadStart }
  | { kind: "engine"; module: WebAssembly.Module; settings: EngineSettings }
  | { kind: "call"; items: Item[] };

/** "engine" and "call" are each answered by one "done" or "failed", in order. "event" belongs to the call in progress. */
export type FromWorker =
  | { kind: "running" }
  | { kind: "event" | "done"; items: Item[] }
  | { kind: "failed"; code: ErrorCode; message: string; alive: boolean };
