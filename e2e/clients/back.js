// back.js CDP_URL PAGE: going back works in both clients, whether or not they can follow a restored page.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [endpoint, url] = process.argv.slice(2);
async function thereAndBack(page, visit) {
  await page.goto(`${url}?${visit}`);
  await page.evaluate("firstFetchMs.then(() => { onpageshow = (e) => (window.restored = e.persisted) })");
  await page.goto(`${url}?next`);
  await page.goBack({ timeout: 15_000 });
  assert.equal(await page.$eval("p", (p) => p.textContent + location.search), `A page.?${visit}`);
  return page.evaluate("window.restored === true");
}

const playwright = await chromium.connectOverCDP(endpoint);
await thereAndBack(playwright.contexts()[0].pages()[0], "playwright");
await thereAndBack(await (await playwright.newContext()).newPage(), "context");
await playwright.close();

const browser = await puppeteer.connect({ browserWSEndpoint: endpoint });
assert.ok(await thereAndBack((await browser.pages())[0], "puppeteer"), "the page was loaded again");
await browser.disconnect();
