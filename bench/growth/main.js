// How time and memory grow when a job is ten times its usual size. Each measurement has a farm of its own.
import { once } from "node:events";
import http from "node:http";
import { agentsOf, family, memoryMB, quantile, table, timed, verdict } from "../measure.js";
import { slowlane } from "../servers.js";

/** @typedef {import("../servers.js").Server} Server */
/** @typedef {{ ms: number, mb: number }} Cost */

/** @type {Record<string, (n: number) => string>} */
const pages = {
  elements: (n) => Array.from({ length: n / 2 }, (_, i) => `<p>Row ${i} <a href="/row/${i}">Open ${i}</a></p>`).join(""),
  requests: (n) => `<script>done = (async () => { for (let i = 0; i < ${n}; i += 20) await Promise.all(Array.from({ length: 20 }, (_, j) => fetch("/tiny/" + (i + j)).then((r) => r.text()))) })()</script>`,
  logs: (n) => `<script>for (let i = 0; i < ${n}; i++) console.log("line", i, "of a log that goes on")</script>`,
  marks: (n) => `<h1>Busy</h1><script>for (let i = 0; i < ${n}; i++) { performance.mark("m" + i); console.timeStamp("t" + i); document.body.style.margin = (i % 9) + "px"; document.body.offsetTop }</script>`,
};
const site = http.createServer((request, response) => {
  const [, kind, n] = (request.url ?? "").split("/");
  response.setHeader("Content-Type", "text/html");
  response.end(`<!doctype html><title>Growth</title><body>${Object.hasOwn(pages, kind) ? pages[kind](Number(n)) : ""}`);
});
await once(site.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${/** @type {any} */ (site.address()).port}`;

/** Times work on a session, and takes the peak memory of its lease agent. @param {(farm: Server, session: string, n: number) => Promise<unknown>} work */
const inLease = (work) => async (/** @type {Server} */ farm, /** @type {number} */ n) => {
  const { id } = await farm.call("POST", "/v1/sessions", {});
  const ms = await timed(() => work(farm, id, n));
  return { ms, mb: Math.max(...agentsOf(farm.pid).map((pid) => memoryMB(pid, "VmHWM"))) };
};

/** Loads a page, waits for it, and reads it. @param {string} kind @param {string[]} reads */
const visit = (kind, ...reads) =>
  inLease(async (farm, id, n) => {
    const steps = [{ action: "navigate", value: `${origin}/${kind}/${n}`, timeout_ms: 120_000 }, { action: "eval", value: "globalThis.done", timeout_ms: 120_000 }];
    await farm.call("POST", `/v1/sessions/${id}/steps`, { steps, snapshot: "none" });
    for (const what of reads) await farm.call("GET", `/v1/sessions/${id}/observe/${what}`);
  });

/** Times making n records and reading their list, and takes the peak memory of the farm and its Redis. The only slot is held. @param {(farm: Server) => Promise<unknown>} make @param {string[]} reads */
const inRedis = (make, ...reads) => async (/** @type {Server} */ farm, /** @type {number} */ n) => {
  await farm.call("POST", "/v1/sessions", {});
  const browsers = agentsOf(farm.pid).flatMap(family);
  const ms = await timed(async () => {
    for (let i = 0; i < n; i++) await make(farm);
    for (const route of reads) await farm.call("GET", route);
  });
  return { ms, mb: family(farm.pid).filter((pid) => !browsers.includes(pid)).reduce((sum, pid) => sum + memoryMB(pid, "VmHWM"), 0) };
};

/** @type {[string, number, (farm: Server, n: number) => Promise<Cost>][]} */
const jobs = [
  ["Page elements: load, snapshot, search", 3000, visit("elements", "snapshot", "snapshot?query=Open+7")],
  ["Requests: load, waterfall, HAR", 200, visit("requests", "network_waterfall", "har")],
  ["Log lines: load, read, search", 1000, visit("logs", "logs", "logs?query=line+7")],
  ["Forced layouts in a trace: audit", 2000, inLease(async (farm, session_id, n) => {
    const audit = await farm.call("POST", "/v1/audits", { session_id, url: `${origin}/marks/${n}`, wait_s: 300, timeout_s: 180 });
    if (audit.state !== "done") throw new Error(JSON.stringify(audit));
  })],
  ["Queued sessions: open, list, health", 100, inRedis((farm) => farm.call("POST", "/v1/sessions", { wait_s: 0 }), "/v1/sessions", "/v1/health")],
  ["Stored sweeps: start, cancel, list", 100, inRedis(async (farm) => {
    const { id } = await farm.call("POST", "/v1/sweeps", { urls: [origin], runs: 3 });
    await farm.call("DELETE", `/v1/sweeps/${id}`);
  }, "/v1/sweeps")],
];

/** The medians of three. @param {(farm: Server, n: number) => Promise<Cost>} job @param {number} n */
async function cost(job, n) {
  const costs = [];
  for (let round = 0; round < 3; round++) {
    const farm = await slowlane(["--slots", "1", "--warm", "0"]);
    costs.push(await job(farm, n).finally(farm.stop));
  }
  return { ms: quantile(costs.map((c) => c.ms), 0.5), mb: quantile(costs.map((c) => c.mb), 0.5) };
}

const rows = [["Job", "Usual size", "Time", "At ten times", "Ratio", "Peak memory", "At ten times", "Ratio", "At most 10"]];
for (const [name, n, job] of jobs.filter(([name]) => name.includes(process.argv[2] ?? ""))) {
  const [usual, large] = [await cost(job, n), await cost(job, 10 * n)];
  const [slower, larger] = [large.ms / usual.ms, large.mb / usual.mb];
  rows.push([name, String(n), `${usual.ms.toFixed(0)} ms`, `${large.ms.toFixed(0)} ms`, slower.toFixed(1), `${usual.mb.toFixed(0)} MB`, `${large.mb.toFixed(0)} MB`, larger.toFixed(1), verdict(Math.max(slower, larger) <= 10)]);
}
site.close();
table(rows);
