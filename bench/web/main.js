// How the web page does in our own mobile audit, and how long a click takes to come back as a frame.
// Usage: main.js [--smoke]
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { quantile, table, verdict } from "../measure.js";
import { slowlane } from "../servers.js";
import { site } from "./site.js";

const [runs, clicks] = process.argv.includes("--smoke") ? [1, 4] : [5, 40];
/** Between clicks, so that each finds the screen at rest and none makes a double click. */
const restMs = 600;

/** A lease cannot reach its own farm, so a second one audits the first. */
async function audits() {
  const auditor = await slowlane(["--warm", "0"]);
  try {
    const session = await farm.call("POST", "/v1/sessions", { url: `${pages.url}/bare`, device: "mobile", idle_s: 0 });
    const token = new URL(farm.endpoint).searchParams.get("token");
    const origins = [{ origin: farm.url, localStorage: [{ name: "slowlane token for /", value: token }] }];
    const signedIn = (await auditor.call("POST", "/v1/states", { cookies: [], origins })).state_id;
    /** @type {(string | number)[][]} */
    const rows = [];
    for (const [name, url, state] of [["A bare page, as the baseline", `${pages.url}/bare`], ["Sign in", farm.url], ["Lab", farm.url, signedIn], ["Live view", session.view_url]]) {
      const { report, metadata } = await auditor.call("POST", "/v1/audits", { url, state_id: state, runs, wait_s: 280 });
      /** @param {string} id */
      const metric = (id) => report.metrics.find((/** @type {{id: string}} */ m) => m.id === id).value_ms;
      rows.push([
        name, report.score, ...["fcp", "lcp", "tbt"].map((id) => `${Math.round(metric(id))} ms`), metric("cls"), `${Math.round(report.page_stats.total_size_kb)} KB`,
        report.metrics.find((/** @type {{id: string}} */ m) => m.id === "lcp").element_content?.slice(0, 24) ?? "", metadata.fidelity.status, rows.length ? verdict(report.score >= 95) : "",
      ]);
    }
    await farm.call("DELETE", `/v1/sessions/${session.id}`);
    console.log(`The mobile audit (Slow 4G, 4x CPU, cold cache), the median of ${runs} runs:\n`);
    table([["Page", "Score", "FCP", "LCP", "TBT", "CLS", "Sent", "Largest paint", "Fidelity", "At least 95"], ...rows]);
  } finally {
    await auditor.stop();
  }
}

/** From the press of the button in the viewer's browser until the changed screen is on its canvas. @param {string} link */
async function throughLiveView(link) {
  const browser = await chromium.launch({ executablePath: execFileSync("sh", ["-c", "command -v chromium-headless-shell || command -v chromium"], { encoding: "utf8" }).trim() });
  try {
    const page = await browser.newPage();
    await page.goto(link);
    await page.locator(".tab.current").waitFor();
    await page.locator(".veil > *").waitFor({ state: "detached" });
    const screen = page.locator("canvas");
    const times = [];
    for (let i = 0; i < clicks; i++) {
      await sleep(restMs);
      const timing = await screen.evaluateHandle((/** @type {HTMLCanvasElement} */ canvas) => {
        const light = () => (canvas.getContext("2d")?.getImageData(10, 10, 1, 1).data[0] ?? 0) > 127;
        const before = light();
        const done = new Promise((resolve) => canvas.addEventListener("pointerdown", ({ timeStamp }) => {
          const look = () => (light() === before ? requestAnimationFrame(look) : resolve(performance.now() - timeStamp));
          requestAnimationFrame(look);
        }, { once: true }));
        return { done };
      });
      await screen.click();
      times.push(await timing.evaluate(({ done }) => done));
    }
    return times;
  } finally {
    await browser.close();
  }
}

/** The baseline: a script sends the same input to the same lease, and stops at the next frame's arrival. @param {string} endpoint @param {boolean} touch */
async function throughRawCDP(endpoint, touch) {
  const browser = await chromium.connectOverCDP(endpoint);
  const [page] = browser.contexts()[0].pages();
  const cdp = await page.context().newCDPSession(page);
  let shown = "";
  let changed = () => {};
  cdp.on("Page.screencastFrame", ({ data, sessionId }) => {
    cdp.send("Page.screencastFrameAck", { sessionId }).catch(() => {});
    if (data !== shown) changed();
    shown = data;
  });
  await cdp.send("Page.startScreencast", { format: "jpeg", quality: 75 });
  /** @type {number[]} */
  const times = [];
  const at = { x: 100, y: 100 };
  for (let i = 0; i < clicks; i++) {
    await sleep(restMs);
    const began = performance.now();
    await Promise.all([
      new Promise((resolve) => (changed = () => resolve(times.push(performance.now() - began)))).then(() => (changed = () => {})),
      ...(touch
        ? /** @type {const} */ (["touchStart", "touchEnd"]).map((type) => cdp.send("Input.dispatchTouchEvent", { type, touchPoints: [at] }))
        : /** @type {const} */ (["mousePressed", "mouseReleased"]).map((type) => cdp.send("Input.dispatchMouseEvent", { type, ...at, button: "left", clickCount: 1 }))),
    ]);
  }
  await browser.close();
  return times;
}

async function clickToFrame() {
  const rows = [];
  for (const device of ["desktop", "mobile"]) {
    const session = await farm.call("POST", "/v1/sessions", { url: `${pages.url}/flip`, device });
    const [live, raw] = [await throughLiveView(session.live_url), await throughRawCDP(session.cdp_url, device === "mobile")];
    await farm.call("DELETE", `/v1/sessions/${session.id}`);
    const [median, slow, baseline] = [quantile(live, 0.5), quantile(live, 0.95), quantile(raw, 0.5)];
    rows.push([device, ...[median, slow, baseline].map((ms) => `${Math.round(ms)} ms`), `${(median / baseline).toFixed(1)}x`, verdict(median < 150)]);
  }
  console.log(`From a click to its frame, unthrottled, over ${clicks} clicks. The baseline is raw CDP on the same lease, with no page to decode and draw:\n`);
  table([["Device", "Live view, median", "p95", "Raw CDP, median", "Ratio", "Under 150 ms"], ...rows]);
}

const pages = await site();
const farm = await slowlane(["--warm", "0"]);
try {
  await audits();
  await clickToFrame();
} finally {
  await farm.stop();
  pages.close();
}
