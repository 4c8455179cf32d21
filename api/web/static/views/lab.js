// The lab at a glance: workers, the CPU ledger, the queue, and who holds what.

import { call, lazily, path, poll } from "../api.js";
import { h, icon, render } from "../dom.js";
import { address, ago, brief, clock, count, ending, now, span } from "../format.js";
import { button, card, chips, confirmed, empty, field, form, heading, loading, pill, table, warning } from "../ui.js";

/** @typedef {import("../types.js").Session} Session */
/** @typedef {import("../types.js").Health} Health */

const shownSessions = 200;
/** To find an owner's ended sessions the farm may read all of the day's, so they are asked for only this often, or when one has ended. */
const endedEveryMs = 30_000;

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default function lab(root, context) {
  const { signal } = context;
  const open = async () => (await lazily(import("./open.js"), signal)).openSession(context);
  const tiles = h("dl", "tiles", figures());
  const rest = h("div", "stack", h("div", "card", loading()));
  root.append(heading("Lab", "Real Chromes on slow phones and slow networks.", button([icon("plus"), "New session"], open)), quickAudit(context), tiles, rest);

  let ended = { at: -Infinity, sessions: /** @type {Session[]} */ ([]) };
  let shown = /** @type {Session[]} */ ([]);
  const readEnded = async () => (ended = { at: performance.now(), sessions: (await call("v1/sessions?state=ended&limit=30", { signal })).sessions });

  const refresh = async () => {
    /** @type {[Health, {sessions: Session[], cursor?: string}, unknown]} */
    const [health, live] = await Promise.all([
      call("v1/health", { signal }), call(`v1/sessions?limit=${shownSessions}`, { signal }), performance.now() - ended.at > endedEveryMs && readEnded(),
    ]);
    if (shown.some(({ id }) => !live.sessions.some((s) => s.id === id))) await readEnded();
    shown = live.sessions;
    const held = live.sessions.filter((s) => s.state !== "queued");
    const queued = live.sessions.filter((s) => s.state === "queued").sort((a, b) => (a.queue_position ?? 0) - (b.queue_position ?? 0));
    const unseen = health.queue.running + health.queue.queued - live.sessions.length;
    render(tiles, figures(health));
    render(rest,
      health.workers.length === 0 && warning(["No worker is running, so sessions will wait. Start one with ", h("code", "", "slowlane worker"), "."]),
      keyed("held", card("Sessions",
        held.length ? heldTable(held, refresh) : empty("screen", "No sessions", "Open one to see a page as a slow phone does, and steer it from here.", button("Open a session", open)),
        unseen > 0 && h("span", "note", live.cursor ? `and ${unseen} more` : `and ${unseen} of other owners`))),
      queued.length > 0 && keyed("queue", card("Queue", queueTable(queued, refresh))),
      health.hosts.length > 0 && keyed("workers", card("Workers", health.hosts.map((host) => ledger(host, health)), h("span", "note", `Slowlane ${health.version}`))),
      ended.sessions.length > 0 && keyed("ended", card("Recently ended", endedTable(ended.sessions.slice(0, 5)))));
  };
  return poll(signal, 2000, refresh);
}

/** What was last typed there. */
let typed = "";

/** The first thing on the first screen: an address, and one button. @param {import("../types.js").Context} context */
function quickAudit({ me }) {
  const url = h("input", { name: "page", value: typed, required: true, inputmode: "url", autocomplete: "url", autocapitalize: "off", spellcheck: "false", placeholder: "https://example.com/" });
  url.oninput = () => (typed = url.value);
  return h("div", "card card-body quick", form(field("See how a page loads on a slow phone, and what to mend first", url), "Audit", async () => {
    const unthrottled = (await me).grants.emulation ? {} : { network: "No Throttle", cpu_rate: 1 };
    location.hash = path`#/audits/${(await call("v1/audits", { method: "POST", body: { url: address(url.value), ...unthrottled, wait_s: 0 } })).id}`;
  }));
}

/** @param {string} key @param {HTMLElement} element */
function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/** @param {Health} [health] */
function figures(health) {
  /** @template T @param {T[]} list @param {(item: T) => number} of */
  const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
  const { workers = [], hosts = [], queue } = health ?? {};
  return [
    ["Leased", sum(workers, (w) => w.leased), `of ${count(sum(workers, (w) => w.slots), "slot")}`],
    ["Warm", sum(workers, (w) => w.warm), "started and waiting"],
    ["Queued", queue?.queued, `room for ${queue?.limit.toLocaleString("en")}`],
    ["CPU charged", brief(sum(hosts, (host) => host.charged_cores)), hosts.some((host) => host.cores === 0) ? "cores, counted by the cluster" : `of ${count(sum(hosts, (host) => host.cores), "core")}`],
  ].map(([name, value, note]) => h("div", "card", h("dt", "", name), h("dd", "figure", health ? value : "–"), h("dd", "note", health ? note : "\u00a0")));
}

/** @param {Session} s */
const named = (s) => [
  h("a", { class: "id", href: path`#/sessions/${s.id}` }, s.id),
  h("span", "note clipped", [s.owner ?? "admin", ...Object.entries(s.labels ?? {}).map(([name, value]) => `${name}: ${value}`)].join(" · ")),
];

/** @param {Session} s @param {() => Promise<void>} refresh */
const release = (s, refresh) =>
  button("Release", () => confirmed("Release this session?", `${s.id} ends at once, and its browser is thrown away.`, "Release",
    () => call(path`v1/sessions/${s.id}`, { method: "DELETE" }).then(refresh)), "small", { "aria-label": `Release ${s.id}` });

/** @param {Session[]} sessions @param {() => Promise<void>} refresh */
const heldTable = (sessions, refresh) =>
  table([["Session and owner", "lead"], ["Conditions"], ["Worker", "wide"], ["Held for", "number wide"], ["Time left", "number"], [" Actions", "end wide"]], sessions.map((s) => ({
    key: s.id,
    cells: [
      named(s), chips(s.emulation), h("span", "id note", s.worker), s.ready_at ? span(now() - Date.parse(s.ready_at)) : "–",
      s.expires_at ? clock(Date.parse(s.expires_at) - now()) : pill("busy", "Starting"), release(s, refresh),
    ],
  })));

/** @param {Session[]} sessions @param {() => Promise<void>} refresh */
const queueTable = (sessions, refresh) =>
  table([["Session and owner", "lead"], ["Conditions", "wide"], ["Waits for"], ["Place", "number"], ["Waited", "number wide"], [" Actions", "end wide"]], sessions.map((s) => ({
    key: s.id, cells: [named(s), chips(s.emulation), s.waiting_for, s.queue_position, span(now() - Date.parse(s.created_at)), release(s, refresh)],
  })));

/** @param {Session[]} sessions */
const endedTable = (sessions) =>
  table([["Session and owner", "lead"], ["Conditions", "wide"], ["Why"], ["Ended", "number"]], sessions.map((s) => ({
    key: s.id, cells: [named(s), chips(s.emulation), ending(s.end_reason), ago(s.ended_at ?? s.created_at)],
  })));

/** One host's page of the CPU ledger, and its workers. @param {import("../types.js").Host} host @param {Health} health */
function ledger(host, health) {
  const whole = Math.max(host.cores, host.charged_cores) || 1;
  /** @param {string} kind @param {number} cores */
  const share = (kind, cores) => h("i", { class: kind, style: { width: `${(cores / whole) * 100}%` } });
  const casual = host.charged_cores - host.reserved_cores;
  return h("div", { class: "host", "data-key": host.name },
    h("div", "ledger",
      h("div", "spread", h("h3", "clipped", host.name),
        host.cores > 0 && host.charged_cores > host.cores + 0.001 ? pill("fair", "Overcharged", "Timings may be too slow") : h("span", "note", host.cores ? count(host.cores, "core") : "counted by the cluster")),
      h("div", "bar thick", share("reserved", host.reserved_cores), share("casual", casual)),
      h("p", "key", h("span", "reserved", `${brief(host.reserved_cores)} reserved`), h("span", "casual", `${brief(casual)} shared`),
        host.cores > 0 && h("span", "", `${brief(Math.max(0, host.cores - host.charged_cores))} free`))),
    h("ul", "workers", health.workers.filter((w) => w.host === host.name).map(worker)));
}

/** @param {import("../types.js").Worker} w */
function worker(w) {
  const slots = Array.from({ length: Math.min(w.slots, 64) }, (_, i) => h("i", i < w.leased ? "reserved" : i < w.leased + w.warm ? "warm" : ""));
  return h("li", { "data-key": w.id },
    h("div", "spread", h("span", "id clipped", w.id), w.draining && pill("fair", "Draining"),
      h("span", "note clipped", [w.driver, w.browser, w.sandbox ? "sandboxed" : "no sandbox"].filter(Boolean).join(" · "))),
    h("div", "slots", slots),
    h("p", "key", h("span", "reserved", `${w.leased} leased`), h("span", "warm", `${w.warm} warm`), h("span", "", `${Math.max(0, w.slots - w.leased - w.warm)} empty`)),
    w.problem && warning(`Its last browser did not start: ${w.problem}`));
}
