// Prints what Lighthouse computes from a trace and a protocol log: node lighthouse-metrics.mjs TRACE LOG
import { readFileSync } from 'node:fs';
import { argv, stdout } from 'node:process';

const computed = async (file, name) => (await import(`lighthouse/core/computed/${file}.js`))[name];
const { defaultSettings } = await import('lighthouse/core/config/constants.js');
const { Util } = await import('lighthouse/shared/util.js');

const [trace, devtoolsLog] = argv.slice(2).map((file) => JSON.parse(readFileSync(file, 'utf8')));
// A trace can end within the task that answered the run's last question. Lighthouse would stretch it to the trace's end.
trace.traceEvents = trace.traceEvents.filter((event) => event.ph !== 'B');
const tasks = await (await computed('main-thread-tasks', 'MainThreadTasks')).request(trace, { computedCache: new Map() });
const mainThread = tasks.reduce((sum, task) => sum + task.selfTime, 0);
// A run ends when the page is quiet. Lighthouse wants to see the quiet seconds in the trace.
const end = trace.traceEvents.reduce((last, event) => Math.max(last, event.ts), 0);
trace.traceEvents.push({ name: 'Quiet', cat: '', ph: 'I', pid: 0, tid: 0, ts: end + 6e6, args: {} });
// Nobody touches the page, but Chrome takes the emulated viewport for input. Lighthouse makes up for that
// for 500 ms only, so on a busy host it would lose a shift.
for (const event of trace.traceEvents) {
  if (event.name === 'LayoutShift') event.args.data.had_recent_input = false;
}
const context = { computedCache: new Map() };
const data = {
  trace, devtoolsLog, gatherContext: { gatherMode: 'navigation' }, settings: { ...defaultSettings, throttlingMethod: 'devtools' },
  simulator: null, URL: {}, SourceMaps: [], HostDPR: 1,
};
const values = {};
const scores = {};
for (const [id, file, name, traceOnly] of [
  ['fcp', 'first-contentful-paint', 'FirstContentfulPaint'], ['lcp', 'largest-contentful-paint', 'LargestContentfulPaint'],
  ['si', 'speed-index', 'SpeedIndex'], ['tti', 'interactive', 'Interactive'], ['tbt', 'total-blocking-time', 'TotalBlockingTime'],
  ['cls', 'cumulative-layout-shift', 'CumulativeLayoutShift', true],
]) {
  const metric = await computed(`metrics/${file}`, name);
  const result = await metric.request(traceOnly ? trace : data, context);
  values[id] = result.timing ?? result.cumulativeLayoutShift;
  const options = (await import(`lighthouse/core/audits/metrics/${file}.js`)).default.defaultOptions;
  scores[id] = Util.computeLogNormalScore(options.mobile?.scoring ?? options, values[id]);
}
const phases = await (await computed('metrics/lcp-breakdown', 'LCPBreakdown')).request(data, context);
stdout.write(JSON.stringify({ values, scores, phases, mainThread }));
