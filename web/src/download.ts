import { messageOf, TindraError } from "./errors.js";
import { node } from "./platform.js";

export type Bytes = Uint8Array<ArrayBuffer>;

export interface DownloadProgress {
  readonly url: string;
  /** Bytes so far. */
  readonly loaded: number;
  /** Undefined until the end if the server does not tell, or compresses the file. */
  readonly total: number | undefined;
}

export interface DownloadOptions {
  /** Called as each file arrives: the model, and then its external data. */
  onProgress?: (progress: DownloadProgress) => void;
  /** Stops the downloads. The promise then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** For messages. A query may hold a secret, and a data URL the whole file. */
export function shown(url: URL): string {
  if (node && url.protocol === "file:") return `'${node.url.fileURLToPath(url)}'`;
  return url.protocol === "data:" ? "a data URL" : `'${url.href.replace(/[?#].*/, "")}'`;
}

export function looksLikeHtml(bytes: Uint8Array): boolean {
  return /^\s*<(!doctype html|html|head|body)/i.test(new TextDecoder().decode(bytes.slice(0, 256)));
}

/** A successful response. `what` names the file in errors: "the model". */
export async function request(url: URL, what: string, signal?: AbortSignal): Promise<Response> {
  let response: Response;
  try {
    response = await fetch(url, { signal: signal ?? null });
  } catch (error) {
    signal?.throwIfAborted();
    const hint = node || url.origin === location.origin ? "" : ". Check that its server allows this origin (CORS)";
    throw new TindraError("file-access", `cannot download ${what} from ${shown(url)}: ${messageOf(error)}${hint}`);
  }
  if (response.ok) return response;
  void response.body?.cancel();
  const status = `${response.status} ${response.statusText}`.trim();
  throw new TindraError("file-access", `cannot download ${what} from ${shown(url)}: the server answered ${status}`);
}

async function readBody(response: Response, report: (loaded: number, total?: number) => void): Promise<Bytes> {
  // The length is that of the compressed file, and another origin may hide that it is compressed.
  const length = response.headers.has("content-encoding") ? 0 : Number(response.headers.get("content-length"));
  const reader = response.body?.getReader();
  let bytes = new Uint8Array(length);
  let loaded = 0;
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
    const end = loaded + piece.value.length;
    if (end > bytes.length) {
      const larger = new Uint8Array(Math.max(end, 2 * bytes.length));
      larger.set(bytes.subarray(0, loaded));
      bytes = larger;
    }
    bytes.set(piece.value, loaded);
    loaded = end;
    if (loaded !== length) report(loaded, loaded < length ? length : undefined);
  }
  return loaded === bytes.length ? bytes : bytes.slice(0, loaded);
}

/** A whole file, from the network or, in Node, from the disk. */
export async function download(url: URL, what: string, options: DownloadOptions = {}): Promise<Bytes> {
  const { onProgress, signal } = options;
  const report = (loaded: number, total?: number): void => onProgress?.({ url: url.href, loaded, total });
  const reading =
    node && url.protocol === "file:"
      ? node.fs.readFile(url, { signal }).then((file) => new Uint8Array(file.buffer, file.byteOffset, file.length))
      : readBody(await request(url, what, signal), report);
  const bytes = await reading.catch((error: unknown) => {
    signal?.throwIfAborted();
    if (error instanceof RangeError) throw new TindraError("limit-exceeded", `out of memory for ${what} ${shown(url)}`);
    throw new TindraError("file-access", `cannot read ${what} from ${shown(url)}: ${messageOf(error)}`);
  });
  report(bytes.length, bytes.length);
  return bytes;
}
