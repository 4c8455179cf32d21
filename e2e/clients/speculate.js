// An agent forks, looks at a branch, goes on in it and commits, through the official client.
import assert from "node:assert/strict";
import { connect } from "./mcp.js";

const site = process.argv[2];
const client = await connect("stdio");
const call = async (name, args) => {
  const { content, isError } = await client.callTool({ name, arguments: args });
  return (isError ? "error " : "") + content.map((part) => part.text).join("\n");
};
const speculate = (args) => call("speculate", args);

const page = await call("interact", { steps: [{ action: "navigate", value: `${site}/forks/shop.html` }] });
const branches = ["Tea", "Coffee"].map((label) => ({ label, steps: [{ action: "click", target: RegExp(`link "${label}" \\[ref=(e\\d+)`).exec(page)[1] }] }));
assert.match(await speculate({ action: "commit" }), /^error .*fork_not_found/);
assert.match(await speculate({ action: "commit", branches }), /^error .*branches does not apply to commit/);

assert.match(await speculate({ action: "fork", branches }), /b1 "Tea" done[^]*All about tea[^]*b2 "Coffee" done[^]*All about coffee/);
assert.match(await speculate({ action: "discard" }), /discarded/);
assert.match(await speculate({ action: "commit" }), /^error .*fork_discarded/);

// Some clients send objects as strings of JSON.
assert.match(await speculate({ action: "fork", branches: JSON.stringify(branches), goal: '{"text": "about coffee"}' }), /winner b4/);
const buy = /button "Buy" \[ref=(e\d+)/.exec(await speculate({ action: "observe", branch_id: "b4" }))[1];
assert.match(await speculate({ action: "steps", branch_id: "b4", steps: [{ action: "click", target: buy }] }), /held back: POST \S+buy-coffee/);
assert.match(await speculate({ action: "commit" }), /^b4 committed in tab 2, with 1 writes; the goal holds/);
assert.match(await speculate({ action: "commit", branch_id: "b4" }), /nothing ran now/);

const size = JSON.stringify((await client.listTools()).tools.find(({ name }) => name === "speculate")).length;
assert(size <= 2300, `the tool takes ${size} bytes`);
await client.close();
