// Prints what the configure tool's verify says of a session.
import { callJSON, connect } from "./mcp.js";

const client = await connect("http");
console.log(JSON.stringify(await callJSON(client, "configure", { action: "verify", session_id: process.argv[2] })));
await client.close();
