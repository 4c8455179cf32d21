// Runs Lighthouse once in a tab that already has its conditions. The first line of stdin is the job.
// Lighthouse's files go to the job's directory, and what its JSON leaves out goes to stdout.
import { createWriteStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';

/**
 * @typedef {object} Job
 * @property {string} root Lighthouse's package directory
 * @property {string} endpoint
 * @property {string} target_id
 * @property {string} url
 * @property {'mobile' | 'desktop'} form_factor
 * @property {number} timeout_ms
 * @property {boolean} any_status
 * @property {{json: string, html: string, trace: string}} files
 */

// Lighthouse sends these even with its throttling off, to clear what is set. That would be the lease's.
const withheld = new Set([
  'Emulation.setCPUThrottlingRate',
  'Network.emulateNetworkConditions',
  'Network.emulateNetworkConditionsByRule',
  'Network.overrideNetworkState',
]);

/**
 * Chrome takes the emulated viewport for input, and excuses the shifts after it. Nobody touches the page.
 * @param {string} root Lighthouse's package directory
 */
async function countEveryShift(root) {
  const { default: gatherer } = await import(pathToFileURL(join(root, 'core', 'gather', 'gatherers', 'trace.js')).href);
  const collect = gatherer.endTraceAndCollectEvents;
  gatherer.endTraceAndCollectEvents = async (/** @type {unknown} */ session) => {
    const trace = await collect.call(gatherer, session);
    for (const { name, args } of trace.traceEvents) if (name === 'LayoutShift' && args.data) args.data.had_recent_input = false;
    return trace;
  };
}

/**
 * Finds the job's tab, and keeps the withheld commands from all sessions.
 * @param {import('puppeteer-core').Browser} browser
 * @param {string} id
 */
async function openTab(browser, id) {
  for (const target of browser.targets().filter((t) => t.type() === 'page')) {
    const session = await target.createCDPSession();
    const { targetInfo } = await session.send('Target.getTargetInfo');
    await session.detach();
    if (targetInfo.targetId !== id) continue;
    const sessions = Object.getPrototypeOf(session);
    const send = sessions.send;
    sessions.send = function (/** @type {string} */ method, /** @type {unknown[]} */ ...rest) {
      return withheld.has(method) ? Promise.resolve({}) : send.call(this, method, ...rest);
    };
    return target.asPage();
  }
  throw new Error('the tab to audit has closed');
}

/**
 * Ends the run if the page does not answer once its time is up. Lighthouse would wait on it for minutes.
 * @param {import('puppeteer-core').Page} page
 * @param {number} timeoutMs
 */
async function watchForHang(page, timeoutMs) {
  const session = await page.createCDPSession();
  await new Promise((resolve) => page.on('request', (request) => request.url().startsWith('http') && resolve(undefined)));
  for (await sleep(timeoutMs); ; await sleep(1000)) {
    let answered = false;
    const settle = () => (answered = true);
    session.send('Runtime.evaluate', { expression: '1' }).then(settle, settle);
    // Short sleeps, because Lighthouse's own computing can keep an answer unread for long.
    for (let waited = 0; !answered; waited += 250) {
      if (waited > 10_000) return finish({ hung: true });
      await sleep(250);
    }
  }
}

/** @param {any} record one of Lighthouse's network records; its times are on the trace's clock */
function describeRequest(record) {
  let last = record;
  while (last.redirectDestination) last = last.redirectDestination;
  return {
    url: record.url.slice(0, 4096),
    type: last.resourceType,
    mime_type: record.mimeType,
    frame: record.frameId,
    status: record.statusCode,
    protocol: record.protocol,
    start: record.rendererStartTime,
    response: record.responseHeadersEndTime,
    end: record.networkEndTime,
    finished: record.finished,
    bytes: record.transferSize,
    cached: record.fromDiskCache || record.fromMemoryCache,
    error: record.failed ? record.localizedFailDescription : '',
  };
}

/**
 * Says what was painted at the time of LCP.
 * @param {any[]} events
 * @param {number | undefined} time
 */
function largestPaint(events, time) {
  const paint = events.find((e) => e.name === 'largestContentfulPaint::Candidate' && e.ts === time)?.args.data;
  if (paint?.type !== 'image') return {};
  const image = events.findLast((e) => e.name === 'LargestImagePaint::Candidate' && e.args.data?.DOMNodeId === paint.nodeId);
  return { image: true, url: image?.args.data.imageUrl?.slice(0, 4096) };
}

/** @param {unknown[]} events */
function* traceJSON(events) {
  yield '{"traceEvents":[';
  for (let i = 0; i < events.length; i += 1000) {
    yield (i ? ',\n' : '') + JSON.stringify(events.slice(i, i + 1000)).slice(1, -1);
  }
  yield ']}\n';
}

/** @param {Job} job */
async function run(job) {
  const entry = join(job.root, 'core', 'index.js');
  const lighthouse = await import(pathToFileURL(entry).href);
  const puppeteer = createRequire(entry)('puppeteer-core');
  const browser = await puppeteer.connect({ browserWSEndpoint: job.endpoint, defaultViewport: null });
  const settings = {
    logLevel: 'silent',
    locale: 'en-US', // some findings are told apart by their text
    onlyCategories: ['performance'],
    skipAudits: ['bf-cache'], // it leaves the page and loads it again
    formFactor: job.form_factor,
    throttlingMethod: 'provided',
    screenEmulation: { disabled: true },
    emulatedUserAgent: false,
    disableFullPageScreenshot: true, // it resizes the screen
    disableStorageReset: true,
    ignoreStatusCode: job.any_status,
    maxWaitForLoad: job.timeout_ms,
    maxWaitForFcp: Math.min(job.timeout_ms, 30_000),
  };
  await countEveryShift(job.root);
  const page = await openTab(browser, job.target_id);
  watchForHang(page, job.timeout_ms).catch(() => {}); // if the tab is gone, Lighthouse says so
  const { lhr, artifacts } = await lighthouse.default(job.url, settings, undefined, page);
  await browser.disconnect();

  // A stack names files of this machine.
  for (const part of [lhr.runtimeError ?? {}, ...Object.values(lhr.audits)]) delete part.errorStack;
  const events = artifacts.Trace?.traceEvents ?? [];
  const log = artifacts.DevtoolsLog ?? artifacts.DevtoolsLogError ?? [];
  await writeFile(job.files.json, JSON.stringify(lhr));
  await writeFile(job.files.html, lighthouse.generateReport(lhr, 'html'));
  await pipeline(traceJSON(events), createWriteStream(job.files.trace));
  /** @type {any[]} */
  const records = await lighthouse.NetworkRecords.request(log, { computedCache: new Map() });
  return {
    requests: records.filter((r) => /^(http|ws)s?:/.test(r.url)).slice(0, 5000).map(describeRequest),
    lcp: largestPaint(events, lhr.audits.metrics?.details?.items[0].observedLargestContentfulPaintTs),
  };
}

/** @param {object} answer */
function finish(answer) {
  process.stdout.write(JSON.stringify(answer), () => process.exit(0));
}

// The parent holds stdin open, so its end means that nobody waits for the answer.
createInterface({ input: process.stdin })
  .once('close', () => process.exit(1))
  .once('line', (line) => run(JSON.parse(line)).then(finish, (error) => finish({ error: String(error?.message ?? error) })));
