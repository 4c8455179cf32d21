// side-effects.js CDP_URL PAGE: after each command that resets more than it names, the lease's conditions still hold.
// The lease is a phone in Tokyo that speaks German, with a light scheme and 200 ms of latency.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [endpoint, url] = process.argv.slice(2);
const probe = `(async () => [
  screenFacts(), navigator.platform, navigator.language, navigator.onLine, await timedFetch() >= 180,
  await new Promise((done) => navigator.geolocation.getCurrentPosition((p) => done(p.coords.latitude), (e) => done(e.message), { timeout: 5000 })),
  /Android.* de-DE/.test(await (await fetch("/agent")).text()),
].join())()`;
const whole = "412,1.75,true,true,Asia/Tokyo,false,false,Linux armv81,de-DE,true,true,35,true";
const reaches = `fetch("/page.html?" + Math.random()).then(() => true, () => false)`;

const browser = await puppeteer.connect({ browserWSEndpoint: endpoint, defaultViewport: null });
const [page] = await browser.pages();
await page.goto(url);
const raw = await page.createCDPSession();
const { windowId } = await raw.send("Browser.getWindowForTarget");
const online = { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput: -1 };
const undone = [];
for (const [method, params] of [
  ["Network.enable"], ["Network.emulateNetworkConditions", online], ["Network.overrideNetworkState", online],
  ["Network.emulateNetworkConditionsByRule", { offline: false, matchedNetworkConditions: [] }],
  ["Network.setExtraHTTPHeaders", { headers: { "User-Agent": "curl", "Accept-Language": "fr" } }], ["Network.disable"],
  ["Browser.grantPermissions", { permissions: ["notifications"] }], ["Browser.resetPermissions"],
  ["Browser.setPermission", { permission: { name: "geolocation" }, setting: "denied" }],
  ["Browser.setWindowBounds", { windowId, bounds: { width: 900, height: 900 } }], ["Browser.setContentsSize", { windowId, width: 800 }],
  ["Emulation.setVisibleSize", { width: 700, height: 700 }], ["Page.clearDeviceMetricsOverride"], ["Page.clearGeolocationOverride"],
  ["Page.setTouchEmulationEnabled", { enabled: false }], ["Emulation.setNavigatorOverrides", { platform: "Win32" }],
  ["Emulation.setAutoDarkModeOverride", { enabled: true }], ["Emulation.setAutoDarkModeOverride", {}],
  ["Emulation.setEmulatedMedia", { media: "screen" }], ["Page.printToPDF"], ["Page.enable"], ["Page.disable"],
]) {
  await raw.send(method, params);
  const found = await page.evaluate(probe);
  if (found !== whole) undone.push(`${method}: ${found}`);
}
assert.deepEqual(undone, []);

// The lease sets a speed, and leaves it to its clients whether they are offline.
await page.setOfflineMode(true);
assert.deepEqual([await page.evaluate(reaches), await page.evaluate("navigator.onLine")], [false, false], "Puppeteer offline");
await page.setOfflineMode(false);
assert.equal(await page.evaluate(probe), whole, "Puppeteer online again");
await browser.disconnect();

const second = await chromium.connectOverCDP(endpoint);
const [context] = second.contexts();
const [tab] = context.pages();
await context.setOffline(true);
assert.deepEqual([await tab.evaluate(reaches), await tab.evaluate("navigator.onLine")], [false, false], "Playwright offline");
await context.setOffline(false);
assert.equal(await tab.evaluate(probe), whole, "Playwright online again");
await second.close();
