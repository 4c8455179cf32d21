// load.js CLIENT ENDPOINT REAL_PAGE PROBE_PAGE: an unmodified client loads two pages and prints what it measured.
const [name, endpoint, realPage, probePage] = process.argv.slice(2);

let browser, page;
if (name === "puppeteer") {
  browser = await (await import("puppeteer-core")).connect({ browserWSEndpoint: endpoint });
  page = await browser.newPage();
} else {
  browser = await (await import("playwright-core")).chromium.connectOverCDP(endpoint);
  page = await (await browser.newContext()).newPage();
}
await page.goto(realPage, { timeout: 0 });
const title = await page.title();
const load_ms = await page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart");
await page.goto(probePage, { timeout: 0 });
console.log(JSON.stringify({ title, load_ms, work_ms: await page.evaluate("workMs()") }));
await browser.close();
