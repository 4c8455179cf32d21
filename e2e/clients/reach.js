// Reaches the caller's own server over MCP, and prints what the tools answered. Argument: that server's URL.
import { callJSON, connect } from "./mcp.js";

const [url] = process.argv.slice(2);
const client = await connect("stdio", {}, ["--tunnel", new URL(url).port]);
const fast = { network: "No Throttle", cpu_rate: 1 };
/** @param {Record<string, unknown>[]} steps */
const interact = async (...steps) => JSON.stringify((await client.callTool({ name: "interact", arguments: { steps } })).content);

const page = await interact({ action: "navigate", value: url }, { action: "wait", value: "Answers: ok ok ok ok ok ok" });
await callJSON(client, "configure", { action: "rules", rules: [{ match: "/next.html", replace: [{ find: "The next", with: "An edited" }] }] });
const edited = await interact({ action: "navigate", value: `${url}/next.html` });
const { rules } = await callJSON(client, "configure", { action: "rules" });
const audit = await callJSON(client, "runPerformanceAudit", { url: `${url}/next.html`, ...fast });
let sweep = await callJSON(client, "sweep", { action: "start", sitemap: `${url}/sitemap.xml`, runs: 1, retries: 0, ...fast });
while (sweep.hint && !sweep.isError) sweep = await callJSON(client, "sweep", { action: "status", sweep_id: sweep.id });
await client.close();

console.log(JSON.stringify({ page, edited, rules, audit, sweep }));
