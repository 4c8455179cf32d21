// An agent with only the MCP tools signs in, changes route, clicks, and asks what to mend. Argument: the app's URL.
import { connect } from "./mcp.js";

const [url] = process.argv.slice(2);
const client = await connect("stdio");
/** @param {Record<string, unknown>} args */
const interact = async (args) => /** @type {{text: string}[]} */ ((await client.callTool({ name: "interact", arguments: args })).content)[0].text;
/** @param {string} reply @param {string} element */
const refOf = (reply, element) => reply.split("\n").find((line) => line.includes(element))?.match(/\be\d+\b/)?.[0];

const start = await interact({ steps: [{ action: "navigate", value: url }] });
const home = await interact({ steps: [{ action: "click", target: refOf(start, 'button "Enter"') }, { action: "wait", value: "Home" }], snapshot: "page" });
const orders = await interact({ steps: [{ action: "click", target: refOf(home, 'link "Orders"') }, { action: "wait", value: "Your orders" }] });
const profile = await interact({ steps: [{ action: "click", target: refOf(orders, 'button "Price"') }], profile: true });
const error = await interact({ steps: [{ action: "click", target: refOf(orders, 'button "Refund"') }] });
await client.close();

console.log(JSON.stringify({ profile, error }));
