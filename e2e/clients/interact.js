// Two agents drive a page each through the official client, at the same time.
import assert from "node:assert/strict";
import { connect } from "./mcp.js";

const site = process.argv[2];
const [one, two, remote] = await Promise.all([connect("stdio"), connect("stdio"), connect("http")]);
const interact = async (client, args) => {
  const { content, isError } = await client.callTool({ name: "interact", arguments: args });
  return { isError, texts: content.map((part) => part.text) };
};

const [counter, other] = await Promise.all([
  interact(one, { steps: [{ action: "navigate", value: `${site}/dynamic.html` }] }),
  // Some clients send a list as a string of JSON.
  interact(two, { steps: JSON.stringify([{ action: "navigate", value: `${site}/other.html` }]) }),
]);
assert.match(other.texts[0], /^tab 1 "Other" .*\n- heading "Other page" \[ref=e1\]/);

// A call that is cancelled leaves its neighbour alone, which hears its first progress after 5 s.
const wait = { name: "interact", arguments: { steps: [{ action: "wait", value: "6000" }] } };
let heard = 0;
const waiting = two.callTool(wait, undefined, { onprogress: () => heard++ });
await assert.rejects(two.callTool(wait, undefined, { signal: AbortSignal.timeout(500) }));

const click = { action: "click", target: /button "Add" \[ref=(e\d+)\]/.exec(counter.texts[0])[1] };
for (let retry = 0; retry < 2; retry++) {
  assert.deepEqual((await interact(one, { steps: [click], request_key: "k" })).texts, ['changed:\n- text "Count 1"']);
}
const failed = await interact(one, { steps: [click, { action: "click", target: "e999" }] });
assert(failed.isError);
assert.equal(JSON.parse(failed.texts[0]).error, "stale_ref");
assert.equal(failed.texts[1], 'changed:\n- text "Count 2"');
assert.match((await interact(remote, { steps: [click] })).texts[0], /session_id is missing/);

// stdio takes files as large as HTTP does.
const size = 17 << 20;
const uploaded = await interact(one, {
  steps: [
    { action: "eval", value: `document.body.innerHTML = '<input type="file">'` },
    { action: "upload", target: "input", files: [{ name: "large.txt", text: "x".repeat(size) }] },
    { action: "eval", value: "document.querySelector('input').files[0].size" },
  ],
});
assert.match(uploaded.texts[0], new RegExp(`step 3: ${size}`));
assert(!(await waiting).isError && heard > 0, `the call beside a cancelled one heard of progress ${heard} times`);

const tool = (await remote.listTools()).tools.find(({ name }) => name === "interact");
assert(JSON.stringify(tool).length <= 2300, `the tool takes ${JSON.stringify(tool).length} bytes`);
await Promise.all([one, two, remote].map((client) => client.close()));
