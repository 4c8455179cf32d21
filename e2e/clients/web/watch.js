// The tour's stops at monitors.
import assert from "node:assert/strict";
import { api, behaviour, downloaded, inspect, leave, press, shots, shownID, signIn, site, until, visit } from "./rig.js";

/** @typedef {import("./rig.js").Page} Page */

let id = "";

/** @param {Page} page @param {string} label */
async function run(page, label) {
  const before = (await api("GET", `monitors/${id}`)).last_run?.run ?? 0;
  await press(page, "Run now");
  await page.getByLabel("Label").fill(label);
  await press(page, "Run");
  await page.locator(".trend figcaption").first().getByText(`Run ${before + 1}`).waitFor();
  await page.getByText("being measured").waitFor({ state: "detached" });
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
export const stops = {
  async "making a monitor"(page) {
    await signIn(page, "monitors");
    await press(page, "New monitor");
    await page.getByLabel("Name", { exact: true }).fill("<i>Shop</i>");
    await page.getByLabel("Pages", { exact: true }).fill([`${site}/controls.html`, ...(shots ? [`${site}/shop.html`] : [])].join("\n"));
    for (const choice of ["Slow 4G", "4×"]) await page.getByLabel(choice).uncheck();
    for (const choice of ["No Throttle", "1×"]) await page.getByLabel(choice).check();
    await page.getByLabel("Runs of each cell").fill(shots ? "3" : "1");
    await page.getByLabel("Webhook").fill(`${site}/nobody`);
    await page.locator("[name=schedule]").fill("0 25 * * *");
    await press(page, "Make monitor");
    await page.getByRole("alert").getByText("above maximum").waitFor();
    await page.locator("[name=usual]").selectOption({ label: "Mondays at 03:00" });
    await inspect(page, "monitor-form");
    await press(page, "Make monitor");
    assert.match(await page.getByRole("textbox", { name: "Signing secret" }).inputValue(), /^whsec_/);
    await page.keyboard.press("Escape");
    await page.getByText("No points yet").waitFor();
    id = shownID(page);
    assert.equal((await api("GET", `monitors/${id}`)).schedule, "0 3 * * 1");
    await press(page, "Pause");
    await page.getByRole("button", { name: "Resume" }).waitFor();
  },

  async "a deploy makes it slower"(page) {
    behaviour.delayMs = 1000;
    for (const label of shots ? ["", "", "v1.0", ""] : ["v1.0"]) await run(page, label);
    behaviour.delayMs = 6000;
    await run(page, "<b>v2</b>");
    await page.locator(".changes").getByText(/got slower: LCP.*“<b>v2<\/b>”/).first().waitFor();
    await page.getByText("answered HTTP 404").waitFor();
    await page.locator(".plot").first().getByText("<b>v2</b>").waitFor();
    assert.equal(await page.locator(".plot").first().locator(".dot.change").count(), 1);
    await press(page, "Resume");
    await page.locator(".lede").getByText("slower").waitFor();
    await inspect(page, "monitor");
    await press(page, "Accept");
    await page.locator(".lede").getByText("slower").waitFor({ state: "detached" });
    await press(page, "Pause");
  },

  async "a point leads to its sweep"(page) {
    const { points } = await api("GET", `monitors/${id}/history`);
    await page.locator(".plot").first().click({ position: { x: 3, y: 60 } });
    await until(async () => shownID(page), points[0].sweep_id);
    await page.getByRole("link", { name: "its monitor" }).click();
    await page.getByLabel("Metric").selectOption("total_kb");
    await page.locator(".reading").first().getByText(/\d K?B/).waitFor();
    await leave(page, () => page.locator(".plot").first().press("Enter"));
    await until(async () => shownID(page), points.at(-1).sweep_id);
    await leave(page, () => page.goBack());
    assert.match((await downloaded(page, () => press(page, "CSV"))).text, /^run,at,label,url.*\n\d,.*<b>v2<\/b>/);
  },

  async "changing and deleting it"(page) {
    await press(page, "Edit");
    await page.getByLabel("Time zone").fill("Asia/Tokyo");
    await page.getByLabel("Remove the webhook").check();
    await inspect(page, "monitor-edit");
    await press(page, "Save");
    await page.locator(".lede").getByText("Asia/Tokyo").waitFor();
    assert.equal((await api("GET", `monitors/${id}`)).webhook, undefined);
    await visit(page, "Monitors");
    await page.getByRole("link", { name: "<i>Shop</i>" }).waitFor();
    await inspect(page, "monitors");
    await page.getByRole("link", { name: "<i>Shop</i>" }).click();
    await press(page, "Delete");
    await press(page, "Delete");
    await page.getByText("No monitors yet").waitFor();
  },
};
