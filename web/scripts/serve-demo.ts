// Serves the demo with the headers that allow threads. PORT chooses the port.

import { SITE } from "./folders.ts";
import { ISOLATION, serve } from "./server.ts";

const options = { folders: { "/": SITE }, headers: ISOLATION };
const { origin } = await (process.env.PORT
  ? serve({ ...options, port: Number(process.env.PORT) })
  : serve({ ...options, port: 8080 }).catch(() => serve(options)));
console.log(`The demo is at ${origin}/, and its static files are in ${SITE}. Ctrl-C stops it.`);
