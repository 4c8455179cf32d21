// Selenium, through chromedriver's debuggerAddress.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Builder, By } from "selenium-webdriver";
import chrome from "selenium-webdriver/chrome.js";
import { assertIsReport, assertThrottled, eventually, filesToUpload, newDirectory, port, site } from "./checks.js";

const options = new chrome.Options();
options.debuggerAddress(`127.0.0.1:${port}`);
// With the driver's path Selenium looks for none on the internet.
const service = new chrome.ServiceBuilder("/usr/bin/chromedriver");
const driver = /** @type {chrome.Driver} */ (await new Builder().forBrowser("chrome").setChromeOptions(options).setChromeService(service).build());
try {
  await driver.get(`${site}/page.html`);
  assertThrottled(await driver.executeScript("return timedFetch()"));

  await driver.get(`${site}/files.html`);
  const files = filesToUpload();
  await driver.findElement(By.id("file")).sendKeys(files.paths.join("\n"));
  assert.equal(await driver.executeScript("return filesIn('#file')"), files.asFiles);

  const downloads = newDirectory();
  await driver.setDownloadPath(downloads);
  await driver.findElement(By.id("report")).click();
  await eventually(() => assertIsReport(join(downloads, "report.txt")));
} finally {
  await driver.quit();
}
