// Runs some tasks side by side on the farm that the environment names, each in a session of its own, and prints what each cost.
//
//   run.js sites|widgets NETWORK [DEVICE]
import { connect } from "../mcp.js";
import { meter, slowlaneRound } from "./client.js";
import { serveSites } from "./sites.js";
import { siteTasks, widgetTasks } from "./tasks.js";

const [, , which, network, device] = process.argv;
const tasks = which === "sites" ? siteTasks : widgetTasks;
const client = await connect("http");
const costs = await Promise.all(Object.entries(tasks).map(async ([name, task]) => {
  const sites = await serveSites();
  const { id, emulation } = JSON.parse(await meter(client).call("session", { action: "open", network, device, wait_s: 120 }));
  const spent = meter(client), start = performance.now();
  await task(slowlaneRound(spent, id), sites);
  const ms = performance.now() - start;
  await meter(client).call("session", { action: "close", session_id: id });
  sites.close();
  return { name, network: emulation.network.profile, calls: spent.calls, ms };
}));
await client.close();
console.log(JSON.stringify(costs));
