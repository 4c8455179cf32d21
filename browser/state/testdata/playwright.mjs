// Usage: playwright.mjs CHROME URL save|load FILE. Prints what the app at URL stores.
import { chromium } from "playwright-core";

const [executablePath, url, action, path] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  const context = await browser.newContext(action === "load" ? { storageState: path } : {});
  const page = await context.newPage();
  await page.goto(url);
  if (action === "save") {
    await page.evaluate("fetch('/login').then(() => fill(false))");
    await context.storageState({ path, indexedDB: true });
  }
  console.log(JSON.stringify(await page.evaluate("describe()")));
} finally {
  await browser.close();
}
