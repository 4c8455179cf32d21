// The pages of the web benchmark.
import { once } from "node:events";
import http from "node:http";

const head = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">';
/** @type {Record<string, string>} */
const pages = {
  // The best that any page can score: one response, and nothing to run.
  "/bare": `${head}<h1>Slowlane</h1>`,
  // Turns from black to white and back with each click.
  "/flip": `${head}<html style="height: 100%; background: black" onclick="style.background = style.background === 'black' ? 'white' : 'black'">`,
};

export async function site() {
  const server = http.createServer((request, response) => response.writeHead(200, { "Content-Type": "text/html" }).end(pages[request.url ?? ""]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`, close: () => server.close().closeAllConnections() };
}
