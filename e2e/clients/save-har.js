// Playwright visits a page on a lease, and saves a HAR with bodies. Arguments: the endpoint, the page and the file.
import { chromium } from "playwright-core";

const [endpoint, url, path] = process.argv.slice(2);
const browser = await chromium.connectOverCDP(endpoint);
const context = await browser.newContext({ recordHar: { path, content: "embed" } });
await (await context.newPage()).goto(url, { waitUntil: "networkidle" });
await context.close();
await browser.close();
