// Prints how long fixed work takes in a session's page, a worker and a cross-site frame.
import puppeteer from "puppeteer-core";

const browser = await puppeteer.connect({ browserWSEndpoint: process.argv[2] });
const [page] = await browser.pages();
console.log(JSON.stringify(await page.evaluate("measure()")));
await browser.disconnect();
