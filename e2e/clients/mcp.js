// The official MCP client, set up for the farm that the environment names.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/**
 * @param {"http" | "stdio"} how
 * @param {Record<string, string>} [env] laid over this process's, for stdio
 * @param {string[]} [flags] for slowlane mcp
 */
export async function connect(how, env = {}, flags = []) {
  const client = new Client({ name: "slowlane-tests", version: "1" });
  const { SLOWLANE_URL, SLOWLANE_TOKEN, SLOWLANE_BIN = "slowlane" } = process.env;
  await client.connect(
    how === "http"
      ? new StreamableHTTPClientTransport(new URL(`${SLOWLANE_URL}/mcp`), { requestInit: { headers: { Authorization: `Bearer ${SLOWLANE_TOKEN}` } } })
      : new StdioClientTransport({ command: SLOWLANE_BIN, args: ["mcp", ...flags], env: /** @type {Record<string, string>} */ ({ ...process.env, ...env }) }),
  );
  return client;
}

/**
 * Calls a tool whose reply is JSON, and adds isError to it when that is set.
 * @param {Client} client
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
export async function callJSON(client, name, args) {
  const result = await client.callTool({ name, arguments: args });
  const reply = JSON.parse(/** @type {{ text: string }[]} */ (result.content)[0].text);
  return result.isError ? { ...reply, isError: true } : reply;
}
