import { expect, test } from "@playwright/test";
import { assertThrottled, site } from "../checks.js";

test("is throttled, also in the worker that follows a failure", async ({ browser, page }, { retry }) => {
  expect(browser.contexts().flatMap((context) => context.pages())).toHaveLength(1);
  await page.goto(`${site}/page.html`);
  assertThrottled(await page.evaluate("timedFetch()"));
  expect(retry, "the first try fails on purpose").toBe(1);
});
