// Sweeps over MCP, and prints what the tool answered. Arguments: a page's URL, and the id of a sweep of it.
import { callJSON, connect } from "./mcp.js";

const [url, base] = process.argv.slice(2);
const client = await connect("stdio");
const tool = (await client.listTools()).tools.find((t) => t.name === "sweep");
/** @type {(string | undefined)[]} */
const progress = [];
/** @param {Record<string, unknown>} args */
async function call(args) {
  const result = await client.callTool({ name: "sweep", arguments: args }, undefined, { onprogress: (p) => progress.push(p.message) });
  return /** @type {{ text: string }[]} */ (result.content)[0].text;
}

const plan = { urls: [url], networks: ["No Throttle"], runs: 1, retries: 0, budgets: '{"lcp": 1}' };
let sweep = JSON.parse(await call({ action: "start", ...plan }));
while (sweep.hint) sweep = JSON.parse(await call({ action: "status", sweep_id: sweep.id }));
const compared = await call({ action: "compare", sweep_id: sweep.id, base_id: base });
const long = await callJSON(client, "sweep", { action: "start", ...plan, runs: 1000, wait_s: 0 });
const cancelled = await callJSON(client, "sweep", { action: "cancel", sweep_id: long.id });
await client.close();

console.log(JSON.stringify({ toolBytes: JSON.stringify(tool).length, progress, sweep, compared, cancelled }));
