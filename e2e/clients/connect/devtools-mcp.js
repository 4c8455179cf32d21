// chrome-devtools-mcp, with all that it would send to Google or npm turned off.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { assertThrottled, cdpURL, newDirectory, site } from "./checks.js";

const client = new Client({ name: "slowlane-tests", version: "1" });
await client.connect(
  new StdioClientTransport({
    command: fileURLToPath(new URL("../../../node_modules/.bin/chrome-devtools-mcp", import.meta.url)),
    args: ["--browser-url", cdpURL, "--no-usage-statistics", "--no-performance-crux", "--no-page-id-routing"],
    env: {
      HOME: newDirectory(),
      CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS: "1",
      CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1",
      CHROME_DEVTOOLS_MCP_NO_CONFIG_DISCOVERY: "1",
    },
  }),
);

/**
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  const { text } = /** @type {{ text: string }[]} */ (result.content)[0];
  assert.ok(!result.isError, text);
  return text;
}

try {
  await call("new_page", { url: `${site}/page.html`, timeout: 60_000 });
  assert.match(await call("take_snapshot", {}), /A page\./);
  assertThrottled((await call("evaluate_script", { function: "async () => `took ${await timedFetch()}`" })).match(/took ([\d.]+)/)?.[1]);
} finally {
  await client.close();
}
