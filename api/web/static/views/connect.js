// Lines to paste, with this farm's address in them. The token stays out: they read it from the environment.

import { base, presets } from "../api.js";
import { conditionFields, grantNote, slowPhone } from "../conditions.js";
import { h, render } from "../dom.js";
import { card, copyButton, heading, loading, tabs, warning } from "../ui.js";

/** @typedef {[title: string, code: string]} Snippet */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function connect(root, { signal, me }) {
  const body = h("div", "stack", h("div", "card", loading()));
  root.append(heading("Connect", "Point the tools that you already use at this farm. Each connection gets a fresh Chrome under these conditions."), body);
  const [offered, caller] = await Promise.all([presets(signal), me]);
  const fields = conditionFields(offered, slowPhone, caller.grants.emulation);
  const all = () => snippets(fields.read(), !caller.open);
  let draw = () => {};
  const clients = tabs("Clients", Object.keys(all()), (name, panel) => {
    draw = () => render(panel, h("div", "card-body form",
      !caller.grants.cdp && ["Puppeteer", "Playwright", "chromedp"].includes(name) && warning("Your token was not granted raw CDP, which this client needs."),
      all()[name].map(([title, code]) =>
        h("div", "snippet", h("div", "spread", h("h3", "", title), copyButton(() => code, title)), h("pre", { tabindex: 0 }, h("code", "", code))))));
    draw();
  });
  body.replaceChildren(
    card("Conditions", h("div", { class: "card-body form", onchange: () => draw() }, h("div", "fields", fields.basic), grantNote(caller)),
      !caller.open && h("span", "note", "The lines read your token from ", h("code", "", "SLOWLANE_TOKEN"))),
    h("section", { class: "card", "aria-label": "Clients" }, clients));
}

/** @param {Record<string, any>} asked @param {boolean} guarded Whether the farm has a token. @returns {Record<string, Snippet[]>} */
function snippets(asked, guarded) {
  // A session is unthrottled unless it is told, and an audit is throttled unless it is told. So all is said but the usual engine.
  const conditions = Object.fromEntries(Object.entries(asked).filter(([, value]) => value !== "cdp"));
  const farm = base.href.replace(/\/$/, "");
  const socket = `${farm.replace(/^http/, "ws")}/chromium?${new URLSearchParams(conditions)}`;
  const inNode = guarded ? `\`${socket}&token=\${encodeURIComponent(process.env.SLOWLANE_TOKEN)}\`` : `"${socket}"`;
  const inGo = guarded ? `"${socket}&token=" +\n\turl.QueryEscape(os.Getenv("SLOWLANE_TOKEN"))` : `"${socket}"`;
  const header = guarded ? ' \\\n  -H "Authorization: Bearer $SLOWLANE_TOKEN"' : "";
  const json = JSON.stringify({ url: "https://example.com/", ...conditions });
  const flags = Object.entries(conditions).map(([name, value]) => `--${name.replaceAll("_", "-")} ${/ /.test(value) ? `'${value}'` : value}`).join(" ");
  /** @param {object} server */
  const config = (server) => JSON.stringify({ mcpServers: { slowlane: server } }, null, 2);
  return {
    Puppeteer: [["Lease on connect, release on disconnect", `import puppeteer from "puppeteer-core";

const browserWSEndpoint = ${inNode};
const browser = await puppeteer.connect({ browserWSEndpoint });
const page = await browser.newPage();
await page.goto("https://example.com/");
console.log(await page.title());
await browser.close();`]],
    Playwright: [["Lease on connect, release on disconnect", `import { chromium } from "playwright-core";

const endpoint = ${inNode};
const browser = await chromium.connectOverCDP(endpoint);
const page = await browser.contexts()[0].newPage();
await page.goto("https://example.com/");
console.log(await page.title());
await browser.close();`]],
    chromedp: [["With github.com/chromedp/chromedp/remote", `endpoint := ${inGo}
ctx, release := remote.NewAllocator(context.Background(), endpoint, remote.NoModifyURL)
defer release()
ctx, closeTab := chromedp.NewContext(ctx)
defer closeTab()
err := chromedp.Do(ctx, chromedp.Navigate("https://example.com/"))`]],
    curl: [
      ["Open a session; the reply has its cdp_url and live_url", `curl ${farm}/v1/sessions${header} \\\n  -d '${json}'`],
      ["Audit a page", `curl ${farm}/v1/audits${header} \\\n  -d '${json}'`],
    ],
    MCP: [
      ["Over HTTP", config({ type: "http", url: `${farm}/mcp`, headers: guarded ? { Authorization: "Bearer YOUR_TOKEN" } : undefined })],
      ["Over stdio", config({ command: "slowlane", args: ["mcp"], env: { SLOWLANE_URL: farm, SLOWLANE_TOKEN: guarded ? "YOUR_TOKEN" : undefined } })],
    ],
    "Command line": [["Audit a page on this farm", `export SLOWLANE_URL=${farm}\nslowlane audit https://example.com/ ${flags}`]],
  };
}
