import { download, looksLikeHtml, shown } from "./download.js";
import { messageOf, TindraError } from "./errors.js";
import { node } from "./platform.js";
import { htmlInPlaceOf } from "./wasm-file.js";

/** A worker that runs tindra.worker.js, in a browser or in Node. */
export interface WorkerHandle {
  post(message: unknown): void;
  onMessage: (message: unknown) => void;
  onError: (error: unknown) => void;
  /** Whether Node waits for it before exiting. */
  keepAlive(keep: boolean): void;
  terminate(): void;
}

function construct(url: string): WorkerHandle {
  // The script is not Node's entry point, so flags such as --input-type do not apply to it.
  const worker = node ? new node.threads.Worker(new URL(url), { execArgv: [] }) : new Worker(url, { name: "tindra" });
  const handle: WorkerHandle = {
    post: (message) => worker.postMessage(message),
    onMessage: () => undefined,
    onError: () => undefined,
    keepAlive: (keep) => {
      if ("ref" in worker) worker[keep ? "ref" : "unref"]();
    },
    terminate: () => void worker.terminate(),
  };
  if ("on" in worker) {
    worker.on("message", (message) => handle.onMessage(message));
    worker.on("error", (error) => handle.onError(error));
  } else {
    worker.onmessage = (event) => handle.onMessage(event.data);
    worker.onerror = (event) => {
      event.preventDefault();
      handle.onError(event.message || "the browser refused its script");
    };
  }
  return handle;
}

/** Resolves once the script runs. Until then a worker needs its parent's event loop, which a model's run blocks. */
function launch(url: string): Promise<WorkerHandle> {
  return new Promise((resolve, reject) => {
    const worker = construct(url);
    worker.onMessage = () => {
      worker.keepAlive(false);
      resolve(worker);
    };
    worker.onError = (error) => {
      worker.terminate();
      reject(new Error(messageOf(error)));
    };
  });
}

const localCopies = new Map<string, string>();

// A worker's script must come from the page's origin and, on an isolated page, with a header of its own. A blob does both.
async function localCopy(url: URL): Promise<string> {
  let copy = localCopies.get(url.href);
  if (copy === undefined) {
    const script = await download(url, "the worker script");
    if (looksLikeHtml(script)) throw htmlInPlaceOf(`the worker script ${shown(url)}`);
    copy = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    localCopies.set(url.href, copy);
  }
  return copy;
}

export async function startWorker(url: URL): Promise<WorkerHandle> {
  try {
    if (node) return await launch(url.href);
    const direct = url.origin === location.origin ? await launch(url.href).catch(() => undefined) : undefined;
    return direct ?? (await launch(await localCopy(url)));
  } catch (error) {
    if (error instanceof TindraError) throw error;
    const hint = node ? "" : ". Check the page's Content-Security-Policy for worker-src";
    throw new TindraError("file-access", `cannot start a worker from ${shown(url)}: ${messageOf(error)}${hint}`);
  }
}
