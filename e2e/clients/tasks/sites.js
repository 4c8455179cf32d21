// Serves three sites that were not written for Slowlane, and small pages around well-known widgets, on
// loopback, so that they load nothing from outside.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, normalize } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

const modules = join(import.meta.dirname, "../../../node_modules");

/** @type {Record<string, string>} */
const roots = {
  modules,
  widgets: join(import.meta.dirname, "widgets"),
  swagger: join(modules, "swagger-ui-dist"),
  reveal: join(modules, "reveal.js"),
  python: process.env.SLOWLANE_PYTHON_DOCS ?? "/usr/share/doc/python3.11/html",
};

/** @type {Record<string, string>} */
const types = { ".html": "text/html; charset=utf-8", ".js": "text/javascript", ".css": "text/css", ".json": "application/json", ".svg": "image/svg+xml", ".png": "image/png" };

/** @param {string} path @returns {Promise<string | Buffer>} */
async function content(path) {
  if (path === "/swagger/orders.json") return readFile(join(import.meta.dirname, "orders.json"));
  const [, site, ...rest] = normalize(path).split("/");
  const file = await readFile(join(roots[site], ...rest));
  if (path === "/swagger/swagger-initializer.js") return String(file).replace(/url: "[^"]*"/, 'url: "orders.json", validatorUrl: null');
  // The demo's pictures, videos and frames are on other hosts.
  if (path === "/reveal/demo.html") return String(file).replace(/((?:src|data-background[\w-]*|data-preview-\w+)=")https?:[^"]*/g, "$1data:,");
  return file;
}

/** @typedef {{url: string, requests: string[], close: () => void}} Sites */

/** @returns {Promise<Sites>} `requests` has a line for each request that was served. */
export async function serveSites() {
  for (const [site, root] of Object.entries(roots)) {
    if (!existsSync(root)) throw new Error(`the ${site} site is not at ${root}: run npm ci, and install python3.11-doc or set SLOWLANE_PYTHON_DOCS`);
  }
  /** @type {string[]} */
  const requests = [];
  /** @type {Map<string, Buffer>} */
  const compressed = new Map();
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url ?? "", "http://127.0.0.1");
    const key = request.headers["x-key"];
    requests.push([request.method, pathname, key, await text(request)].filter(Boolean).join(" "));
    if (pathname.startsWith("/api/")) {
      response.writeHead(request.method === "POST" ? 201 : 200, { "content-type": "application/json" });
      response.end(JSON.stringify(request.method === "POST" ? { receipt: "R-7731" } : { buyer: key ? "Mina Okafor" : "withheld" }));
      return;
    }
    try {
      if (!compressed.has(pathname)) compressed.set(pathname, gzipSync(await content(pathname)));
      response.writeHead(200, {
        "content-type": types[extname(pathname)] ?? "application/octet-stream",
        "content-encoding": "gzip",
        "cache-control": "max-age=3600",
        "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
      });
      response.end(compressed.get(pathname));
    } catch {
      response.writeHead(404).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return {
    url: `http://127.0.0.1:${port}`,
    requests,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
