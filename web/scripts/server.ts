// A static file server on the loopback address, for the demo, the tests and the benchmark.

import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";

const CONTENT_TYPES: Record<string, string> = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

export interface ServerOptions {
  /** The folder for each path prefix, such as "/" or "/models/". The first that matches is used. */
  folders: Record<string, string>;
  headers?: Record<string, string>;
  /** Paths, or prefixes that end in a slash, that are answered otherwise. */
  routes?: Record<string, (response: ServerResponse) => void>;
  port?: number;
}

export interface Server {
  origin: string;
  close: () => void;
}

async function respond(options: ServerOptions, request: IncomingMessage, response: ServerResponse): Promise<void> {
  // Normalising an absolute path drops every "..", so no request leaves its folder.
  const path = posix.normalize(decodeURIComponent(new URL(request.url ?? "/", "http://localhost").pathname));
  for (const [name, value] of Object.entries(options.headers ?? {})) response.setHeader(name, value);
  const route = options.routes?.[path] ?? options.routes?.[`${posix.dirname(path)}/`];
  if (route) return route(response);

  const [prefix, folder] = Object.entries(options.folders).find(([start]) => path.startsWith(start)) ?? [];
  const file = folder && prefix ? join(folder, path.slice(prefix.length), path.endsWith("/") ? "index.html" : "") : "";
  const status = path.includes("\\") ? undefined : await stat(file).catch(() => undefined);
  if (!status?.isFile()) return void response.writeHead(404).end("Not found");
  const type = CONTENT_TYPES[extname(file)] ?? "application/octet-stream";
  response.writeHead(200, { "Content-Type": type, "Content-Length": status.size });
  await pipeline(createReadStream(file), response);
}

export function serve(options: ServerOptions): Promise<Server> {
  const server = createServer((request, response) => {
    respond(options, request, response).catch(() => response.destroy());
  });
  const close = (): void => {
    server.close();
    server.closeAllConnections();
  };
  return new Promise((resolve, reject) => {
    server.on("error", reject).listen(options.port ?? 0, "127.0.0.1", () => {
      resolve({ origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close });
    });
  });
}
