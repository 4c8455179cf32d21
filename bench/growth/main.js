// How time and memory grow when a job is ten times its usual size. Each measurement has a farm of its own.
import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { promisify } from "node:util";
import { agentsOf, family, memoryMB, quantile, table, timed, verdict } from "../measure.js";
import { binary, slowlane } from "../servers.js";

/** @typedef {import("../servers.js").Server} Server */
/** @typedef {{ ms: number, mb: number }} Cost */

const run = promisify(execFile);

/** @type {Record<string, (n: number) => string>} */
const pages = {
  elements: (n) => Array.from({ length: n / 2 }, (_, i) => `<p>Row ${i} <a href="/row/${i}">Open ${i}</a></p>`).join(""),
  requests: (n) => `<script>done = (async () => { for (let i = 0; i < ${n}; i += 20) await Promise.all(Array.from({ length: 20 }, (_, j) => fetch("/tiny/" + (i + j)).then((r) => r.text()))) })()</script>`,
  logs: (n) => `<script>for (let i = 0; i < ${n}; i++) console.log("line", i, "of a log that goes on")</script>`,
  marks: (n) => `<h1>Busy</h1><script>for (let i = 0; i < ${n}; i++) { performance.mark("m" + i); console.timeStamp("t" + i); document.body.style.margin = (i % 9) + "px"; document.body.offsetTop }</script>`,
  images: (n) => `<h1>Pictures</h1>${Array.from({ length: n }, (_, i) => `<img src="/picture/${i}" width=9 height=9>`).join("")}`,
  button: () => `<h1>Count</h1><button onclick="document.querySelector('h1').append(' up')">Add</button>`,
  mapped: (n) => `<h1>Mapped</h1><script src="/script/${n}"></script>`,
};
/** A script of n functions, one on each line of its source, of which the last blocks. @param {number} n */
const script = (n) => `${Array.from({ length: n }, (_, i) => `function f${String(i).padStart(7, "0")}(){for(let e=Date.now()+300;Date.now()<e;);}`).join("")}f${String(n - 1).padStart(7, "0")}()\n//# sourceMappingURL=/map/${n}`;
/** Its map: each segment is 61 columns and one source line on. @param {number} n */
const map = (n) => JSON.stringify({ version: 3, sources: ["src/all.js"], names: [], mappings: `AAAA${",6DACA".repeat(n - 1)}` });
/** @type {Record<string, [string, (n: number) => string]>} */
const files = {
  picture: ["image/svg+xml", () => `<svg xmlns="http://www.w3.org/2000/svg"/>`],
  script: ["text/javascript", script],
  map: ["application/json", map],
};
const site = http.createServer((request, response) => {
  const [, kind, n] = (request.url ?? "").split("/");
  if (Object.hasOwn(files, kind)) return void response.setHeader("Content-Type", files[kind][0]).end(files[kind][1](Number(n)));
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
  const ms = await timed(async () => {
    for (let i = 0; i < n; i++) await make(farm);
    for (const route of reads) await farm.call("GET", route);
  });
  return { ms, mb: farmMB(farm) };
};

const unthrottled = { network: "No Throttle", cpu_rate: 1 };

/** Starts a job and waits until it is done. @param {Server} farm @param {string} route @param {object} body */
async function finish(farm, route, body) {
  let job = await farm.call("POST", route, body);
  while (job.state === "queued" || job.state === "running") job = await farm.call("GET", `${route}/${job.id}?wait_s=60`);
  if (job.failure || job.failed_runs) throw new Error(JSON.stringify(job));
  return job;
}

/** The peak memory of the farm and its Redis. @param {Server} farm */
function farmMB(farm) {
  const browsers = agentsOf(farm.pid).flatMap(family);
  return family(farm.pid).filter((pid) => !browsers.includes(pid)).reduce((sum, pid) => sum + memoryMB(pid, "VmHWM"), 0);
}

/** Times work on browsers of its own, after what prepare does. @param {(farm: Server, n: number) => Promise<unknown>} work @param {typeof work} [prepare] */
const inFarm = (work, prepare) => async (/** @type {Server} */ farm, /** @type {number} */ n) => {
  await prepare?.(farm, n);
  return { ms: await timed(() => work(farm, n)), mb: farmMB(farm) };
};

/** @template T @param {number} n @param {(i: number) => T} make */
const times = (n, make) => Array.from({ length: n }, (_, i) => make(i));

/** Name, usual size, job, and how often it is measured if not three times. @type {[string, number, (farm: Server, n: number) => Promise<Cost>, number?][]} */
const jobs = [
  ["Page elements: load, snapshot, search", 3000, visit("elements", "snapshot", "snapshot?query=Open+7")],
  ["Requests: load, waterfall, HAR", 200, visit("requests", "network_waterfall", "har")],
  ["Log lines: load, read, search", 1000, visit("logs", "logs", "logs?query=line+7")],
  ["Forced layouts in a trace: audit", 2000, inLease(async (farm, session_id, n) => {
    const audit = await farm.call("POST", "/v1/audits", { session_id, url: `${origin}/marks/${n}`, wait_s: 300, timeout_s: 180 });
    if (audit.state !== "done") throw new Error(JSON.stringify(audit));
  })],
  ["Rules, on 200 images: audit", 20, inLease((farm, session_id, n) =>
    finish(farm, "/v1/audits", { session_id, url: `${origin}/images/200`, rules: times(n, (i) => ({ match: `/picture/${i}`, set_headers: { "X-Rule": "on" } })) }))],
  ["Steps of a journey: audit", 3, inLease((farm, session_id, n) =>
    finish(farm, "/v1/audits", { session_id, url: `${origin}/button/1`, steps: times(n, () => ({ action: "click", target: "button" })) }))],
  ["Functions in a source map: audit", 5000, inLease(async (farm, session_id, n) => {
    const [slowest] = (await finish(farm, "/v1/audits", { session_id, url: `${origin}/mapped/${n}` })).report.diagnostics.functions;
    if (slowest.line !== n) throw new Error(JSON.stringify(slowest));
  })],
  ["Requests through a tunnel: audit", 100, inFarm((farm, n) =>
    run(binary, ["audit", `${origin}/images/${n}`, "--tunnel", new URL(origin).port, "--network", "No Throttle", "--cpu-rate", "1", "--json"], { env: { ...process.env, ...farm.env }, maxBuffer: 1 << 26 }))],
  ["Recorded requests: record, replay", 100, inFarm(async (farm, n) => {
    const page = { url: `${origin}/images/${n}`, ...unthrottled };
    await finish(farm, "/v1/audits", { ...page, recording_id: (await finish(farm, "/v1/recordings", { ...page, wait_s: 300 })).id });
  })],
  ["Pages of a comparison: 3 pairs each", 2, inFarm((farm, n) =>
    finish(farm, "/v1/sweeps", { urls: times(n, (i) => `/button/${i}`), runs: 3, ...unthrottled, variants: ["base", "head"].map((name) => ({ name, base_url: origin })) })), 1],
  ["Changes of an experiment: 10 pairs each", 1, inFarm((farm, n) => {
    const changes = times(n, (i) => ({ id: `change-${i}`, rules: [{ match: "/button/1", replace: [{ find: "Count", with: `Count ${i}` }] }] }));
    return finish(farm, "/v1/experiments", { url: `${origin}/button/1`, changes, only: changes.map((c) => c.id), runs: 10, ...unthrottled });
  }), 1],
  ["Stored audits: list 20 times", 5, inFarm(async (farm) => {
    for (let i = 0; i < 20; i++) await farm.call("GET", "/v1/audits");
  }, async (farm, n) => {
    for (let i = 0; i < n; i++) await finish(farm, "/v1/audits", { url: `${origin}/images/100`, ...unthrottled });
  }), 1],
  ["Monitors: create, list", 20, inRedis((farm) => farm.call("POST", "/v1/monitors", { plan: { urls: [origin] }, schedule: "@monthly" }), "/v1/monitors")],
  ["Queued sessions: open, list, health", 100, inRedis((farm) => farm.call("POST", "/v1/sessions", { wait_s: 0 }), "/v1/sessions", "/v1/health")],
  ["Stored sweeps: start, cancel, list", 100, inRedis(async (farm) => {
    const { id } = await farm.call("POST", "/v1/sweeps", { urls: [origin], runs: 3 });
    await farm.call("DELETE", `/v1/sweeps/${id}`);
  }, "/v1/sweeps")],
];

/** The medians of some rounds. @param {(farm: Server, n: number) => Promise<Cost>} job @param {number} n @param {number} rounds */
async function cost(job, n, rounds) {
  const costs = [];
  for (let round = 0; round < rounds; round++) {
    const farm = await slowlane(["--slots", "1", "--warm", "0"]);
    costs.push(await job(farm, n).finally(farm.stop));
  }
  return { ms: quantile(costs.map((c) => c.ms), 0.5), mb: quantile(costs.map((c) => c.mb), 0.5) };
}

const rows = [["Job", "Usual size", "Time", "At ten times", "Ratio", "Peak memory", "At ten times", "Ratio", "At most 10"]];
for (const [name, n, job, rounds = 3] of jobs.filter(([name]) => name.includes(process.argv[2] ?? ""))) {
  const [usual, large] = [await cost(job, n, rounds), await cost(job, 10 * n, rounds)];
  const [slower, larger] = [large.ms / usual.ms, large.mb / usual.mb];
  console.error(`${name}: ${usual.ms.toFixed(0)} and ${large.ms.toFixed(0)} ms`);
  rows.push([name, String(n), `${usual.ms.toFixed(0)} ms`, `${large.ms.toFixed(0)} ms`, slower.toFixed(1), `${usual.mb.toFixed(0)} MB`, `${large.mb.toFixed(0)} MB`, larger.toFixed(1), verdict(Math.max(slower, larger) <= 10)]);
}
site.close();
table(rows);
