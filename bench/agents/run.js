// Runs the same ten tasks through Slowlane and its peers, and prints what each
// made the agent spend.
//
//   node bench/agents/run.js [--slowlane bin/slowlane] [--chrome PATH] [--runs 3]
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { meter } from "../../e2e/clients/tasks/client.js";
import { serveSites } from "../../e2e/clients/tasks/sites.js";
import { siteTasks, widgetTasks } from "../../e2e/clients/tasks/tasks.js";
import { quietEnvironment, servers } from "./servers.js";

/** @typedef {{read: number, written: number, calls: number, ms: number, failed: number}} Cost */
/** @typedef {{tasks: Cost[], toolsList: number}} Run */

const tasks = { ...siteTasks, ...widgetTasks };
const { values: options } = parseArgs({
  options: { slowlane: { type: "string", default: "bin/slowlane" }, chrome: { type: "string" }, runs: { type: "string", default: "3" } },
});
const chrome = options.chrome ?? process.env.SLOWLANE_CHROME ?? ["chromium-headless-shell", "chrome-headless-shell", "chromium", "google-chrome"]
  .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((dir) => join(dir, name))).find(existsSync);
if (!chrome) throw new Error("no Chrome was found: give --chrome");
if (!existsSync(options.slowlane)) throw new Error(`${options.slowlane} is missing: run make, or give --slowlane`);
if (!(Number(options.runs) >= 1)) throw new Error("--runs must be 1 or more");

/** Starts a server, and its browser before any clock. A task that fails is charged what it had spent.
 * @param {import("./servers.js").Server} server @returns {Promise<Run>} */
async function measure(server) {
  const home = await mkdtemp(join(tmpdir(), "agents-"));
  const client = new Client({ name: "slowlane-bench", version: "1" });
  await client.connect(new StdioClientTransport({
    command: server.command, args: server.args, cwd: home, stderr: "ignore", env: { PATH: process.env.PATH ?? "", HOME: home, ...quietEnvironment },
  }));
  try {
    const toolsList = Buffer.byteLength(JSON.stringify(await client.listTools()));
    await server.round(meter(client))([{ action: "navigate", value: "about:blank" }], ["nothing"]);
    const costs = [];
    for (const [name, task] of Object.entries(tasks)) {
      const sites = await serveSites(); // a new port, so a cold cache
      const spent = meter(client), start = performance.now();
      let failed = 0;
      try {
        await task(server.round(spent), sites);
      } catch (cause) {
        failed = 1;
        console.error(`${server.name} failed "${name}": ${String(cause).slice(0, 600)}`);
      } finally {
        sites.close();
      }
      costs.push({ read: spent.read, written: spent.written, calls: spent.calls, ms: performance.now() - start, failed });
    }
    return { tasks: costs, toolsList };
  } finally {
    await client.close();
    await rm(home, { recursive: true, force: true, maxRetries: 5 });
  }
}

const all = servers(resolve(options.slowlane), chrome);
/** @type {Run[][]} */
const runs = all.map(() => []);
for (let i = 0; i < Number(options.runs); i++) {
  for (const [s, server] of all.entries()) {
    console.error(`run ${i + 1}: ${server.name}`);
    runs[s].push(await measure(server));
  }
}

const names = Object.keys(tasks);
const median = (/** @type {number[]} */ list) => list.toSorted((a, b) => a - b)[list.length >> 1];
const cost = (/** @type {number} */ s, /** @type {number} */ t, /** @type {keyof Cost} */ key) => median(runs[s].map((run) => run.tasks[t][key]));
const total = (/** @type {number} */ s, /** @type {keyof Cost} */ key, some = names) => some.reduce((sum, name) => sum + cost(s, names.indexOf(name), key), 0);
const whole = (/** @type {number} */ n) => Math.round(n).toLocaleString("en-US");
const row = (/** @type {string[]} */ ...cells) => console.log(`| ${cells.join(" | ")} |`);
const head = (/** @type {string[]} */ ...cells) => [cells, cells.map(() => "---")].forEach((line) => row(...line));
const compared = all.slice(0, 3);

head("Summed", ...compared.map((s) => s.name), "To the better peer");
row("Finished", ...compared.map((_, s) => `${names.length - total(s, "failed")} of ${names.length}`), "");
for (const [group, some] of Object.entries({ "Sites": siteTasks, "Widgets": widgetTasks, "All ten": tasks })) {
  for (const [title, key] of /** @type {const} */ ([["bytes read", "read"], ["calls", "calls"], ["wall time, ms", "ms"], ["bytes written", "written"]])) {
    const [ours, ...peers] = compared.map((_, s) => total(s, key, Object.keys(some)));
    row(`${group}: ${title}`, ...[ours, ...peers].map(whole), `${(ours / Math.min(...peers)).toFixed(3)}x`);
  }
}
const [ours, ...peers] = compared.map((_, s) => runs[s][0].toolsList);
row("`tools/list`, bytes", ...[ours, ...peers].map(whole), `${(ours / Math.min(...peers)).toFixed(3)}x`);

console.log();
head("Bytes read / calls / ms", ...all.map((s) => s.name));
const keys = /** @type {const} */ (["read", "calls", "ms"]);
names.forEach((name, t) => row(name, ...all.map((_, s) => keys.map((key) => whole(cost(s, t, key))).join(" / ") + (cost(s, t, "failed") ? ", failed" : ""))));
row("All", ...all.map((_, s) => keys.map((key) => whole(total(s, key))).join(" / ")));

console.log(`
Medians of ${options.runs}, unthrottled, on one Chrome build, browser start left out. All take the same steps on refs and look for the same texts.
A task is a fixed series of rounds, each of which needs a look at the page, so one call for each round is the least possible.
chrome-devtools-mcp uses \`fill_form\` and \`includeSnapshot\`. playwright-mcp batches steps in \`browser_run_code_unsafe\` and reads through \`browser_find\`,
with snapshot files and code echo off and its wait after an action cut to 50 ms. In the last column, which the ratios leave out, the agent
also writes its own snapshot filter into each program (${whole(total(3, "written"))} bytes written).`);
