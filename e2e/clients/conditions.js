// conditions.js PAGE: over stdio, the conditions that an agent has set outlast its session, and hold in its audits.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { callJSON, connect } from "./mcp.js";

const [url] = process.argv.slice(2);
const client = await connect("stdio");
const say = async (name, args) => (await client.callTool({ name, arguments: args })).content.map((part) => part.text).join("\n");
const state = async (id) => {
  const reply = await fetch(`${process.env.SLOWLANE_URL}/v1/sessions/${id}`, { headers: { Authorization: `Bearer ${process.env.SLOWLANE_TOKEN}` } });
  return (await reply.json()).state;
};

const { id } = await callJSON(client, "session", { action: "open", idle_s: 5 });
await callJSON(client, "configure", { action: "emulate", custom_network: { latency: 300 }, cpu_rate: 1, device: "tablet" });
while ((await state(id)) !== "ended") await sleep(500);

const steps = [{ action: "navigate", value: url }, { action: "eval", value: "timedFetch().then((ms) => `slow ${ms > 280}, ${innerWidth} wide`)" }];
assert.match(await say("interact", { steps }), /session_ended.*page is gone/);
assert.match(await say("interact", { steps }), /slow true, 800 wide[^]*its page is gone/);

let audit = await say("runPerformanceAudit", { url });
assert.match(audit, /Conditions taken from session/);
for (audit = JSON.parse(audit.split("\n")[0]); audit.job_id; ) audit = await callJSON(client, "observe", { what: "job", job_id: audit.job_id });
assert.deepEqual([audit.device, audit.conditions.network.latency_ms, audit.conditions.cpu.rate], ["tablet", 300, 1]);
await client.close();
