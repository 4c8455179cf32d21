// contend.js CDP_URL PAGE EMULATION_URL: clients come and go with emulation of their own.
// The lease has a 500 px viewport, touch, Asia/Tokyo, dark, and 300 ms of latency.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [endpoint, url, emulation] = process.argv.slice(2);
const change = async (method, body) => {
  const reply = await fetch(emulation, { method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${process.env.SLOWLANE_TOKEN}` } });
  assert.equal(reply.status, 200, await reply.text());
};
const slow = async (page, what) => assert.ok((await page.evaluate(what)) >= 280, `${what} was not throttled`);
const until = async (page, facts) => {
  await page.waitForFunction(`screenFacts() === ${JSON.stringify(facts)}`).catch(() => {});
  assert.equal(await page.evaluate("screenFacts()"), facts);
};

// The lease wins in the fields that it sets, and the client in the others.
const first = await puppeteer.connect({ browserWSEndpoint: endpoint, defaultViewport: { width: 900, height: 700, deviceScaleFactor: 2 } });
const [page] = await first.pages();
await page.emulateTimezone("Europe/Paris");
await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "light" }, { name: "prefers-reduced-motion", value: "reduce" }]);
await page.emulateNetworkConditions({ download: -1, upload: -1, latency: 0 });
await page.goto(url);
await slow(page, "firstFetchMs");
const merged = "500,2,true,false,Asia/Tokyo,true,true";
await until(page, merged);
const shot = Buffer.from(await page.screenshot({ fullPage: true }));
assert.equal(shot.readUInt32BE(16), 1000, "the screenshot's width");
await until(page, merged);

// A second client, its own context and its popup are under the same conditions.
const second = await chromium.connectOverCDP(endpoint);
const other = await (await second.newContext({ viewport: { width: 1000, height: 800 }, timezoneId: "UTC" })).newPage();
await other.goto(url);
await slow(other, "firstFetchMs");
const [popup] = await Promise.all([other.waitForEvent("popup"), other.evaluate("void open(location.href)")]);
await popup.waitForLoadState();
await slow(popup, "firstFetchMs");
await until(popup, "500,1,true,false,Asia/Tokyo,true,false");
await second.close();
await until(page, merged);
await slow(page, "timedFetch()");

// Values that Chrome refuses get in nobody's way, even if the lease hid them at first.
const raw = await page.createCDPSession();
await raw.send("Emulation.setDeviceMetricsOverride", { width: 800.5, height: 600, deviceScaleFactor: 2, mobile: false });
await assert.rejects(raw.send("Emulation.setTimezoneOverride", { timezoneId: "Europe/Berlinn" }));

// A reset gives the client what it had asked for; a change takes it back.
await change("DELETE");
await until(page, "900,2,false,false,Europe/Paris,false,true");
await change("PATCH", { device: "mobile", timezone: "Asia/Tokyo" });
await first.disconnect();

const third = await puppeteer.connect({ browserWSEndpoint: endpoint, defaultViewport: null });
const pages = await third.pages();
assert.equal(pages.length, 1, "the second client's context went with it");
await until(pages[0], "412,1.75,true,true,Asia/Tokyo,false,false");
await third.disconnect();
