// The tour's stops in the lab and the live view. Each judges by what the lease's page or the API saw.
import assert from "node:assert/strict";
import { api, farm, inLease, inspect, leave, press, requests, shots, site, sockets, token, until, visit, visitor } from "./rig.js";

/** @typedef {import("./rig.js").Page} Page */

let id = "";
const seen = async () => (await inLease(id, "seen.splice(0).join()")) ?? "";

/** @param {Page} page @param {number} x @param {number} y From 0 to 1. */
async function place(page, x, y) {
  const box = await page.locator("canvas").boundingBox();
  assert.ok(box);
  return /** @type {const} */ ([box.x + x * box.width, box.y + y * box.height]);
}

/** The colour in the middle of the live view, roughly. @param {Page} page */
const colour = (page) => page.locator("canvas").evaluate((/** @type {HTMLCanvasElement} */ c) => {
  const [red, green, blue] = c.getContext("2d")?.getImageData(c.width / 2, c.height / 2, 1, 1).data ?? [];
  return red < 40 && green > 150 ? "green" : Math.min(red, green, blue) > 252 ? "white" : "other";
});

/** @param {Page} page @param {string} path @param {string} title */
async function go(page, path, title) {
  await page.getByLabel("Address").fill(site.replace("http://", "") + path);
  await page.keyboard.press("Enter");
  await page.locator(".tab.current").getByText(title).waitFor();
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
export const stops = {
  async "signing in"(page) {
    await page.goto(farm);
    await page.getByLabel("Token").fill("not the token");
    await page.keyboard.press("Enter");
    await page.getByText("does not know that token").waitFor();
    await inspect(page, "sign-in");
    await page.getByLabel("Token").fill(` ${token} `);
    await page.keyboard.press("Enter");
    await page.getByText("No sessions").waitFor();
    assert.deepEqual(await page.context().cookies(), []);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
    await inspect(page, "lab-empty");
  },

  async "opening a session"(page) {
    await press(page, "New session");
    await page.getByLabel("Address").fill("file:///etc/hostname");
    await press(page, "Open session");
    await page.getByText("is not an http(s) URL").waitFor();
    await page.getByLabel("Address").fill(`${site}/controls.html`);
    await page.getByLabel("Note").fill("<b>checkout</b>");
    await inspect(page, "open");
    await press(page, "Open session");
    await page.locator(".tab.current").getByText("Controls").waitFor();
    id = page.url().split("/").at(-1) ?? "";
    const { emulation, labels } = await api("GET", `sessions/${id}`);
    assert.deepEqual([emulation.device, emulation.network.profile, labels], ["mobile", "Fast 4G", { note: "<b>checkout</b>" }]);
  },

  async "touching and typing on a phone"(page) {
    await until(() => colour(page), "white");
    await page.mouse.click(...(await place(page, 0.8, 0.75)));
    await until(() => colour(page), "green");
    assert.equal(await seen(), "touchstart Paint,click Paint");
    await page.mouse.move(...(await place(page, 0.5, 0.6)));
    await page.mouse.down();
    await page.mouse.move(...(await place(page, 0.5, 0.3)), { steps: 6 });
    await page.mouse.up();
    await until(() => inLease(id, "scrollY > 0"), true);
  },

  async "changing conditions"(page) {
    await page.getByLabel("Device").selectOption("desktop");
    await page.locator("[name=network]").selectOption("Offline");
    await until(() => inLease(id, "[innerWidth, navigator.onLine].join()"), "1350,false");
    await until(() => page.locator("canvas").evaluate((/** @type {HTMLCanvasElement} */ c) => (c.width / c.height).toFixed(2)), (1350 / 940).toFixed(2));
    await page.getByText("More conditions").click();
    await page.getByLabel("Time zone").fill("Mars/Olympus");
    await page.keyboard.press("Tab");
    await page.getByRole("alert").getByText("Mars/Olympus").waitFor();
    await until(() => page.getByLabel("Time zone").inputValue(), "");
    await page.locator("[name=network]").selectOption("wpt-cable");
    await until(async () => (await api("GET", `sessions/${id}/emulation`)).network.engine, "link");
    await until(() => page.getByLabel("Network engine").inputValue(), "link");
    await page.getByLabel("Network engine").selectOption("cdp");
    await page.getByText("Only the link engine").waitFor();
    await until(() => page.getByLabel("Network engine").inputValue(), "link");
    await page.getByText("More conditions").click();
    await api("PATCH", `sessions/${id}/emulation`, { network: "No Throttle", network_engine: "cdp" }); // as an agent would
    await until(() => page.locator("[name=network]").inputValue(), "No Throttle");
  },

  async "mouse, keys, dialogs and tabs on a desktop"(page) {
    await seen();
    await page.mouse.dblclick(...(await place(page, 0.2, 0.15)));
    await page.keyboard.type("wrong");
    await page.keyboard.press("Control+a");
    await page.keyboard.type("Slow lanex");
    await page.keyboard.press("Backspace");
    await page.keyboard.insertText(" 遅い");
    await until(() => inLease(id, "document.querySelector('input').value"), "Slow lane 遅い");
    assert.equal(await seen(), "click ,click ,dblclick ");
    await page.keyboard.press("Escape");
    await page.mouse.click(...(await place(page, 0.2, 0.15)));
    await page.keyboard.press("Escape");
    assert.equal(await page.evaluate(() => document.activeElement?.className), "keyboard");
    await page.keyboard.press("Escape");
    assert.notEqual(await page.evaluate(() => document.activeElement?.className), "keyboard");
    await page.mouse.wheel(0, 5000);
    await until(() => inLease(id, "scrollY > 2500"), true);

    await page.mouse.click(...(await place(page, 0.2, 0.75)));
    await page.getByLabel("Your answer").fill("a friend");
    await inspect(page, "live-dialog");
    await press(page, "OK");
    await until(() => inLease(id, "seen.includes('answer a friend')"), true);

    await page.mouse.click(...(await place(page, 0.5, 0.75)));
    await page.locator(".tab.current").getByText("Fernweh").waitFor();
    await until(() => colour(page).then((c) => c !== "green"), true);
    await inspect(page, "live-desktop");
    await press(page, "Close tab 2");
    await until(() => colour(page), "green");
  },

  async "a page's words stay text"(page) {
    const markup = '<img id="planted" src="x" onerror="window.planted = 1">';
    await page.getByLabel("Address").fill("javascript:document.title='ran'");
    await page.keyboard.press("Enter");
    await page.getByRole("alert").getByText("is not an http(s) URL").waitFor();
    await go(page, "/hostile.html", markup);
    await page.getByRole("tabpanel").getByText("missing?").waitFor();
    await page.getByRole("tab", { name: "Network" }).press("ArrowRight");
    await page.getByRole("tabpanel").getByText(`error ${markup}`).waitFor();
    await inspect(page, "live-console");
    await page.getByRole("tab", { name: "Actions" }).click();
    await page.getByRole("tabpanel").getByText(`navigate ${site}/hostile.html`).waitFor();
    assert.equal(await page.locator("#planted").count(), 0);
    await press(page, "Audit");
    await page.getByText("Largest paint").waitFor();
    await page.locator("q").getByText(markup).waitFor();
    assert.equal(await page.locator("#planted").count(), 0);
    await leave(page, () => page.goBack());
  },

  async "links need nothing but their key"(page) {
    await page.getByLabel("Device").selectOption("mobile");
    await go(page, "/controls.html", "Controls");
    await press(page, "Share");
    const [view, steer] = await Promise.all(["View-only link", "Steering link"].map((name) => page.getByRole("textbox", { name }).inputValue()));
    await inspect(page, "share");
    await page.keyboard.press("Escape");

    const guest = await visitor();
    await guest.goto(view);
    await guest.getByText("2 viewers").waitFor();
    await until(() => colour(guest), "white");
    assert.equal(await guest.getByRole("button", { name: /Release|Extend|Reset|Reload/ }).count(), 0);
    assert.ok(await guest.getByLabel("Device").isDisabled());
    await guest.mouse.click(...(await place(guest, 0.2, 0.15)));
    await page.mouse.click(...(await place(page, 0.8, 0.75)));
    await until(() => colour(guest), "green");
    assert.equal(await seen(), "touchstart Paint,click Paint");
    await guest.getByRole("tab", { name: "Actions" }).click();
    await guest.getByRole("tabpanel").getByText("hostile.html").waitFor();
    await inspect(guest, "view-only");

    await guest.goto(steer);
    const { expires_at: before } = await api("GET", `sessions/${id}`);
    await press(guest, "Extend");
    await until(async () => Date.parse((await api("GET", `sessions/${id}`)).expires_at) - Date.parse(before), 900_000);
    await guest.locator("[name=network]").selectOption("Slow 4G");
    await until(async () => (await api("GET", `sessions/${id}`)).emulation.network.profile, "Slow 4G");
    await go(guest, "/shop.html", "Fernweh");
    await guest.goto(view.replace(/.{4}$/, "oops"));
    await guest.getByText("This link does not work").waitFor();
    await inspect(guest, "bad-link");
    await guest.context().close();

    const secrets = [token, ...[view, steer].map((link) => link.split("#key=")[1])];
    for (const told of [...sockets, ...requests.map((request) => request.url().split("#")[0] + (request.headers().referer ?? ""))]) {
      assert.ok(told.replace(/^ws/, "http").startsWith(farm) && !secrets.some((secret) => told.includes(secret)), told);
    }
  },

  async "vitals and a fork's tree"(page) {
    await page.getByRole("tabpanel").getByText("stock.json").waitFor();
    await page.locator(".vitals > div", { hasText: "LCP" }).getByText(/\d m?s/).waitFor();
    await page.getByText("Fidelity:").waitFor();
    if (shots) await until(() => page.locator(".toasts .notice").count(), 0);
    await until(() => page.getByRole("tabpanel").getByText("…").count(), 0);
    await inspect(page, "live");
    if (shots) { // It takes long, and has tests of its own.
      await press(page, "Verify");
      await page.getByText("CPU slowdown").waitFor();
      await inspect(page, "verify");
      await page.keyboard.press("Escape");
    }
    await api("PATCH", `sessions/${id}/emulation`, { network: "No Throttle" });
    const fork = await api("POST", `sessions/${id}/forks`, {
      goal: { text: "The pack is in" }, strategy: "beam", branches: ["tent", "pack"].map((label) => ({ label, steps: [{ action: "click", target: `#${label}` }] })),
    });
    const winner = page.locator(".branch", { hasText: "Winner" });
    await winner.getByText("1 blocked write").click();
    await winner.getByText("/basket/pack").waitFor();
    await winner.getByAltText("The page of pack").waitFor();
    await inspect(page, "fork");
    const guest = await visitor();
    await guest.goto((await api("GET", `sessions/${id}`)).live_url);
    await guest.getByAltText("The page of pack").waitFor();
    await guest.close();
    await api("DELETE", `sessions/${id}/forks/${fork.id}`);
  },

  async "the lab, and losing the farm for a while"(page) {
    await visit(page, "Lab");
    const row = page.getByRole("row", { name: id });
    await row.getByText("admin · note: <b>checkout</b>").waitFor();
    await row.getByText(/^\d\d:\d\d$/).waitFor();
    await inspect(page, "lab");
    await page.context().setOffline(true);
    await page.getByText("Reconnecting").waitFor();
    await inspect(page, "reconnecting");
    await page.context().setOffline(false);
    await page.getByText("Reconnecting").waitFor({ state: "detached" });
    await row.getByRole("link").click();
  },

  async "a token with no grant, the queue, and a revocation"() {
    const made = await api("POST", "tokens", { owner: "qa", sessions: 1 });
    const page = await visitor();
    await page.addInitScript(() => {
      window.WebSocket = new Proxy(WebSocket, { construct: (real, args) => Object.assign(window, { socket: Reflect.construct(real, args) }).socket });
    });
    await page.goto(farm);
    await page.getByLabel("Token").fill(made.token);
    await page.keyboard.press("Enter");
    await page.getByText("and 1 of other owners").waitFor();
    for (const sign of ["Click the screen to steer", "Number 1 in the queue"]) {
      await visit(page, "Lab");
      await press(page, "New session");
      await page.getByText("Your token may not throttle").waitFor();
      await press(page, "Open session");
      await page.getByText(sign).waitFor();
    }
    await inspect(page, "queued");
    await visit(page, "Lab");
    await page.getByRole("heading", { name: "Queue" }).waitFor();
    await inspect(page, "lab-queue");
    await page.getByRole("link", { name: /^ses_/ }).first().click();
    await page.locator(".tab.current").waitFor();
    await page.evaluate(() => Reflect.get(window, "socket").close());
    await until(() => page.evaluate(() => Reflect.get(window, "socket").readyState), 1);
    await go(page, "/shop.html", "Fernweh");
    await api("DELETE", `tokens/${made.id}`);
    await page.getByText("Your token is no longer accepted").waitFor();
    await page.context().close();
    for (const s of (await api("GET", "sessions")).sessions) if (s.id !== id) await api("DELETE", `sessions/${s.id}`);
  },

  async "signing out of every tab"() {
    const page = await visitor();
    await page.goto(farm);
    await page.getByLabel("Token").fill(token);
    await page.getByLabel("Stay signed in").check();
    await press(page, "Sign in");
    await page.getByRole("button", { name: "Sign out" }).waitFor();
    const other = await page.context().newPage();
    await other.goto(farm);
    await press(other, "Sign out");
    await page.getByLabel("Token").waitFor();
    await page.context().close();
  },

  async releasing(page) {
    await page.locator("canvas").waitFor();
    await press(page, "Release");
    await page.getByRole("dialog").getByRole("button", { name: "Release" }).click();
    await page.getByText("It was released.").waitFor();
    assert.equal((await api("GET", `sessions/${id}`)).state, "ended");
    await inspect(page, "ended");
  },
};
