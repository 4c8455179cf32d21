// A session: its live view while it runs, and what it waits for or why it ended.

import { base, call, lazily, link, path, poll, presets } from "../api.js";
import { h, icon, part, render } from "../dom.js";
import { clock, count, ending, now, sentence } from "../format.js";
import { button, chips, confirmed, copyButton, empty, loading, modal, pill, problem, toast } from "../ui.js";

/** @typedef {import("../types.js").Session} Session */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function session(root, context) {
  const { signal, id } = context;
  const route = path`v1/sessions/${id}`;
  const [top, body] = [h("div", "heading session-head"), h("div", "stack", h("div", "card", loading()))];
  root.classList.add("roomy");
  root.append(top, body);
  document.title = `${id} · Slowlane`;

  /** @type {Session} */
  let current;
  /** @type {AbortController | undefined} */
  let watching;
  let forks = 0;
  /** Those of the tab that is shown, which may have its own. @type {import("../types.js").Emulation | undefined} */
  let inForce;
  const parts = Promise.all([lazily(import("../live/workbench.js"), signal), presets(signal), context.me]);
  parts.catch(() => {}); // It is awaited below.

  /** @param {Session} s */
  async function show(s) {
    if (current?.state === "ended") return; // an answer that was overtaken
    current = s;
    drawTop();
    if (s.state !== "ready") {
      watching?.abort();
      render(body, h("div", { class: "card", "data-key": s.state }, standby(s)));
    } else if (!watching) {
      watching = new AbortController();
      const until = AbortSignal.any([signal, watching.signal]);
      const [{ workbench }, offered, me] = await parts;
      if (!until.aborted) body.replaceChildren(...workbench({ session: s, presets: offered, me, signal: until, refresh, forked: (n) => (forks = n), changed }));
    }
  }
  /** @param {import("../types.js").Emulation} conditions */
  const changed = (conditions) => ((inForce = conditions), drawTop());
  const refresh = async () => show(await call(route, { signal }));

  function drawTop() {
    const s = current;
    const left = s.state === "ready" && s.expires_at ? Date.parse(s.expires_at) - now() : null;
    const mine = !link || Boolean(s.live_url);
    render(top,
      h("div", "session-name", h("h1", "id", s.id), s.state === "ready" ? pill("good", "Live") : pill(s.state === "ended" ? "" : "busy", s.state), chips((s.state === "ready" && inForce) || s.emulation),
        left !== null && forks > 0 && button([icon("fork"), count(forks, "fork")], () => part("forks").focus(), "small")),
      h("div", "actions",
        left !== null && h("span", left < 60_000 ? "time-left poor" : "time-left", icon("clock"), `${clock(left)} left`),
        left !== null && mine && button("Extend", extend, "", { title: "Add 15 minutes" }),
        left !== null && !link && button([icon("gauge"), "Audit"], audit, "", { title: "Audit this page, with its login and conditions" }),
        s.state !== "ended" && button([icon("share"), "Share"], () => share(s)),
        s.state !== "ended" && mine && button("Release", release, "danger")));
  }

  async function extend() {
    const [, offered, me] = await parts;
    const life = (Date.parse(current.expires_at ?? "") - Date.parse(current.ready_at ?? "")) / 1000;
    const room = Math.floor(Math.min(offered.max_ttl_s, me.quotas?.max_ttl_s ?? Infinity) - life);
    if (room < 1) throw new Error(`it already lasts ${clock(life * 1000)}, which is the longest that you may keep a session`);
    const added = Math.min(900, room);
    await show(await call(`${route}/extend`, { method: "POST", body: { ttl_s: added } }));
    toast(`Extended by ${clock(added * 1000)}.`);
  }
  async function audit() {
    location.hash = path`#/audits/${(await call("v1/audits", { method: "POST", body: { session_id: id, wait_s: 0 } })).id}`;
  }
  const release = () =>
    confirmed("Release this session?", "It ends at once for everybody, and its browser is thrown away.", "Release", async () => show(await call(route, { method: "DELETE" })));

  const ticking = setInterval(() => current && drawTop(), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  await poll(signal, 400, () => refresh().then(() => current.state === "queued" || current.state === "starting"));
  await poll(signal, 3000, async () => current.state !== "ended" && refresh());

  // Its videos are stored a moment after its end.
  const [filmed, giveUpAt] = [h("div", "stack"), Date.now() + 30_000];
  root.append(filmed);
  await poll(signal, 1500, async () => {
    if (!current.video || link) return false;
    /** @type {{id: string, kind: string}[]} */
    const files = (await call(path`v1/artifacts?session_id=${id}`, { signal })).artifacts ?? [];
    const ids = files.filter((file) => file.kind === "video").map((file) => file.id).reverse();
    if (ids.length > filmed.querySelectorAll("video").length) filmed.replaceChildren((await lazily(import("../video.js"), signal)).videos("Video", ids, signal));
    return Date.now() < giveUpAt;
  });
}

/** @param {Session} s */
function standby(s) {
  if (s.state === "ended") {
    return [
      empty("clock", "This session has ended", ending(s.end_reason), !link && h("a", { class: "button", href: `${base}#/` }, "Back to the lab")),
      s.failure && h("div", "card-body", problem(s.failure)),
    ];
  }
  const [title, text] = s.state === "queued"
    ? [`Number ${s.queue_position} in the queue`, sentence(`it waits for ${s.waiting_for ?? "a browser"}`)]
    : ["Starting a browser", "It gets its conditions, and loads the first page under them."];
  return h("div", { class: "empty", role: "status" }, h("i", "spinner"), h("p", "empty-title", title), h("p", "", text));
}

/** @param {Session} s */
function share(s) {
  const links = [
    ["View-only link", "Shows the screen, console, requests and actions. It cannot steer.", s.view_url],
    ["Steering link", "Whoever has it can do in this session all that you can.", s.live_url],
    ["CDP address", "For Puppeteer, Playwright or chromedp.", s.cdp_url],
  ];
  modal("Share this session", h("div", "form", links.map(([name = "", text, url]) => url &&
    h("div", "field", h("span", "", name),
      h("div", "joined", h("input", { readonly: true, value: url, "aria-label": name, onfocus: (/** @type {any} */ e) => e.target.select() }), copyButton(() => url, name)),
      h("p", "note", text))),
  h("p", "note", "No token is needed. Each opens this session only, and ends with it.")));
}
