import { expect, test } from "@playwright/test";

test("shows the reviews", async ({ page }) => {
  await page.goto(process.env.SHOP_URL);
  await expect(page.getByText("4.6 stars")).toBeVisible();
});
