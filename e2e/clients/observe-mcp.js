// Observes the page at the given URL through MCP, and prints what came back.
import { callJSON, connect } from "./mcp.js";

const client = await connect("stdio");
try {
  /** @param {Record<string, unknown>} args */
  const observe = async (args) => /** @type {Record<string, string>[]} */ ((await client.callTool({ name: "observe", arguments: args })).content);
  const { tools } = await client.listTools();
  await callJSON(client, "session", { action: "open", url: process.argv[2] });
  const [{ text: snapshot }] = await observe({ what: "snapshot", max_chars: "1000" });
  console.log(JSON.stringify({
    toolBytes: JSON.stringify(tools.find((tool) => tool.name === "observe")).length,
    snapshot,
    next: (await observe({ what: "snapshot", cursor: snapshot.match(/cursor=([\d.]+)/)?.[1] }))[0].text,
    logs: (await observe({ what: "logs" }))[0].text,
    image: (await observe({ what: "screenshot" }))[0],
    state: await callJSON(client, "session", { action: "save_state" }),
    job: await callJSON(client, "observe", { what: "job", job_id: "job_unknown" }),
  }));
} finally {
  await client.close();
}
