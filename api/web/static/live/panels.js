// What the page does, beside its screen: vitals, the console, the waterfall and the action log.

import { ApiError, call, path, poll } from "../api.js";
import { h, render } from "../dom.js";
import { count, duration, metric, sentence, shortURL, size } from "../format.js";
import { card, pill, problem, tabs } from "../ui.js";

/** @typedef {{id: string, signal: AbortSignal, tab: () => number}} Source The session, and the tab that is shown. */
/** @typedef {(what: string, query: string) => Promise<any>} Observe */

const everyMs = 1000;
/** The newest rows that a panel shows, and the requests that its totals count. */
const [maxRows, maxRequests] = [300, 20_000];

/** @param {Source} source @param {AbortSignal} signal @returns {Observe} */
const observer = (source, signal) => (what, query) => call(path`v1/sessions/${source.id}/observe/${what}?max_chars=40000&` + query, { signal });

/** @param {Source} source */
export function vitals(source) {
  const [list, fidelity] = [h("dl", "vitals"), h("span")];
  /** @param {any} reply @param {string} [reason] */
  const draw = (reply, reason) => {
    render(list, ["ttfb", "fcp", "lcp", "cls", "inp"].map((id) => {
      const v = reply?.vitals[id];
      const [tone, word] = /** @type {Record<string, string[]>} */ ({ good: ["good", "good"], "needs-improvement": ["fair", "fair"], poor: ["poor", "poor"] })[v?.rating] ?? [];
      return h("div", { class: tone, title: v?.reason ?? v?.element_selector ?? reason }, h("dt", "", id.toUpperCase()), h("dd", "figure", metric(id, v?.value)), h("dd", "note", word ?? "none yet"));
    }));
    render(fidelity,
      reply?.warning && pill("", "Conditions changed", sentence(reply.warning)), " ",
      reply && pill(reply.fidelity.status === "ok" ? "good" : "fair", `Fidelity: ${reply.fidelity.status}`, sentence(reply.fidelity.reason ?? "the page had the CPU that it was due")));
  };
  draw(null);
  poll(source.signal, everyMs, async () => {
    try {
      if (source.tab()) draw(await observer(source, source.signal)("vitals", `tab_id=${source.tab()}`));
    } catch (error) { // No page yet, a dialog, a navigation: the next look may do better.
      if (error instanceof ApiError && error.code === "no_page") draw(null, sentence(error.message));
    }
  });
  return card("Vitals", list, fidelity);
}

/** @param {Source} source */
export function records(source) {
  let leaving = new AbortController();
  const panels = { Network: network, Console: logs, Actions: actions };
  return h("section", { class: "card records", "aria-label": "Records" }, tabs("Records", Object.keys(panels), (name, panel) => {
    leaving.abort();
    leaving = new AbortController();
    const signal = AbortSignal.any([source.signal, leaving.signal]);
    const next = panels[/** @type {keyof typeof panels} */ (name)](observer(source, signal), source);
    poll(signal, everyMs, async () => {
      const content = await next();
      if (signal.aborted) return;
      const atEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 24;
      render(panel, content);
      if (atEnd && name !== "Network") panel.scrollTop = panel.scrollHeight;
    }).catch((error) => render(panel, h("div", "card-body", problem(error))));
  }));
}

/**
 * Reads entries into kept, by their number, from after on.
 * @param {Observe} observe @param {string} what @param {string} list The field that has them.
 * @param {(entry: any) => number} number @param {Map<number, any>} kept @param {number} after
 */
async function gather(observe, what, list, number, kept, after = Math.max(0, ...kept.keys())) {
  // By cursor and to the end: a lease keeps only so many unfinished replies, an agent's among them.
  for (let query = `after=${after}`; query; ) {
    const reply = await observe(what, query).catch((error) => {
      if (error.code === "cursor_expired") return {}; // The next look goes on from here.
      throw error;
    });
    for (const entry of reply[list] ?? []) kept.set(number(entry), entry);
    query = reply.cursor ? path`cursor=${reply.cursor}` : "";
  }
  for (const old of [...kept.keys()].slice(0, list === "requests" ? -maxRequests : -maxRows)) kept.delete(old);
  return [...kept.values()];
}

/** @param {string} text */
const nothing = (text) => h("p", "nothing", text);
/** @param {string} time */
const at = (time) => h("time", "note", new Date(time).toLocaleTimeString("en-GB"));

/** @param {Observe} observe */
function logs(observe) {
  const kept = new Map();
  return async () => {
    // The last one is read again, as its count may have grown.
    const entries = await gather(observe, "logs", "logs", (e) => e.id, kept, Math.max(1, ...kept.keys()) - 1);
    if (!entries.length) return nothing("The console is empty.");
    return h("ol", "lines", entries.map((e) => {
      const tone = e.level === "error" ? "poor" : e.level === "warning" ? "fair" : "";
      return h("li", { class: tone, "data-key": e.id, title: e.at }, at(e.time), h("span", "said", tone && h("b", "", `${e.level} `), e.text), e.count && pill("", `${e.count}×`));
    }));
  };
}

/** @param {Observe} observe */
function actions(observe) {
  const kept = new Map();
  return async () => {
    const entries = await gather(observe, "actions", "actions", (a) => a.seq, kept);
    if (!entries.length) return nothing("No steps yet. Those of agents, and of the address bar, appear here.");
    return h("ol", "lines", entries.map((a) =>
      h("li", { class: a.error && "poor", "data-key": a.seq, title: a.url }, at(a.time),
        h("span", "said", h("b", "", a.action), " ", [a.element, a.value, ...(a.files ?? [])].filter(Boolean).join(" ")), a.error && pill("poor", a.error))));
  };
}

/** @type {Record<string, string>} */
const kinds = { document: "document", script: "js", stylesheet: "css", image: "img", font: "font" };
const streams = ["eventsource", "websocket", "media"];

/** @param {Observe} observe @param {Source} source */
function network(observe, source) {
  const kept = new Map();
  return async () => {
    // Requests in flight are read again, but for streams that have fallen far behind.
    const open = [...kept].find(([, r], i) => r.duration_ms === null && !r.error && (i >= kept.size - 100 || !streams.includes(r.type)));
    const all = await gather(observe, "network_waterfall", "requests", (r) => Number(r.id.slice(1)), kept, open && open[0] - 1);
    const inTab = all.filter((r) => !r.tab_id || r.tab_id === source.tab());
    const rows = inTab.slice(Math.max(0, inTab.findLastIndex((r) => r.type === "document" && r.start_ms === 0)));
    if (!rows.length) return nothing("No requests yet.");
    const end = Math.max(1, ...rows.map((r) => r.start_ms + (r.duration_ms ?? r.ttfb_ms ?? 0)));
    return [
      h("p", "note totals", `${count(rows.length, "request")} · ${size(rows.reduce((sum, r) => sum + r.transfer_bytes, 0))} · ${duration(end)}`,
        rows.length > maxRows && ` · the newest ${maxRows} are listed`),
      h("ol", "requests", rows.slice(-maxRows).map((r) => {
        const length = r.duration_ms ?? end - r.start_ms;
        const style = { left: `${(r.start_ms / end) * 100}%`, width: `${(length / end) * 100}%`, "--wait": `${Math.min(1, (r.ttfb_ms ?? length) / (length || 1)) * 100}%` };
        const failed = r.error || r.status >= 400;
        return h("li", { "data-key": r.id, title: `${r.method} ${r.url}\n${r.error ?? r.status ?? "in flight"}` },
          h("span", "clipped", failed && [pill("poor", r.status || r.error.replace(/^net::ERR_| \(.*/g, "").replaceAll("_", " ").toLowerCase()), " "], shortURL(r.url).replace(/^[^?]*\/(?=[^/?])/, "")),
          h("span", "note", r.cache ? "cached" : size(r.transfer_bytes)), h("span", "note", r.duration_ms === null ? "…" : duration(r.duration_ms)),
          h("span", "track", h("i", { class: kinds[r.type] ?? "other", style })));
      })),
    ];
  };
}
