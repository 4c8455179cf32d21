// An ordinary Playwright suite: it has no configuration, and knows nothing of Slowlane.
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { assertIsReport, filesToUpload, newDirectory, site } from "../checks.js";

test("uploads", async ({ page }) => {
  await page.goto(`${site}/files.html`);
  const files = filesToUpload();
  await page.setInputFiles("#file", files.paths[1]);
  expect(await page.evaluate("filesIn('#file')")).toBe("empty.txt 0 ");

  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), page.click("#choose")]);
  await chooser.setFiles(files.paths);
  expect(await page.evaluate("filesIn('#file')")).toBe(files.asFiles);

  await page.setInputFiles("#folder", files.folder);
  expect(await page.evaluate("filesIn('#folder')")).toBe(files.asFolder);
});

test("downloads", async ({ page }) => {
  await page.goto(`${site}/files.html`);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#report")]);
  assertIsReport(await download.path());
  const saved = join(newDirectory(), download.suggestedFilename());
  await download.saveAs(saved);
  assertIsReport(saved);
});
