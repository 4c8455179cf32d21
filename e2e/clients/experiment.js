// An agent asks in one call what would make a page faster. Argument: the tool's arguments, as JSON.
import { connect } from "./mcp.js";

const client = await connect("stdio");
const result = await client.callTool({ name: "experiment", arguments: JSON.parse(process.argv[2]) }, undefined, { timeout: 1_500_000 });
await client.close();

console.log(/** @type {{text: string}[]} */ (result.content)[0].text);
