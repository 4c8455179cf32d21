// guard.js CDP_URL PAGE_URL OTHER_URL FILE: Puppeteer and Playwright try what a lease may refuse.
// Prints each attempt's value or error.
import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [cdpURL, url, elsewhere, file] = process.argv.slice(2);
/** @type {Record<string, string>} */
const outcomes = {};
const chosen = "document.querySelector('#file').files[0].text()";

/**
 * @param {string} name
 * @param {() => Promise<unknown>} action
 */
async function attempt(name, action) {
  outcomes[name] = await action().then((value) => `ok ${value}`, (error) => `failed ${error.message}`);
}

{
  const browser = await puppeteer.connect({ browserWSEndpoint: cdpURL });
  const page = await (await browser.createBrowserContext()).newPage();
  page.setDefaultTimeout(0);
  await attempt("puppeteer file", () => page.goto(`file://${file}`));
  await attempt("puppeteer proxy", () => browser.createBrowserContext({ proxyServer: new URL(url).host }));
  await attempt("puppeteer load", () => page.goto(url).then(() => page.title()));
  await attempt("puppeteer upload", async () => {
    await (await page.$("input"))?.uploadFile(file);
    return page.evaluate(chosen);
  });
  await attempt("puppeteer no throttle", () => Promise.all([page.emulateCPUThrottling(null), page.emulateNetworkConditions(null), page.setOfflineMode(false)]));
  await attempt("puppeteer trace", () => page.tracing.start({ categories: ["loading"] }).then(() => page.tracing.stop()).then((trace) => Boolean(trace?.length)));
  await attempt("puppeteer throttle", () => page.emulateNetworkConditions({ download: 1e6, upload: 1e6, latency: 5 }));
  await attempt("puppeteer elsewhere", () => page.goto(elsewhere));
  await browser.disconnect();
}
{
  const browser = await chromium.connectOverCDP(cdpURL, { timeout: 0 });
  const context = await browser.newContext();
  const page = await context.newPage();
  page.setDefaultTimeout(0);
  await attempt("playwright file", () => page.goto(`file://${file}`));
  await attempt("playwright proxy", () => browser.newContext({ proxy: { server: url } }));
  await page.route("**/mocked", (route) => route.fulfill({ body: "mocked" }));
  await attempt("playwright load", () => page.goto(url).then(() => page.title()));
  await attempt("playwright route", () => page.evaluate("fetch('/mocked').then((r) => r.text())"));
  await attempt("playwright content", async () => {
    await page.setInputFiles("#file", { name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("sent") });
    return page.evaluate(chosen);
  });
  await attempt("playwright download", async () => {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#report")]);
    return readFile(await download.path(), "utf8");
  });
  await attempt("playwright elsewhere", () => page.goto(elsewhere));
  await attempt("playwright throttle", () => context.setOffline(true));
  await browser.close();
}
console.log(JSON.stringify(outcomes));
