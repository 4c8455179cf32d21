// The tour's stops at audits, sweeps and the reference pages.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { api, downloaded, farm, faults, inspect, openView, press, shots, signIn, site, until, visit } from "./rig.js";

/** @typedef {import("./rig.js").Page} Page */

/** @type {Record<string, (page: Page) => Promise<void>>} */
export const stops = {
  async "side by side"(page) {
    await signIn(page, "audits");
    await page.getByRole("heading", { name: "Recent audits" }).waitFor();
    await visit(page, "Side by side");
    await page.getByLabel("Address").fill(`${site}/shop.html`);
    await inspect(page, "side-by-side-form");
    await page.getByLabel("Remove these conditions").last().click();
    await page.locator("[name=cpu]").last().selectOption("1");
    await press(page, "Compare");
    await page.getByRole("heading", { name: "Filmstrips" }).waitFor();
    const [fast, slow] = await page.locator(".filmstrips tbody tr").evaluateAll((rows) =>
      rows.map((row) => ({ about: row.textContent ?? "", first: [...row.querySelectorAll("td")].findIndex((cell) => cell.querySelector(".fcp")), last: row.querySelector("td:last-child img") !== null })));
    assert.ok(slow.about.includes("Slow 4G") && !fast.about.includes("Slow 4G") && fast.last && slow.last && fast.first >= 0 && slow.first > 0, JSON.stringify([fast, slow]));
    await inspect(page, "side-by-side");
    const shown = () => page.locator(".screens figure").last().innerHTML();
    const atEnd = await shown();
    await page.getByRole("slider").fill("0");
    assert.notEqual(await shown(), atEnd);
    await press(page, "Play");
    await until(shown, atEnd);
  },

  async "starting and reading an audit"(page) {
    await visit(page, "Audits");
    await page.getByLabel("Address").fill(`${site}/shop.html?second`);
    await page.locator("[name=cpu]").selectOption("1");
    await until(() => page.getByRole("link", { name: "shop.html" }).count(), 2);
    await inspect(page, "audits");
    await press(page, "Start audit");
    await page.getByRole("heading", { name: "Requests" }).waitFor();
    const { report, metadata } = await api("GET", `audits/${page.url().split("/").at(-1)}`);
    assert.equal(metadata.conditions.network.profile, "Slow 4G");
    await page.getByRole("img", { name: `Score ${report.score} of 100` }).waitFor();
    assert.ok(await page.locator(".waterfall .bar").first().evaluate((bar) => bar.clientWidth > 10), "the report's bars have their lengths");
    await inspect(page, "audit");
    const har = await downloaded(page, () => press(page, "HAR"));
    assert.equal(JSON.parse(har.text).log.entries[0].request.url, `${site}/shop.html?second`);
    assert.match(har.name, new RegExp(`shop.html-${page.url().slice(-6)}-network.har$`));
  },

  async "a tampered report cannot act"(page) {
    const tampered = `<h1 onclick="window.planted = 1">Tampered</h1><script>window.planted = 1</script><img src="x" onerror="window.planted = 1">
      <a href="javascript:window.planted = 1">link</a><iframe src="/"></iframe><form><input type="password"></form><svg><use href="/"/></svg>`;
    await page.route("**/v1/artifacts/*", (route) => route.fulfill({ contentType: "text/html", body: tampered }));
    await page.reload();
    await page.getByText("Tampered").click();
    assert.equal(await page.locator(".report").locator("script, iframe, form, input, use, [onclick], [onerror], [src], [href]").count(), 0);
    assert.equal(await page.evaluate(() => Reflect.get(window, "planted")), undefined);
    await page.unrouteAll();
    // Its handlers are reported as they are parsed, which shows that the policy is a second line.
    for (const fault of faults.splice(0)) assert.match(fault, /inline event handler/);
  },

  async "starting, reading and comparing sweeps"(page) {
    const urls = [`${site}/shop.html`, ...(shots ? [`${site}/controls.html`] : [])];
    await visit(page, "Sweeps");
    await page.getByText("No sweeps yet").waitFor();
    const networks = ["Fast 4G", ...(shots ? ["Slow 4G"] : [])];
    const base = await api("POST", "sweeps", { name: "Last week", urls, networks, cpu_rates: [1], runs: 1, retries: 0 });
    await press(page, "New sweep");
    await page.getByLabel("Name").fill("<i>Today</i>");
    await page.getByLabel("Pages", { exact: true }).fill(urls.join("\n\n"));
    await page.getByLabel("Slow 4G").setChecked(Boolean(shots));
    await page.getByLabel("4×").uncheck();
    await press(page, "Estimate");
    await page.getByText("Choose at least one under CPU").waitFor();
    await page.getByLabel("1×").check();
    await page.getByLabel("Runs of each cell").fill("1");
    await page.getByLabel("LCP budget").fill("100");
    await press(page, "Estimate");
    await page.getByText(/cells? and \d runs?: about/).waitFor();
    await inspect(page, "sweep-form");
    await page.getByLabel("LCP budget").fill("101");
    await page.getByText(/cells? and \d runs?: about/).waitFor({ state: "detached" });
    await press(page, "Start sweep");
    await page.getByRole("heading", { name: "<i>Today</i>" }).waitFor();
    const id = page.url().split("/").at(-1);
    if (shots) await inspect(page, "sweep-running");
    await until(async () => (await api("GET", `sweeps/${id}`)).state, "done");
    await page.getByRole("progressbar").waitFor({ state: "detached" });
    await page.locator(".sl-verdict.poor").waitFor();
    await page.locator(".sl-grid > label", { hasText: "CLS" }).click();
    await page.locator(".sl-layer:visible").getByText("Cumulative Layout Shift").waitFor();
    await page.locator(".sl-grid > label", { hasText: "LCP" }).click();
    await inspect(page, "sweep");
    await page.locator(".sl-layer:visible td a").first().click();
    assert.ok(page.url().endsWith(`/sweeps/${id}`));
    await page.locator('.sl-card[open] a[href*="/v1/artifacts/"]').first().dblclick();
    await page.getByRole("dialog").getByRole("heading", { name: "Requests" }).waitFor();
    assert.equal(await page.locator("dialog").count(), 1);
    await page.keyboard.press("Escape");

    await api("GET", `sweeps/${base.id}?wait_s=200`);
    await page.reload();
    const [compared] = await Promise.all([page.waitForResponse(/compare/), page.getByLabel("Compare with").selectOption(base.id)]);
    assert.ok(compared.ok());
    await page.locator(".sl-verdict").waitFor();
    await inspect(page, "comparison");
    await visit(page, "Sweeps");
    await page.getByRole("link", { name: "Last week" }).waitFor();
    await page.getByRole("row", { name: "<i>Today</i>" }).getByText("failed", { exact: true }).waitFor();
    await inspect(page, "sweeps");
  },

  async "the lines under Connect work as they are"(page) {
    await visit(page, "Connect");
    await page.locator("[name=cpu]").selectOption("1");
    await page.locator("[name=network]").selectOption("Fast 4G");
    const lines = async () => (await page.locator("pre").first().innerText()).replace("https://example.com/", `${site}/shop.html`);
    const run = promisify(execFile);
    for (const client of ["Puppeteer", "Playwright"]) {
      await page.getByRole("tab", { name: client }).click();
      assert.match((await run(process.execPath, ["--input-type=module", "--eval", await lines()])).stdout, /^Fernweh/);
    }
    await inspect(page, "connect");
    await page.getByRole("tab", { name: "curl" }).click();
    const session = JSON.parse((await run("sh", ["-c", await lines()])).stdout);
    assert.equal(session.emulation.network.profile, "Fast 4G");
    await api("DELETE", `sessions/${session.id}`);
  },

  async "the reference, a wrong address, and signing out"(page) {
    await visit(page, "API");
    await page.getByText("Lease a fresh Chrome").click();
    await page.getByText("Fields of viewport").click();
    await page.getByText("device_scale_factor").waitFor();
    await inspect(page, "reference");
    await page.getByRole("searchbox").fill("get live");
    await page.getByText("/v1/sessions/{id}/live").click();
    await page.getByText("delta_y").waitFor();
    await openView(page, "sweeps/sweep_none");
    await page.getByText('There is no sweep "sweep_none"').waitFor();
    await inspect(page, "not-found");
    await press(page, "Sign out");
    await page.goto(farm);
    await page.getByLabel("Token").waitFor();
  },
};
