// configure.js PAGE: the official MCP client sets and resets conditions, and Puppeteer sees what the page sees.
import assert from "node:assert/strict";
import puppeteer from "puppeteer-core";
import { callJSON, connect } from "./mcp.js";

const slow3G = {
  status: "emulation_active",
  cpu: { rate: 4, description: "4x CPU slowdown", engine: "governor" },
  network: { profile: "Slow 3G", download_kbps: 400, upload_kbps: 400, latency_ms: 2000, engine: "cdp" },
};
const cleared = { status: "emulation_cleared", cpu: "normal", network: "normal" };
const emulate = { action: "emulate", cpu_rate: 4, network: "Slow 3G" };

// Over HTTP a session is never implied.
const http = await connect("http");
assert.match((await callJSON(http, "configure", emulate)).message, /session_id/);
const session = await callJSON(http, "session", { action: "open", url: process.argv[2], viewport: '{"width": 500, "height": 400}' });
const session_id = session.id;
const browser = await puppeteer.connect({ browserWSEndpoint: session.cdp_url });
const [page] = await browser.pages();
assert.equal(await page.evaluate("innerWidth"), 500);
assert.deepEqual(await callJSON(http, "configure", { action: "emulate", session_id, reset: true, cpu_rate: 99 }), cleared);
assert.deepEqual(await callJSON(http, "configure", { ...emulate, session_id }), slow3G);
assert.ok((await page.evaluate("timedFetch()")) >= 1900);
assert.deepEqual((await callJSON(http, "configure", { action: "health" })).sessions, [{ id: session_id, state: "ready", emulation: slow3G }]);
await callJSON(http, "configure", { action: "emulate", session_id, network: "Offline" });
assert.equal(await page.evaluate("navigator.onLine"), false);
assert.deepEqual(await callJSON(http, "configure", { action: "emulate", session_id, reset: true }), cleared);
assert.ok((await page.evaluate("timedFetch()")) > 0);
await browser.disconnect();
assert.match((await callJSON(http, "configure", { action: "emulate", session_id, cpu: 4 })).hint, /Did you mean "cpu_rate"/);
assert.match((await callJSON(http, "session", { action: "extend", session_id, cpu_rate: 2 })).message, /does not go with/);
assert.ok((await callJSON(http, "session", { action: "extend", session_id, ttl_s: 60 })).expires_at > session.expires_at);
assert.equal((await callJSON(http, "session", { action: "close", session_id })).end_reason, "released");
const open = async () => (await callJSON(http, "session", { action: "list" })).sessions.length;

// Over stdio the first call opens a session, unless it is refused, and the process releases it.
const stdio = await connect("stdio");
const refused = await callJSON(stdio, "configure", { action: "emulate", cpu_rate: 7 });
assert.deepEqual([refused.isError, refused.error, await open()], [true, "invalid_conditions", 0]);
assert.deepEqual(await callJSON(stdio, "configure", emulate), slow3G);
assert.deepEqual(await callJSON(stdio, "configure", { action: "emulate", reset: true }), cleared);
assert.equal(await open(), 1);
await stdio.close();
assert.equal(await open(), 0);

// Without SLOWLANE_URL it runs a farm of its own.
const alone = await connect("stdio", { SLOWLANE_URL: "", TMPDIR: process.argv[3] });
assert.deepEqual(await callJSON(alone, "configure", emulate), slow3G);
assert.ok((await callJSON(alone, "configure", { action: "emulate", cpu_tier: "low-tier-mobile" })).cpu.rate > 1);
assert.equal(await open(), 0);
await alone.close();
await http.close();
