// The server behind the tests: the package, the demo, the models, and what misconfigured servers answer.

import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { buildSync } from "esbuild";

import { DIST, MODELS, ROOT, SITE, WEB, WORKLOADS } from "../scripts/folders.ts";
import { ISOLATION, serve, type Server } from "../scripts/server.ts";

export const UPSCALER = join(ROOT, "models/upscale/upscale3x.onnx");

const PAGE = `<!doctype html><link rel="icon" href="data:,"><script type="module">
  import * as ort from "/dist/tindra.mjs";
  import { makeScope } from "/scope.js";
  globalThis.scope = makeScope(ort, location.origin);
</script>`;

export function answer(type: string, body: string | Uint8Array, headers = {}): (response: ServerResponse) => void {
  return (response) => response.writeHead(200, { "Content-Type": type, ...headers }).end(body);
}

export function serveSite(isolated: boolean): Promise<Server> {
  const scope = buildSync({ entryPoints: [join(WEB, "tests/scope.ts")], bundle: true, format: "esm", write: false });
  const wasm = readFileSync(join(DIST, "tindra-simd.wasm"));
  const model = readFileSync(UPSCALER);
  const zipped = gzipSync(model);
  return serve({
    folders: { "/dist/": DIST, "/demo/": SITE, "/models/": MODELS, "/workloads/": WORKLOADS },
    headers: isolated ? ISOLATION : {},
    routes: {
      "/page": answer("text/html", PAGE),
      "/strict-page": answer("text/html", PAGE, { "Content-Security-Policy": "worker-src 'none'" }),
      "/scope.js": answer("text/javascript", scope.outputFiles[0]?.text ?? ""),
      "/fallback/": answer("text/html", "<!DOCTYPE html><title>An application's only page</title>"),
      "/untyped.wasm": answer("application/octet-stream", wasm),
      "/short.wasm": answer("application/wasm", wasm.subarray(0, 50_000)),
      "/gzipped.onnx": answer("", zipped, { "Content-Encoding": "gzip", "Content-Length": zipped.length }),
      "/stalling/": (response) =>
        response.writeHead(200, { "Content-Length": model.length }).write(model.subarray(0, 999)),
      "/breaking.onnx": (response) =>
        response
          .writeHead(200, { "Content-Length": model.length })
          .write(model.subarray(0, 999), () => response.destroy()),
    },
  });
}
