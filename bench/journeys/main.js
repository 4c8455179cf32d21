// Measures how often a profile names a planted fault, and how exactly steps are timed. Prints Markdown tables.
//
//   node bench/journeys/main.js [--only faults|timings] [--runs 3] [--no-peer]
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { measureFaults } from "./faults.js";
import { serve } from "./site.js";
import { measureTimings } from "./timings.js";

const { values: options } = parseArgs({
  allowNegative: true,
  options: { only: { type: "string" }, runs: { type: "string", default: "3" }, peer: { type: "boolean", default: true }, chrome: { type: "string", default: "/usr/bin/chromium" } },
});
const builds = fs.mkdtempSync(path.join(os.tmpdir(), "bench-"));
const site = await serve(builds);
try {
  if (options.only !== "timings") await measureFaults(site.url, builds, options.chrome, options.peer);
  if (options.only !== "faults") await measureTimings(site, Number(options.runs));
} finally {
  site.close();
  fs.rmSync(builds, { recursive: true });
}
