// Opens a trace with the engine of Chrome DevTools, and prints the functions in its flame chart. Argument: the file.
import { readFileSync } from "node:fs";
import { TraceProcessor } from "lighthouse/core/lib/trace-engine.js";

const processor = TraceProcessor.createWithAllHandlers();
await processor.parse(JSON.parse(readFileSync(process.argv[2], "utf8")).traceEvents, {});
const threads = [...processor.data.Renderer.processes.values()].filter(({ url }) => url).flatMap(({ threads }) => [...threads.values()]);
const calls = threads.flatMap(({ entries }) => entries).filter(({ name, dur }) => name === "ProfileCall" && dur > 100_000);
console.log(JSON.stringify([...new Set(calls.map(({ callFrame }) => callFrame.url))]));
