// Usage: observe-raw.js puppeteer|playwright CDP_URL PAGE_URL. Clicks a download
// link as a raw client, and prints the file if the client itself receives it.
import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [kind, cdpURL, url] = process.argv.slice(2);
if (kind === "playwright") {
  const browser = await chromium.connectOverCDP(cdpURL);
  const [page] = browser.contexts()[0].pages();
  await page.goto(url);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#report")]);
  console.log(JSON.stringify(await readFile(await download.path(), "utf8")));
  await browser.close();
} else {
  const browser = await puppeteer.connect({ browserWSEndpoint: cdpURL, defaultViewport: { width: 500, height: 400, deviceScaleFactor: 4 } });
  const [page] = await browser.pages();
  await page.goto(url);
  await Promise.all([page.waitForResponse(/** @param {{url(): string}} response */ (response) => response.url().endsWith("/report")), page.click("#report")]);
  // The farm's screenshot must fit, and must leave this client's viewport alone.
  const session = new URL(cdpURL).pathname.split("/").pop();
  const reply = await fetch(`${process.env.SLOWLANE_URL}/v1/sessions/${session}/observe/screenshot`, {
    headers: { Authorization: `Bearer ${process.env.SLOWLANE_TOKEN}`, Accept: "application/json" },
  });
  const { image } = await reply.json();
  console.log(JSON.stringify(`${image.width_px}x${image.height_px} of ${await page.evaluate("`${innerWidth}x${innerHeight} at ${devicePixelRatio}`")}`));
  await browser.disconnect();
}
