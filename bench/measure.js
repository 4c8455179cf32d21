// What the Node benchmarks share: statistics, tables, and a look at processes.
import fs from "node:fs";

/** @param {number[]} values @param {number} q */
export const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.ceil(q * values.length) - 1];

/** @param {boolean} met */
export const verdict = (met) => (met ? "met" : "**missed**");

/** @param {(string | number)[][]} rows the first is the head */
export function table([head, ...rows]) {
  console.log([head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n") + "\n");
}

/** @param {() => Promise<unknown>} work */
export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** A file of /proc, or "" if its process has just ended. @param {string} path */
function proc(path) {
  try {
    return fs.readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

/** @param {number} pid @param {string} field of status or, for Pss, of smaps_rollup */
export const memoryMB = (pid, field) =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(proc(`${pid}/${field === "Pss" ? "smaps_rollup" : "status"}`))?.[1] ?? 0) / 1024;

/** A process and all that descend from it. @param {number} pid @returns {number[]} */
export function family(pid) {
  const tasks = fs.existsSync(`/proc/${pid}/task`) ? fs.readdirSync(`/proc/${pid}/task`) : [];
  return [pid, ...tasks.flatMap((task) => proc(`${pid}/task/${task}/children`).split(" ").filter(Boolean).map(Number)).flatMap(family)];
}

/** @param {number} pid a farm's process */
export const agentsOf = (pid) => family(pid).filter((p) => proc(`${p}/cmdline`).split("\0")[1] === "agent");

/** The CPU time that the whole machine has spent. */
export function hostCPUMs() {
  const [user, nice, system, , , irq, softirq] = proc("stat").split(/\s+/).slice(1).map(Number);
  return (user + nice + system + irq + softirq) * 10;
}
