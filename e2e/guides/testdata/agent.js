// Starts the MCP server whose command is in one file, and prints its replies to the calls in another, which has a
// `tool({...})` on each line.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [registered, calls] = process.argv.slice(2);
const [command, ...args] = readFileSync(registered, "utf8").trim().split("\n");
const client = new Client({ name: "guides", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
for (const line of readFileSync(calls, "utf8").trim().split("\n")) {
  const [, name, fields] = line.match(/^(\w+)\((.*)\)$/);
  const reply = await client.callTool({ name, arguments: new Function(`return ${fields}`)() }, undefined, { timeout: 120_000 });
  console.log(reply.content[0].text);
  if (reply.isError) process.exitCode = 1;
}
await client.close();
