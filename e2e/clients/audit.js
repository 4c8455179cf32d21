// Audits over MCP, and prints what the tool answered. Arguments: a page's URL, and the id of a finished audit.
import { callJSON, connect } from "./mcp.js";

const [url, finished] = process.argv.slice(2);
const name = "runPerformanceAudit";
const fast = { network: "No Throttle", cpu_rate: 1 };

/**
 * Polls a job until it has its result.
 * @param {Awaited<ReturnType<typeof connect>>} client
 * @param {any} reply
 */
async function result(client, reply) {
  while (reply.job_id) reply = await callJSON(client, "observe", { what: "job", job_id: reply.job_id });
  return reply;
}

const http = await connect("http");
const tool = (await http.listTools()).tools.find((t) => t.name === name);
/** @type {(string | undefined)[]} */
const progress = [];
const called = await http.callTool({ name, arguments: { url, ...fast } }, undefined, { onprogress: (p) => progress.push(p.message) });
const direct = await result(http, JSON.parse(/** @type {{ text: string }[]} */ (called.content)[0].text));
const job = await callJSON(http, name, { url, ...fast, wait_s: 0 });
const polled = await result(http, job);
const overREST = await result(http, { job_id: finished });
const nothing = await callJSON(http, name, {});
await http.close();

const stdio = await connect("stdio");
await callJSON(stdio, "session", { action: "open", url, device: "desktop" });
const current = await result(stdio, await callJSON(stdio, name, {}));
await stdio.close();

console.log(JSON.stringify({ toolBytes: JSON.stringify(tool).length, progress, direct, job, polled, overREST, nothing, current }));
