// Times downloads in a session's browser from Puppeteer. Arguments: cdp_url and the site's origin.
import puppeteer from "puppeteer-core";

const [browserWSEndpoint, origin] = process.argv.slice(2);
const browser = await puppeteer.connect({ browserWSEndpoint });
const context = await browser.createBrowserContext();
const pages = [await browser.newPage(), await context.newPage()];
for (const page of pages) await page.goto(origin);

const download = (page) => page.evaluate(async () => (await (await fetch("/body", { cache: "no-store" })).arrayBuffer()).byteLength);
const start = performance.now();
const bytes = await Promise.all(pages.map(download));
const ms = performance.now() - start;

// The client's own throttle must not be laid on top of the lease's link.
await pages[0].emulateNetworkConditions({ download: 1, upload: 1, latency: 3_600_000 });
bytes.push(await download(pages[0]));

console.log(JSON.stringify({ bytes, ms }));
await browser.disconnect();
