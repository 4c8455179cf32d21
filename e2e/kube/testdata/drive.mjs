// Connects Puppeteer to CDP_URL, loads URL if there is one, and prints what the page holds.
import puppeteer from "puppeteer-core";

const [cdpURL, url] = process.argv.slice(2);
const browser = await puppeteer.connect({ browserWSEndpoint: cdpURL });
const [page] = await browser.pages();
if (url) await page.goto(url, { timeout: 120_000 });
await page.click("button");
const seen = await page.evaluate(() => {
  // The quickest of many rounds of fixed work is the one that a busy machine disturbed least.
  let quickest = Infinity;
  let sum = 0;
  for (let round = 0; round < 20; round++) {
    const start = performance.now();
    for (let i = 0; i < 8e6; i++) sum = (sum * 31 + i) | 0;
    quickest = Math.min(quickest, performance.now() - start);
  }
  return { clicks: Number(document.querySelector("button")?.textContent), width: screen.width, workMS: quickest, sum };
});
await browser.disconnect();
console.log(JSON.stringify(seen));
