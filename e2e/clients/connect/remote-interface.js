// chrome-remote-interface: the protocol, the list, page sockets, and opening and closing a tab.
import assert from "node:assert/strict";
import { once } from "node:events";
import CDP from "chrome-remote-interface";
import { assertThrottled, eventually, port, site } from "./checks.js";

/**
 * @param {CDP.Client} client
 * @param {string} expression
 */
const evaluate = async (client, expression) => (await client.Runtime.evaluate({ expression, awaitPromise: true })).result.value;

const first = await CDP({ port });
await first.Page.enable();
const loaded = first.Page.loadEventFired();
await first.Page.navigate({ url: `${site}/page.html` });
await loaded;
assertThrottled(await evaluate(first, "timedFetch()"));
await assert.rejects(first.Page.navigate({ url: "file:///" }), /cdp_denied/);
await assert.rejects(first.DOM.setFileInputFiles({ files: ["/no/such/file"], nodeId: 1 }), /cannot send.*no such file/);

const tab = await CDP.New({ port, url: `${site}/page.html?a=1&b=2` });
const second = await CDP({ port, target: tab });
await eventually(async () => assertThrottled(await evaluate(second, "firstFetchMs")));
assertThrottled(await evaluate(second, "performance.getEntriesByType('navigation')[0].responseEnd"));
assert.equal(await evaluate(second, "location.search"), "?a=1&b=2");
assert.equal(await evaluate(first, "location.search"), "");
await CDP.Activate({ port, id: tab.id });
const listed = (await CDP.List({ port })).find(({ id }) => id === tab.id);
assert.equal(listed?.title, "Lease");

const hungUp = once(/** @type {any} */ (second), "disconnect");
await CDP.Close({ port, id: tab.id });
await hungUp;
await eventually(async () => assert.ok((await CDP.List({ port })).every(({ id }) => id !== tab.id)));
await assert.rejects(CDP.Close({ port, id: tab.id }), /tab_not_found/);
await first.close();
