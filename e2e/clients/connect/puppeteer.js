// Puppeteer: files in two contexts, and a browser that is closed and asked for again.
import assert from "node:assert/strict";
import { join } from "node:path";
import puppeteer from "puppeteer-core";
import { assertIsReport, assertThrottled, cdpURL, eventually, filesToUpload, newDirectory, site } from "./checks.js";

const browser = await puppeteer.connect({ browserURL: cdpURL });
const files = filesToUpload();
const directories = [newDirectory(), newDirectory()];
const contexts = await Promise.all(directories.map((downloadPath) => browser.createBrowserContext({ downloadBehavior: { policy: "allow", downloadPath } })));
for (const [i, context] of contexts.entries()) {
  const page = await context.newPage();
  await page.goto(`${site}/files.html`);
  await (await page.$("input#file"))?.uploadFile(...files.paths);
  assert.equal(await page.evaluate("filesIn('#file')"), files.asFiles);
  await page.click("#report");
  await eventually(() => assertIsReport(join(directories[i], "report.txt")));
}
await browser.close();

const next = await puppeteer.connect({ browserURL: cdpURL });
const [page] = await next.pages();
await page.goto(`${site}/page.html`);
assertThrottled(await page.evaluate("timedFetch()"));
await next.close();
