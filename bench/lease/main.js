// How fast leases are handed out and what they cost, beside browserless, and how fast conditions change.
// Run it under scripts/with-docker.sh. The argument is the number of connects for each server.
import { once } from "node:events";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { agentsOf, memoryMB, quantile, table, timed, verdict } from "../measure.js";
import { browserless, slowlane, until } from "../servers.js";
import { compareIdleLeases, compareRoundTrips, compareThroughput, connect } from "./load.js";

/** @typedef {import("../servers.js").Server} Server */

const rounds = Number(process.argv[2] ?? 20);
const warm = 2;

/** @param {Server} farm */
const awaitWarm = (farm) => until(async () => (await farm.call("GET", "/v1/health")).workers[0].warm === warm);

/** @param {Server} server */
async function connectToFirstEvaluate(server) {
  const start = performance.now();
  const browser = await connect(server.endpoint);
  const ms = performance.now() - start;
  const version = await browser.version();
  await browser.close();
  return { ms, version };
}

/** @param {Server} peer @param {{ name: string, build: string, server: Server }[]} farms */
async function compareConnects(peer, farms) {
  const sides = [{ name: "browserless", build: "chromium", server: peer }, ...farms].map((side) => ({ ...side, version: "", ms: /** @type {number[]} */ ([]) }));
  for (let round = -2; round < rounds; round++) {
    for (const side of sides) {
      const { ms, version } = await connectToFirstEvaluate(side.server);
      if (round >= 0) side.ms.push(ms); // The first two warm up Node on both ends.
      side.version = version.split("/")[1];
      await sleep(1200); // Each side tidies up and refills before the next is timed.
      if (side.server !== peer) await awaitWarm(side.server);
    }
  }
  const base = quantile(sides[0].ms, 0.5);
  table([
    ["Server", "Chrome", "Median", "p95", "Ratio", "Target: 0.07"],
    ...sides.map(({ name, build, version, ms, server }) => {
      const ratio = quantile(ms, 0.5) / base;
      return [name, `${build} ${version}`, `${quantile(ms, 0.5).toFixed(0)} ms`, `${quantile(ms, 0.95).toFixed(0)} ms`, ratio.toFixed(2), server === peer ? "" : verdict(ratio <= 0.07)];
    }),
  ]);
}

/** @param {Server} farm */
async function timeChanges(farm) {
  const site = http.createServer((request, response) => {
    const frame = `<iframe src="http://localhost:${request.socket.localPort}/frame"></iframe>`;
    response.setHeader("Content-Type", "text/html");
    response.end(request.url === "/" ? `${frame}<script>new Worker(URL.createObjectURL(new Blob(["setInterval(() => {}, 100)"])))</script>` : "frame");
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { id } = await farm.call("POST", "/v1/sessions", { url: `http://127.0.0.1:${/** @type {any} */ (site.address()).port}/` });
  await awaitWarm(farm);
  /** @param {string} method @param {object} [body] */
  const change = (method, body) => timed(() => farm.call(method, `/v1/sessions/${id}/emulation`, body));
  const rows = [["Change", "Engines", "Median", "p95", "Target"]];
  for (const [cpu_engine, network_engine] of [["cdp", "cdp"], ["governor", "link"]]) {
    /** @type {number[][]} */
    const [applying, resetting] = [[], []];
    for (let i = 0; i < 100; i++) {
      applying.push(await change("PATCH", { device: "mobile", cpu_rate: 4, network: "Slow 4G", cpu_engine, network_engine }));
      resetting.push(await change("DELETE"));
    }
    for (const [name, ms, target] of /** @type {const} */ ([["Apply", applying, 500], ["Reset", resetting, 200]])) {
      const p95 = quantile(ms, 0.95);
      rows.push([name, `${cpu_engine}, ${network_engine}`, `${quantile(ms, 0.5).toFixed(0)} ms`, `${p95.toFixed(0)} ms`, `${target} ms: ${verdict(p95 < target)}`]);
    }
  }
  await farm.call("DELETE", `/v1/sessions/${id}`);
  site.close();
  table(rows);
}

/** @param {Server} peer @param {Server} farm */
async function compareMemory(peer, farm) {
  const { id } = await farm.call("POST", "/v1/sessions", { device: "mobile", cpu_rate: 4, network: "Slow 4G" });
  await sleep(3000);
  const agents = agentsOf(farm.pid);
  const [agent] = agents.toSorted((a, b) => memoryMB(b, "VmRSS") - memoryMB(a, "VmRSS"));
  /** @param {string} name @param {number} pid @param {number} [target] */
  const row = (name, pid, target) => {
    const resident = memoryMB(pid, "VmRSS");
    return [name, `${resident.toFixed(1)} MB`, `${memoryMB(pid, "RssAnon").toFixed(1)} MB`, target ? `${target} MB: ${verdict(resident < target)}` : ""];
  };
  table([
    ["Process", "Resident", "Of that, private", "Target"],
    row("browserless", peer.pid),
    row("API and worker", farm.pid, 60),
    row(`The largest of ${agents.length} lease agents, one of them leased`, agent, 25),
  ]);
  await farm.call("DELETE", `/v1/sessions/${id}`);
}

/** @type {Server[]} */
const running = [];
/** @param {Promise<Server>} starting */
const kept = async (starting) => running[running.push(await starting) - 1];
try {
  const peer = await kept(browserless());
  const farms = [];
  for (const driver of ["local", "docker"]) {
    for (const build of ["chromium-headless-shell", "chromium"]) {
      const server = await kept(slowlane(["--driver", driver, "--image", process.env.SLOWLANE_TEST_IMAGE ?? "", "--chrome", build, "--warm", String(warm)]));
      await awaitWarm(server);
      farms.push({ name: `Slowlane, ${driver}`, build, server });
    }
  }
  await compareConnects(peer, farms);
  await timeChanges(farms[0].server);
  await compareMemory(peer, farms[0].server);
  const local = [{ name: "browserless", build: "chromium", server: peer }, farms[0], farms[1]];
  await compareRoundTrips(local);
  await compareIdleLeases(local);
  await compareThroughput(local, rounds / 2);
} finally {
  await Promise.all(running.map((server) => server.stop()));
}
