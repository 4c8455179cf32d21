// The tour's stops at which the page could say something that is not so.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { api, behaviour, inLease, inspect, openView, press, shownID, signIn, site, unthrottle, until, visit, visitor } from "./rig.js";

/** @typedef {import("./rig.js").Page} Page */

const quick = { network: "No Throttle", cpu_rate: 1 };
let id = "";
const inForce = () => api("GET", `sessions/${id}/emulation`);

/** @param {Page} page @param {string} label @param {string} value */
async function enter(page, label, value) {
  await page.getByLabel(label).fill(value);
  await page.keyboard.press("Enter");
}

/** @param {string} name @param {object} plan */
async function swept(name, plan) {
  const started = await api("POST", "sweeps", { name, ...quick, runs: 1, retries: 0, ...plan });
  return api("GET", `sweeps/${started.id}?wait_s=200`);
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
export const stops = {
  async "a farm that was away, or hangs"(page) {
    await signIn(page, "api");
    await page.getByText("Lease a fresh Chrome").waitFor();
    await page.context().setOffline(true);
    await visit(page, "Lab");
    await page.getByText("Reconnecting").waitFor();
    await page.context().setOffline(false);
    await press(page, "New session");
    await page.getByLabel("Keep for").waitFor();
    await page.keyboard.press("Escape");

    await page.context().setOffline(true);
    await visit(page, "Monitors");
    await page.getByText("Reconnecting").waitFor();
    await page.context().setOffline(false);
    await page.getByText("No monitors yet").waitFor();
    await page.route("**/v1/monitors*", () => {});
    await page.getByText("has not answered for 10 s").waitFor();
    await page.unrouteAll({ behavior: "ignoreErrors" });
  },

  async "a form is kept, and a figure changes only itself"(page) {
    await visit(page, "Lab");
    await press(page, "New session");
    await page.getByLabel("Address").fill(`${site}/many.html`);
    await page.keyboard.press("Escape");
    await visit(page, "Audits");
    await visit(page, "Lab");
    await press(page, "New session");
    await page.getByText("More conditions").click();
    await page.getByLabel("Latency").fill("40");
    await press(page, "Open session");
    await page.locator(".tab.current").getByText("Many requests").waitFor();
    id = shownID(page);
    const { network } = await inForce();
    const preset = (await api("GET", "presets")).networks.find((/** @type {any} */ n) => n.name === "Fast 4G").cdp;
    assert.deepEqual([network.latency_ms, Math.round(network.download_kbps)], [40, Math.round(preset.download_bytes_per_s / 125)]);
  },

  async "true totals, also by a view-only link"(page) {
    await page.getByText(/^35[12] requests.*newest 300/).waitFor();
    const { view_url: link } = await api("GET", `sessions/${id}`);
    const guest = await visitor();
    await guest.goto(link);
    await guest.getByText(/^35[12] requests/).waitFor();
    await guest.goto(link.split("#")[0]);
    await guest.getByText("This link does not work").waitFor();
    await guest.context().close();
  },

  async "the conditions shown are those in force"(page) {
    const network = page.locator("[name=network]");
    await page.getByText("More conditions").click();
    await network.selectOption("wpt-3g");
    await until(async () => (await inForce()).network.engine, "link");
    await network.selectOption("Slow 4G");
    await until(async () => Object.values((({ profile, engine }) => ({ profile, engine }))((await inForce()).network)), ["Slow 4G", "cdp"]);
    await enter(page, "Down, kbit/s", "-5");
    await page.getByRole("alert").getByText(/^Down, kbit\/s: .* 1\./).waitFor();
    await enter(page, "Time zone", "Mars/Olympus");
    await page.getByRole("alert").getByText("Mars/Olympus").waitFor();
    await until(() => page.getByLabel("Time zone").inputValue(), "");

    const looks = () => inLease(id, "[navigator.language, matchMedia('(prefers-color-scheme: dark)').matches].join()");
    const usual = await looks();
    await enter(page, "Locale", "de-DE");
    await page.getByLabel("Colour scheme").selectOption("dark");
    await until(looks, "de-DE,true");
    await enter(page, "Locale", "");
    await page.getByLabel("Colour scheme").selectOption("");
    await until(looks, usual);

    await api("PATCH", `sessions/${id}/emulation`, { tab_id: 1, network: "Slow 3G" });
    await until(() => network.inputValue(), "Slow 3G");
    await page.locator(".session-head").getByText("Slow 3G").waitFor();
    await network.selectOption("No Throttle");
    await until(async () => (await network.inputValue()) === (await api("GET", `sessions/${id}/emulation?tab_id=1`)).network.profile, true);
  },

  async "a double click extends once, a prompt shows its default, and a failed load says so"(page) {
    const end = async () => Date.parse((await api("GET", `sessions/${id}`)).expires_at);
    const before = await end();
    await page.getByRole("button", { name: "Extend" }).dblclick({ delay: 60 });
    await page.getByText("Extended by").waitFor();
    await inLease(id, "void setTimeout(() => (window.answer = prompt('Who?', 'a stranger')), 1500)");
    await until(() => page.getByLabel("Your answer").inputValue(), "a stranger");
    await page.getByLabel("Your answer").fill("");
    await press(page, "OK");
    await until(() => inLease(id, "JSON.stringify([window.answer])"), '[""]');
    assert.equal((await end()) - before, 900_000);
    await api("DELETE", `sessions/${id}`);

    id = (await api("POST", "sessions", { url: `${site}/shop.html`, rules: [{ match: "*/shop.html", block: true }] })).id;
    await openView(page, `sessions/${id}`);
    await page.getByText("This page did not load").waitFor();
    await inspect(page, "live-failed");
    await press(page, "Dismiss");
    assert.equal(await page.getByText("The first").count(), 0);
    await api("DELETE", `sessions/${id}`);
  },

  async "Connect's audit line runs as chosen, with a token that may not throttle"() {
    const { token } = await api("POST", "tokens", { owner: "team" });
    const page = await visitor();
    await signIn(page, "connect", token);
    await page.getByRole("tab", { name: "Command line" }).click();
    const line = (await page.locator("pre").innerText()).replace("https://example.com/", `${site}/shop.html`).replace("slowlane audit", '"$SLOWLANE_BIN" audit --json');
    const { conditions } = JSON.parse((await promisify(execFile)("sh", ["-c", line], { env: { ...process.env, SLOWLANE_TOKEN: token } })).stdout).metadata;
    assert.deepEqual([conditions.cpu.rate, conditions.network.profile], [1, "No Throttle"]);

    await visit(page, "Lab");
    await page.getByLabel("See how a page loads").fill(`${site}/shop.html`);
    await press(page, "Audit");
    await page.getByRole("heading", { name: "Requests" }).waitFor();
    await page.context().close();
  },

  async "a failed audit is run again, and a refusal is in the form's words"(page) {
    const failed = await api("POST", "audits", { url: `${site}/nothing.html`, ...quick, locale: "fr-FR", wait_s: 0 });
    await openView(page, `audits/${failed.id}`);
    await press(page, "Run again");
    await page.getByText("The farm keeps no passwords").waitFor();
    assert.deepEqual(await Promise.all(["url", "network", "locale"].map((name) => page.locator(`[name=${name}]`).inputValue())), [`${site}/nothing.html`, "No Throttle", "fr-FR"]);
    await page.getByText("Journey: steps").click();
    await press(page, "Add a step");
    await unthrottle(page);
    await press(page, "Start audit");
    await page.getByRole("alert").getByText(/^Step 1: /).waitFor();
  },

  async "a load that was cut off is marked wherever its numbers go"(page) {
    const cutOff = { timeout_s: 4, rules: [{ match: "*/tent.svg*", hang: true }] };
    const audit = await api("POST", "audits", { url: `${site}/shop.html?cut`, ...quick, ...cutOff, filmstrip: true, wait_s: 200 });
    assert.ok(audit.report.partial);
    await visit(page, "Audits");
    await page.getByRole("row", { name: "shop.html?cut" }).getByText("cut off").waitFor();
    await openView(page, `side-by-side?audits=${audit.id}`);
    await page.locator(".filmstrips").getByText("cut off").waitFor();
    assert.equal(await page.locator(".score.good").count(), 0);
    const sweep = await swept("Cut off", { urls: [`${site}/shop.html?cut`], ...cutOff });
    await openView(page, `sweeps/${sweep.id}`);
    await page.locator(".sl-layer:visible td.marked").getByText("†").waitFor();
    assert.equal(await page.locator(".sl-verdict.good").count(), 0);
    await inspect(page, "sweep-marked");
    await visit(page, "Sweeps");
    await page.getByRole("row", { name: "Cut off" }).getByText("doubtful").waitFor();
  },

  async "a card that was closed stays so while runs come in"(page) {
    const { id: sweep } = await api("POST", "sweeps", { urls: [`${site}/controls.html?delay=1500`], ...quick, runs: 50, retries: 0, concurrency: 1 });
    await openView(page, `sweeps/${sweep}`);
    await page.locator(".sl-card[open] > summary").click();
    const runs = () => page.locator(".sl-tiles > div", { hasText: /^Runs/ }).innerText();
    const before = await runs();
    await until(async () => (await runs()) !== before, true);
    assert.equal(await page.locator(".sl-card[open]").count(), 0);
    await api("DELETE", `sweeps/${sweep}`);
  },

  async "the older sweep is the base, and an unrelated one is only a message"(page) {
    const older = await swept("Monday", { urls: [`${site}/controls.html`] });
    behaviour.delayMs = 3000;
    const newer = await swept("Tuesday", { urls: [`${site}/controls.html`] });
    behaviour.delayMs = 0;
    await openView(page, `sweeps/${older.id}`);
    await page.getByLabel("Compare with").selectOption(newer.id);
    await page.getByText("Base, the older: Monday").waitFor();
    await page.getByText("Head, the newer: Tuesday").waitFor();
    await page.locator(".sl-verdict.poor").getByText("Worse").waitFor();
    await page.getByLabel("Compare with").selectOption((await api("GET", "sweeps")).sweeps.find((/** @type {any} */ s) => s.name === "Cut off").id);
    await page.getByText("have no cell in common").waitFor();
    await page.getByText("1 cell measured").waitFor();
    await inspect(page, "comparison-refused");
    await press(page, "Run again");
    assert.equal(await page.getByLabel("Pages", { exact: true }).inputValue(), `${site}/controls.html`);
    await press(page, "Start sweep");
    await page.getByRole("progressbar").first().waitFor();
    await until(async () => (await api("GET", `sweeps/${shownID(page)}/report`)).cells.map((/** @type {any} */ c) => [c.network, c.valid_runs]), [["No Throttle", 1]]);
  },
};
