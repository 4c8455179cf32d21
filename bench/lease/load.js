// What a farm costs under use: leases a second, a CDP round trip, and the memory of an idle lease.
import { once } from "node:events";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import { family, hostCPUMs, memoryMB, quantile, table, timed, verdict } from "../measure.js";

/** @typedef {{ name: string, build: string, server: import("../servers.js").Server }} Side */

/** @param {string} endpoint */
export async function connect(endpoint) {
  const browser = await puppeteer.connect({ browserWSEndpoint: endpoint });
  const [page] = await browser.pages();
  if ((await page.evaluate("6 * 7")) !== 42) throw new Error("the page cannot multiply");
  return browser;
}

/** Four clients connect, evaluate and close, again and again. @param {Side[]} sides the peer first @param {number} seconds of each round */
export async function compareThroughput(sides, seconds) {
  const rounds = sides.map(() => ({ rates: /** @type {number[]} */ ([]), cpu: /** @type {number[]} */ ([]) }));
  for (let round = 0; round < 3; round++) {
    for (const [i, { server }] of sides.entries()) {
      const [start, cpu] = [performance.now(), hostCPUMs()];
      let leases = 0;
      const client = async () => {
        for (; performance.now() - start < seconds * 1000; leases++) await (await connect(server.endpoint)).close();
      };
      await Promise.all([client(), client(), client(), client()]);
      const took = (performance.now() - start) / 1000;
      // Browsers that were warm when the round began were not started within it.
      rounds[i].rates.push((leases - server.warm) / took);
      await sleep(2500);
      rounds[i].cpu.push((hostCPUMs() - cpu) / leases);
    }
  }
  const rates = rounds.map((r) => quantile(r.rates, 0.5));
  table([
    ["Server", "Chrome", "Leases a second", "CPU for each", "Ratio", "Target: 1.5"],
    ...sides.map(({ name, build }, i) => [
      name, build, rates[i].toFixed(2), `${quantile(rounds[i].cpu, 0.5).toFixed(0)} ms`, (rates[i] / rates[0]).toFixed(2), i ? verdict(rates[i] >= 1.5 * rates[0]) : "",
    ]),
  ]);
}

/** Opens a socket, and returns a function that evaluates in its first tab. @param {string} endpoint */
async function evaluator(endpoint) {
  const socket = new WebSocket(endpoint);
  await once(socket, "open");
  let id = 0;
  /** @param {string} method @param {object} params @param {string} [sessionId] @returns {Promise<any>} */
  const call = (method, params, sessionId) =>
    new Promise((resolve, reject) => {
      socket.onmessage = ({ data }) => {
        const reply = JSON.parse(data);
        if (reply.id === id) (reply.error ? reject : resolve)(reply.error ?? reply.result);
      };
      socket.send(JSON.stringify({ id: ++id, method, params, sessionId }));
    });
  const { targetInfos } = await call("Target.getTargets", {});
  const { targetId } = targetInfos.find((/** @type {{ type: string }} */ t) => t.type === "page");
  const { sessionId } = await call("Target.attachToTarget", { targetId, flatten: true });
  return { evaluate: () => call("Runtime.evaluate", { expression: "6 * 7" }, sessionId), close: () => socket.close() };
}

/** @param {Side[]} sides those that run the headless shell are judged against a direct socket to one */
export async function compareRoundTrips(sides) {
  const build = "chromium-headless-shell";
  const executablePath = execFileSync("which", [build], { encoding: "utf8" }).trim();
  const direct = await puppeteer.launch({ executablePath, headless: "shell", args: ["--disable-quic", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])] });
  try {
    const endpoints = [direct.wsEndpoint(), ...sides.map((side) => side.server.endpoint)];
    const sockets = await Promise.all(endpoints.map(evaluator));
    await sleep(3000);
    const ms = sockets.map(() => /** @type {number[]} */ ([]));
    for (let round = -5; round < 30; round++) {
      for (const [i, { evaluate }] of sockets.entries()) {
        for (let call = 0; call < 100; call++) {
          const took = await timed(evaluate);
          if (round >= 0) ms[i].push(took);
        }
      }
    }
    sockets.forEach((socket) => socket.close());
    const base = quantile(ms[0], 0.5);
    table([
      ["Through", "Chrome", "Median", "p95", "Added", "Target: 0.5 ms"],
      ...[{ name: "Chrome's own socket", build }, ...sides].map((side, i) => {
        const added = quantile(ms[i], 0.5) - base;
        return [side.name, side.build, ...[quantile(ms[i], 0.5), quantile(ms[i], 0.95), added].map((v) => `${v.toFixed(2)} ms`), side.name.startsWith("Slowlane") ? verdict(added <= 0.5) : ""];
      }),
    ]);
  } finally {
    await direct.close();
  }
}

/** What four more idle leases add to the proportional memory of all of a server's processes. @param {Side[]} sides the peer first */
export async function compareIdleLeases(sides) {
  const each = [];
  for (const { server } of sides) {
    const atRest = async () => {
      await sleep(5000);
      return family(server.pid).reduce((sum, pid) => sum + memoryMB(pid, "Pss"), 0);
    };
    const browsers = [await connect(server.endpoint), await connect(server.endpoint)];
    const before = await atRest();
    for (let i = 0; i < 4; i++) browsers.push(await connect(server.endpoint));
    each.push(((await atRest()) - before) / 4);
    await Promise.all(browsers.map((browser) => browser.close()));
  }
  const base = each[0];
  table([
    ["Server", "Chrome", "Each idle lease", "Ratio", "Target: below 1"],
    ...each.map((mb, i) => [sides[i].name, sides[i].build, `${mb.toFixed(0)} MB`, (mb / base).toFixed(2), i ? verdict(mb < base) : ""]),
  ]);
}
