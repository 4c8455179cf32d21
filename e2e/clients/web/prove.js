// The tour's stops at staging access, journeys, video, recordings, comparisons and experiments.
import assert from "node:assert/strict";
import { api, downloaded, inLease, inspect, openView, press, shownID, signIn, site, unthrottle, until, visit, visits } from "./rig.js";

/** @typedef {import("./rig.js").Page} Page */

/** Waits until a video has a frame of a real size. @param {Page} page */
const plays = (page) => until(() => page.locator("video").first().evaluate((/** @type {HTMLVideoElement} */ v) => v.readyState >= 2 && v.videoWidth > 100), true);

/** @type {Record<string, (page: Page) => Promise<void>>} */
export const stops = {
  async "a session on staging, with a rule and a video"(page) {
    await signIn(page, "");
    await press(page, "New session");
    await page.getByLabel("Address").fill("http://staging.shop.example/order.html");
    await unthrottle(page);
    await page.getByText("Staging and sign-in").click();
    await page.getByLabel("Headers, one a line").fill("no colon");
    await press(page, "Open session");
    await page.getByText("Line 1 of Headers").waitFor();
    await page.getByLabel("Headers, one a line").fill("\nX-Preview:  a: b \n");
    await page.getByLabel("Connect elsewhere").fill(`staging.shop.example=${site.replace("http://", "")}`);
    await page.getByText("Rules: block").click();
    await press(page, "Add a rule");
    await page.getByRole("textbox", { name: "Requests" }).fill("*/order.html");
    await page.locator("[name=rule]").selectOption("replace");
    await page.getByLabel("Find").fill("Your order");
    await page.getByLabel("With", { exact: true }).fill("A staged order");
    await page.getByLabel("Keep a video").check();
    await inspect(page, "open-staging");
    await press(page, "Open session");
    await page.locator(".tab.current").getByText("A staged order").waitFor();
    assert.equal(visits.findLast((v) => v.path === "/order.html")?.headers["x-preview"], "a: b");
  },

  async "steering becomes a journey, whose audit names the slow function"(page) {
    const id = shownID(page);
    /** @param {string} selector */
    async function tap(selector) {
      const [x, y] = await inLease(id, `(({x, y, width, height}) => [(x + width / 2) / innerWidth, (y + height / 2) / innerHeight])(document.querySelector('${selector}').getBoundingClientRect())`);
      const box = await page.locator("canvas").boundingBox();
      assert.ok(box);
      await page.mouse.click(box.x + x * box.width, box.y + y * box.height);
    }
    await page.locator(".veil > *").waitFor({ state: "detached" });
    await press(page, "Record steps");
    await page.getByText("Steer the page").waitFor();
    await tap("[name=city]");
    await until(() => inLease(id, "document.activeElement.name"), "city");
    await page.keyboard.type("Oslox");
    await page.keyboard.press("Backspace");
    await page.keyboard.press("Tab");
    await page.keyboard.type("hunter2-secret");
    await until(() => inLease(id, "document.activeElement.value.length"), 14);
    await tap("select");
    await until(() => inLease(id, "document.activeElement.name"), "size");
    for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await until(() => inLease(id, "document.querySelector('select').value"), "L");
    await tap("button:last-of-type span");
    await page.locator(".steps").getByText("Add up").waitFor();
    await press(page, "Stop");
    await page.getByText("Step 3 fills in a password").waitFor();
    await inspect(page, "live-journey");
    assert.deepEqual(JSON.parse((await downloaded(page, () => press(page, "Save"))).text), [
      { action: "fill", target: 'input[name="city"]', value: "Oslo" }, { action: "press", value: "Tab" }, { action: "fill", target: 'input[name="password"]' },
      { action: "select", target: 'select[name="size"]', value: "L" }, { action: "click", target: 'button "Add up"' },
    ]);
    await press(page, "Audit these steps");
    await page.getByText("addUpSlowly").first().waitFor();
    assert.equal((await api("GET", `audits/${shownID(page)}`)).report.problems, undefined);
    await inspect(page, "audit-journey");

    await openView(page, `sessions/${id}`);
    await api("DELETE", `sessions/${id}`);
    await plays(page);
    await inspect(page, "ended-video");
  },

  async "recording a page, and auditing the recording with a video"(page) {
    await visit(page, "Recordings");
    await page.getByText("No recordings yet").waitFor();
    await page.getByLabel("Address").fill(`${site}/shop.html`);
    await unthrottle(page);
    await press(page, "Record");
    await page.getByRole("row", { name: "shop.html" }).waitFor();
    const har = await downloaded(page, () => press(page, "HAR"));
    await page.getByLabel("A HAR file").setInputFiles({ name: har.name, mimeType: "application/json", buffer: Buffer.from(har.text) });
    await until(() => page.getByRole("row", { name: "shop.html" }).count(), 2);
    await inspect(page, "recordings");
    await press(page, "Delete");
    await press(page, "Delete");
    await until(() => page.getByRole("row", { name: "shop.html" }).count(), 1);

    await press(page, "Audit");
    await page.getByLabel("Keep a video").check();
    await unthrottle(page);
    await inspect(page, "audits-staging");
    const asked = visits.length;
    await press(page, "Start audit");
    await plays(page);
    assert.equal(visits.length, asked);
    await inspect(page, "audit-video");
  },

  async "comparing two sites"(page) {
    await visit(page, "Compare");
    await page.getByLabel("Base").fill(`${site}/controls.html`);
    await page.getByLabel("Head, with").fill(`${site}/controls.html?delay=600`);
    await unthrottle(page);
    await inspect(page, "compare");
    await press(page, "Compare");
    await page.getByText("1 of 1 cell got worse").first().waitFor({ timeout: 300_000 });
    await api("DELETE", `sweeps/${shownID(page)}`);
    await page.getByRole("progressbar").waitFor({ state: "detached" });
    await inspect(page, "paired");
  },

  async "an experiment, before and after"(page) {
    await visit(page, "Experiments");
    await page.getByLabel("Address").fill(`${site}/blocked.html`);
    await unthrottle(page);
    await press(page, "Try fixes");
    await page.getByRole("heading", { name: "Patches" }).waitFor({ timeout: 400_000 });
    await page.getByAltText(/^After, at/).first().waitFor();
    await inspect(page, "experiment");
    assert.match((await downloaded(page, () => press(page, "The patch of defer-scripts"))).text, /^\+.*<script.* defer/m);
    await visit(page, "Experiments");
    await page.getByRole("row", { name: "blocked.html" }).getByText(/\d m?s (FCP|LCP)/).waitFor();
    await inspect(page, "experiments");
  },
};
