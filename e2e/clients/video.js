// Films the page at the given URL through the stdio server, on the farm and on a private one, and prints the links to the videos.
// The second argument is a directory for the private farm's files.
import { callJSON, connect } from "./mcp.js";

/** @param {Record<string, string>} env */
async function film(env) {
  const client = await connect("stdio", env);
  try {
    await callJSON(client, "session", { action: "open", url: process.argv[2], video: true });
    await client.callTool({ name: "interact", arguments: { steps: [{ action: "wait", value: "500" }] } });
    const { content } = await client.callTool({ name: "session", arguments: { action: "close" } });
    if (env.XDG_DATA_HOME) { // One more, which is left open.
      await callJSON(client, "session", { action: "open", url: process.argv[2], video: true });
      await client.callTool({ name: "interact", arguments: { steps: [{ action: "wait", value: "500" }] } });
    }
    return /** @type {{type: string}[]} */ (content).find(({ type }) => type === "resource_link");
  } finally {
    await client.close();
  }
}

const home = process.argv[3];
console.log(JSON.stringify({ remote: await film({}), private: await film({ SLOWLANE_URL: "", SLOWLANE_TOKEN: "", XDG_DATA_HOME: home }) }));
