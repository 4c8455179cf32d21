// What the tour of the web page runs on: a site, a browser of its own, and the farm's API.
import assert from "node:assert/strict";
import { mkdir, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const farm = process.env.SLOWLANE_URL ?? "";
export const token = process.env.SLOWLANE_TOKEN ?? "";
/** Where to put a screenshot of every view, if anywhere. */
export const shots = process.env.WEB_SCREENSHOTS;
const patience = Number(process.env.WEB_PATIENCE_MS ?? 90_000);

/** What a tour changes of the site. */
export const behaviour = { delayMs: 0 };
/** What the site was asked. @type {{path: string, headers: import("node:http").IncomingHttpHeaders}[]} */
export const visits = [];

const types = { ".js": "text/javascript", ".html": "text/html", ".css": "text/css", ".svg": "image/svg+xml", ".json": "application/json" };
const server = createServer(async (request, response) => {
  const url = new URL(request.url ?? "", "http://site");
  await sleep(Number(url.searchParams.get("delay")) + (url.pathname.endsWith(".html") ? behaviour.delayMs : 0));
  visits.push({ path: url.pathname, headers: request.headers });
  const content = await readFile(new URL(`../../testdata/web${url.pathname}`, import.meta.url)).catch(() => null);
  response.writeHead(content ? 200 : 404, { "Content-Type": Reflect.get(types, extname(url.pathname)) ?? "text/plain" }).end(content);
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(0)));
export const site = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

const browser = await chromium.launch({ executablePath: process.argv[2] });
/** Uncaught errors and breaches of the page's policy. @type {string[]} */
export const faults = [];
/** @type {import("playwright-core").Request[]} */
export const requests = [];
/** @type {string[]} */
export const sockets = [];

/** A page of somebody who has never been here. */
export async function visitor() {
  const context = await browser.newContext({ viewport: { width: 1360, height: 850 }, reducedMotion: "reduce" });
  context.setDefaultTimeout(patience);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
  page.on("websocket", (socket) => sockets.push(socket.url()));
  page.on("request", (request) => requests.push(request));
  return page;
}

export async function close() {
  await browser.close();
  server.close().closeAllConnections();
}

/** @param {string} method @param {string} route @param {unknown} [body] @returns {Promise<any>} */
export async function api(method, route, body) {
  const reply = await fetch(`${farm}/v1/${route}`, { method, headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
  assert.ok(reply.ok, `${method} ${route}: ${await reply.clone().text()}`);
  return reply.json();
}

/** The old view outlasts a change of address by a moment, and would take what is typed for the next. @param {Page} page @param {() => Promise<unknown>} act */
export async function leave(page, act) {
  const [address, view] = [page.url(), await page.$("main > .view")];
  await act();
  if (await page.evaluate(() => location.href) !== address) await view?.waitForElementState("hidden");
}

/** @param {Page} page @param {string} name */
export const visit = (page, name) => leave(page, () => page.getByRole("navigation").getByRole("link", { name, exact: true }).click());
/** Goes to a place of the page that is open. @param {Page} page @param {string} place */
export const openView = (page, place) => leave(page, () => page.goto(`${farm}/#/${place}`));
/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();
/** The id at the end of the address. @param {Page} page */
export const shownID = (page) => page.url().split("?")[0].split("/").at(-1) ?? "";

/** @param {Page} page @param {string} place */
export async function signIn(page, place, secret = token) {
  await page.goto(`${farm}/#/${place}`);
  await page.getByLabel("Token").fill(secret);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
}

/** Chooses conditions under which a run is short. @param {Page} page */
export async function unthrottle(page) {
  await page.locator("[name=network]").selectOption("No Throttle");
  await page.locator("[name=cpu]").selectOption("1");
}

/** @param {Page} page @param {() => Promise<unknown>} act */
export async function downloaded(page, act) {
  const [file] = await Promise.all([page.waitForEvent("download"), act()]);
  return { name: file.suggestedFilename(), text: await text(await file.createReadStream()) };
}

/** What the lease's own page says. @param {string} id @param {string} script */
export const inLease = async (id, script) => (await api("POST", `sessions/${id}/steps`, { steps: [{ action: "eval", value: script }], snapshot: "none" })).results[0].value;

/** Waits until read gives want. @param {() => Promise<unknown>} read @param {unknown} want */
export async function until(read, want) {
  for (const end = Date.now() + patience; ; await sleep(100)) {
    try {
      return assert.deepEqual(await read(), want);
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/** Holds a view to axe-core in both colour schemes and to a phone's width, and takes its screenshots. @param {Page} page @param {string} name */
export async function inspect(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await (await page.context().newCDPSession(page)).send("Runtime.evaluate", { expression: axe.source });
  if (shots) await mkdir(shots, { recursive: true });
  /** @param {string} look */
  const shoot = async (look) => shots && page.screenshot({ path: `${shots}/${name}-${look}.png`, fullPage: true });
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    const options = { resultTypes: ["violations"], ...(colorScheme === "dark" && { runOnly: ["color-contrast"] }) };
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate((o) => Reflect.get(window, "axe").run(o), options);
    for (const v of violations.filter(({ impact }) => impact === "serious" || impact === "critical")) {
      faults.push(`${name}, ${colorScheme}: ${v.id} at ${v.nodes.slice(0, 3).map((node) => `${node.target}: ${node.failureSummary}`).join("; ")}`);
    }
    await shoot(colorScheme);
  }
  await page.setViewportSize({ width: 390, height: 800 });
  const excess = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  if (excess > 0) faults.push(`${name} is ${excess} px too wide for a phone`);
  await shoot("narrow");
  await page.setViewportSize({ width: 1360, height: 850 });
}
