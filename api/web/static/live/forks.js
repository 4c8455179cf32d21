// A session's forks, each as a tree of branches.

import { call, path, poll } from "../api.js";
import { h, icon, render } from "../dom.js";
import { ago, brief, count, duration, sentence, shortURL } from "../format.js";
import { card, pill, problem } from "../ui.js";

/**
 * @typedef {{method: string, url: string, reason: string}} Write
 * @typedef {{id: string, parent_id?: string, label?: string, state: string, score: number, reasons?: {reason: string, points: number}[], goal_reached: boolean,
 *   url?: string, title?: string, steps_done: number, steps_total: number, failure?: {message: string}, blocked_writes: number,
 *   held_back?: Write[], thumbnail?: string}} Branch
 * @typedef {{id: string, state: string, winner: string, committed?: string, url: string, strategy: string, branches: Branch[], created_at: string,
 *   telemetry: {speculation_ms: number}}} Fork
 */

/** @param {string} sessionID @param {AbortSignal} signal @param {(count: number) => void} counted */
export function forks(sessionID, signal, counted) {
  const element = h("div", { class: "stack", id: "forks", tabindex: -1 });
  const route = path`v1/sessions/${sessionID}/forks`;
  let [seen, pictured] = ["", /** @type {Fork[]} */ ([])];
  poll(signal, 2000, async () => {
    // Pictures cost the browser something, so they are asked for only when a branch has moved.
    /** @type {Fork[]} */
    const all = (await call(route, { signal })).forks ?? [];
    const now = JSON.stringify(all.map((f) => [f.id, f.state, f.winner, f.branches.map((b) => [b.state, b.steps_done, b.url, b.score])]));
    if (now !== seen && all.length) pictured = (await call(`${route}?thumbnails=true`, { signal })).forks;
    seen = now;
    counted(pictured.length);
    render(element, pictured.map(tree));
  }).catch((error) => error.status !== 410 && render(element, problem(error)));
  return element;
}

/** @param {Fork} fork */
function tree(fork) {
  /** @param {string} parent @returns {import("../dom.js").Child} */
  const level = (parent) => {
    const children = fork.branches.filter((b) => (b.parent_id ?? "") === parent);
    return children.length > 0 && h("ul", "", children.map((b) => h("li", { "data-key": b.id }, branch(fork, b), level(b.id))));
  };
  const tone = { open: "busy", committing: "busy", committed: "good", diverged: "fair", failed: "poor" }[fork.state] ?? "";
  const whole = card("Fork",
    h("div", { class: "scrolls tree", tabindex: 0, role: "group", "aria-label": `Branches of ${fork.id}` },
      h("div", "trunk", h("span", { class: "chip", title: fork.url }, icon("fork"), h("span", "clipped", shortURL(fork.url))), level(""))),
    h("div", "actions",
      h("span", "note", `${count(fork.branches.length, "branch", "branches")} in ${duration(fork.telemetry.speculation_ms)} · strategy ${fork.strategy} · ${ago(fork.created_at)}`),
      pill(tone, fork.state)));
  whole.dataset.key = fork.id;
  return whole;
}

/** @param {Fork} fork @param {Branch} b */
function branch(fork, b) {
  const writes = (b.held_back ?? []).filter((w) => w.reason !== "analytics");
  const name = b.label || b.id;
  return h("div", b.id === fork.winner ? "branch winner" : "branch",
    h("div", "thumbnail", b.thumbnail?.startsWith("data:image/") ? h("img", { src: b.thumbnail, alt: `The page of ${name}` }) : h("span", "note", "No picture")),
    h("div", "spread", h("h3", { class: "clipped", title: name }, name), h("b", { title: "Score" }, h("span", "unseen", "Score "), brief(b.score))),
    h("div", "chips",
      b.id === fork.winner && pill("good", "Winner"), b.id === fork.committed && pill("good", "Committed"), b.goal_reached && b.id !== fork.winner && pill("good", "Goal"),
      pill({ failed: "poor", running: "busy", pruned: "fair" }[b.state] ?? "", `${b.state}, ${b.steps_done} of ${count(b.steps_total, "step")}`)),
    b.failure && h("p", "note", sentence(b.failure.message)),
    writes.length
      ? h("details", "", h("summary", "", count(b.blocked_writes, "blocked write")), h("ul", "note", writes.map((w) => h("li", "", h("code", "", w.method), " ", shortURL(w.url)))))
      : h("p", "note", "No blocked writes"),
    Boolean(b.reasons?.length) && h("details", "", h("summary", "", "Why this score"),
      h("ul", "note", b.reasons?.map((r) => h("li", "spread", h("span", "", r.reason), h("span", "", (r.points > 0 ? "+" : "") + brief(r.points)))))));
}
