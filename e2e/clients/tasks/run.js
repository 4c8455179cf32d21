// Runs the tasks side by side on the farm that the environment names, each in a
// session of its own on the given network, and prints what each cost.
import { connect } from "../mcp.js";
import { meter, slowlaneRound } from "./client.js";
import { serveSites } from "./sites.js";
import { tasks } from "./tasks.js";

const client = await connect("http");
const costs = await Promise.all(Object.entries(tasks).map(async ([name, task]) => {
  const sites = await serveSites();
  const { id, emulation } = JSON.parse(await meter(client).call("session", { action: "open", network: process.argv[2], wait_s: 120 }));
  const spent = meter(client), start = performance.now();
  await task(slowlaneRound(spent, id), sites);
  const ms = performance.now() - start;
  await meter(client).call("session", { action: "close", session_id: id });
  sites.close();
  return { name, network: emulation.network.profile, calls: spent.calls, ms };
}));
await client.close();
console.log(JSON.stringify(costs));
