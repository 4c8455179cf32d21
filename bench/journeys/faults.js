// Asks Slowlane and chrome-devtools-mcp, over MCP, what makes each planted fault slow.
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { quietEnvironment } from "../agents/servers.js";
import { table, verdict } from "../measure.js";
import { apps, bundlers, faultsOf, sources } from "./build.js";

/** @typedef {(name: string, args: Record<string, unknown>) => Promise<string>} Call */

/** @param {string} command @param {string[]} args */
async function connect(command, args) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: quietEnvironment, stderr: "ignore" }));
  /** @type {Call} */
  const call = async (name, given) => {
    const result = await client.callTool({ name, arguments: given }, undefined, { timeout: 300_000 });
    const text = /** @type {{text?: string}[]} */ (result.content).map((part) => part.text ?? "").join("\n");
    if (result.isError) throw new Error(`${name}: ${text}`);
    return text;
  };
  return { call, close: () => client.close() };
}

/** Returns the one reply that is to name the fault. @param {Call} call @param {string} url @param {boolean} inLoad */
async function askSlowlane(call, url, inLoad) {
  const load = { action: "navigate", value: url };
  if (!inLoad) await call("interact", { steps: [load] });
  return call("interact", { steps: [inLoad ? load : { action: "click", target: 'button "Run"' }], profile: true });
}

/** Returns its trace's summary, and every insight that this offers. @param {Call} call @param {string} url @param {boolean} inLoad */
async function askDevTools(call, url, inLoad) {
  await call("navigate_page", { url });
  const uid = (await call("take_snapshot", {})).match(/uid=(\S+) button "Run"/)?.[1];
  const replies = [await call("performance_start_trace", { reload: inLoad, autoStop: false })];
  if (!inLoad) replies.push(await call("click", { uid }));
  await sleep(1200);
  const summary = await call("performance_stop_trace", {});
  replies.push(summary);
  const insightSetId = summary.match(/insight set id: (\S+)/)?.[1];
  for (const [, insightName] of summary.matchAll(/insight name: (\w+)/g)) replies.push(await call("performance_analyze_insight", { insightSetId, insightName }));
  return replies;
}

/** @param {string} site @param {string} builds @param {string} chrome @param {boolean} withPeer */
export async function measureFaults(site, builds, chrome, withPeer) {
  for (const [app, entry] of Object.entries(apps)) {
    for (const [name, build] of Object.entries(bundlers)) await build(path.join(sources, app, entry), path.join(builds, `${app}-${name}`));
  }
  const ours = await connect("bin/slowlane", ["mcp", "--chrome", chrome]);
  const peer = withPeer && await connect("bench/node_modules/.bin/chrome-devtools-mcp", [
    "--headless", "--isolated", "--executable-path", chrome, "--no-usage-statistics", "--no-performance-crux", "--no-page-id-routing", "--chrome-arg=--no-sandbox",
  ]);
  const results = [];
  try {
    for (const [a, app] of Object.keys(apps).entries()) {
      for (const [f, fault] of faultsOf(app).entries()) {
        const bundler = Object.keys(bundlers)[(a + f) % 3];
        const url = `${site}/${app}-${bundler}/?fault=${fault.kind}`;
        const reply = await askSlowlane(ours.call, url, fault.kind === "load");
        const [, name, file = "", line] = reply.match(/costliest first:\n +\d+ ms (.+?) \((.+?):(\d+)/) ?? [];
        const right = name === fault.name && file.endsWith(fault.file);
        const theirs = peer ? await askDevTools(peer.call, url, fault.kind === "load") : [];
        const said = theirs.join("\n");
        results.push({
          ...fault, app, bundler, right, rightLine: right && Number(line) === fault.line, bytes: Buffer.byteLength(reply),
          // Anywhere in any of its replies will do.
          peerRight: new RegExp(`\\b${fault.name}\\b`).test(said) && said.includes(path.basename(fault.file)), peerCalls: theirs.length, peerBytes: Buffer.byteLength(said),
          answer: `${name} (${file}:${line})`,
        });
        console.error(app, bundler, fault.kind, right ? "right" : `WRONG\n${reply}`);
      }
    }
  } finally {
    await ours.close();
    if (peer) await peer.close();
  }
  print(results);
}

/** @param {{kind: string, app: string, bundler: string, name: string, answer: string, right: boolean, rightLine: boolean, bytes: number, peerRight: boolean, peerCalls: number, peerBytes: number}[]} results */
function print(results) {
  /** @type {(name: string, some: typeof results) => (string | number)[]} */
  const row = (name, some) => [
    name, some.length, some.filter((r) => r.right).length, some.filter((r) => r.rightLine).length, Math.max(...some.map((r) => r.bytes)),
    some.filter((r) => r.peerRight).length, Math.max(...some.map((r) => r.peerCalls)), Math.max(...some.map((r) => r.peerBytes)),
  ];
  table([
    ["Fault", "Planted", "Slowlane: first answer right", "With its line", "Most bytes", "chrome-devtools-mcp: named anywhere", "Most calls", "Most bytes"],
    ...[...Map.groupBy(results, (r) => r.kind)].map(([kind, some]) => row(kind, some)), row("**All**", results),
  ]);
  console.log(`27 of 30 right in one call of at most 2 KB: ${verdict(results.filter((r) => r.right && r.bytes <= 2048).length >= 27)}.`);
  for (const r of results.filter(({ right }) => !right)) console.log(`For ${r.name} (${r.kind}, ${r.app}, ${r.bundler}) it named ${r.answer}.`);
  console.log();
}
