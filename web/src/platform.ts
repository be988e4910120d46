/** Node's own modules, reached without an import that a bundler would try to follow. Undefined in a browser. */
export const node =
  typeof process === "object" && typeof process.getBuiltinModule === "function" && typeof location === "undefined"
    ? {
        fs: process.getBuiltinModule("node:fs/promises"),
        os: process.getBuiltinModule("node:os"),
        url: process.getBuiltinModule("node:url"),
        threads: process.getBuiltinModule("node:worker_threads"),
      }
    : undefined;

export function coreCount(): number {
  return node ? node.os.availableParallelism() : navigator.hardwareConcurrency || 1;
}

export function canShareMemory(): boolean {
  return node !== undefined || globalThis.crossOriginIsolated;
}

/** A path counts from the page or, in Node, from the working folder. */
export function toUrl(place: string | URL): URL {
  if (!node) return new URL(place, typeof document === "object" ? document.baseURI : location.href);
  return place instanceof URL || /^(https?|file|data|blob):/.test(place)
    ? new URL(place)
    : node.url.pathToFileURL(place);
}
