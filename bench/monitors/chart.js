// Usage: chart.js FARM MONITOR. Times a monitor's view in a fresh browser, from the navigation until its charts are painted.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { quantile, table } from "../measure.js";

const [farm, id] = process.argv.slice(2);
const loads = 9;
const browser = await chromium.launch({ executablePath: execFileSync("sh", ["-c", "command -v chromium-headless-shell || command -v chromium"], { encoding: "utf8" }).trim() });

/** @param {string} place @param {string} selector What shows that it has loaded. */
async function time(place, selector) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 850 } });
  await page.addInitScript(([token, wanted]) => {
    sessionStorage.setItem("slowlane token for /", token);
    Reflect.set(window, "painted", new Promise((resolve) => {
      const look = () => (document.querySelector(wanted) ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look));
      requestAnimationFrame(look);
    }));
  }, [process.env.SLOWLANE_TOKEN ?? "", selector]);
  await page.goto(`${farm}/#/${place}`);
  const ms = await page.evaluate(() => Reflect.get(window, "painted"));
  await page.context().close();
  return ms;
}

const rows = [["View, with an empty cache", `Median of ${loads} loads`, "Slowest"]];
for (const [name, place, selector] of [["The lab, as the baseline", "", ".empty"], ["A year of one monitor, as 20 charts", `monitors/${id}`, ".median"]]) {
  /** @type {number[]} */
  const times = [];
  for (let i = 0; i < loads; i++) times.push(await time(place, selector));
  rows.push([name, ...[0.5, 1].map((share) => `${Math.round(quantile(times, share))} ms`)]);
}
table(rows);
await browser.close();
