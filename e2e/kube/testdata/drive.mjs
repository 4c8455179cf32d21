// Connects Puppeteer to CDP_URL, loads URL if there is one, and prints what the page holds.
import puppeteer from "puppeteer-core";

const [cdpURL, url] = process.argv.slice(2);
const browser = await puppeteer.connect({ browserWSEndpoint: cdpURL });
const [page] = await browser.pages();
if (url) await page.goto(url, { timeout: 120_000 });
await page.click("button");
const seen = await page.evaluate(() => {
  // Many short rounds of fixed work fall between two of the governor's pauses, and give the work's own
  // cost. A busy machine only adds to the slowdown.
  const rounds = [];
  let sum = 0;
  while (rounds.length < 4100) {
    const start = performance.now();
    for (let i = 0; i < 2e5; i++) sum = (sum * 31 + i) | 0;
    rounds.push(performance.now() - start);
  }
  const warmed = rounds.slice(100).sort((a, b) => a - b);
  const slowdown = warmed.reduce((a, b) => a + b) / warmed.length / warmed[warmed.length / 4];
  return { clicks: Number(document.querySelector("button")?.textContent), width: screen.width, slowdown, sum };
});
await browser.disconnect();
console.log(JSON.stringify(seen));
