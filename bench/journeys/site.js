// Serves the built apps and the page with known answers, on loopback.
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";
import { sources } from "./build.js";

const files = {
  "/known": path.join(sources, "known.html"),
  "/web-vitals.js": path.join(import.meta.dirname, "../../node_modules/web-vitals/dist/web-vitals.iife.js"),
};

/** @param {string} builds a directory with one for each build */
export async function serve(builds) {
  /** @type {Record<string, number>} what the page with known answers has measured of itself */
  const told = {};
  const server = http.createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "/", "http://site");
    const file = Reflect.get(files, pathname) ?? path.join(builds, pathname);
    response.setHeader("Content-Type", pathname.endsWith(".js") ? "text/javascript" : "text/html");
    if (pathname === "/told") {
      Object.assign(told, JSON.parse(await text(request)));
      response.end();
    } else if (pathname === "/wait") {
      setTimeout(() => response.end("done"), Number(searchParams.get("ms")));
    } else if (pathname.endsWith("/")) {
      response.end(`<!doctype html><meta name="viewport" content="width=device-width"><title>Orders</title><div id="app"></div><script type="module" src="app.js"></script>`);
    } else {
      fs.readFile(file, (error, data) => response.writeHead(error ? 404 : 200).end(data));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}`, told, close: () => server.close().closeAllConnections() };
}
