// Several loads on one time axis: as filmstrips, and as a replay.

import { path } from "./api.js";
import { h, icon, render } from "./dom.js";
import { brief, duration, metric } from "./format.js";
import { button, card, chips, outcome } from "./ui.js";

/** @typedef {{time_ms: number, jpeg: string}} Frame */
/** @typedef {{audit: import("./types.js").Audit, frames: Frame[]}} Lane */

const mostColumns = 12;

/** @param {Lane} lane @param {string} id */
const value = (lane, id) => lane.audit.report?.metrics.find((m) => m.id === id)?.value_ms;

/** When the last screen stops changing. @param {Lane[]} lanes */
const endOf = (lanes) => Math.max(100, ...lanes.flatMap((lane) => [lane.frames.at(-1)?.time_ms ?? 0, value(lane, "lcp") ?? 0]));

/** @param {Lane} lane @param {number} ms */
const frameAt = (lane, ms) => lane.frames.findLast((frame) => frame.time_ms <= ms);

/** @param {Lane} lane @param {number} ms @param {string} [kind] */
function picture(lane, ms, kind = "") {
  const frame = frameAt(lane, ms);
  const { width = 4, height = 3 } = lane.audit.metadata?.conditions.viewport ?? {};
  return h("div", { class: `shot ${kind}`, style: { "--ratio": width / height } },
    frame && h("img", { src: `data:image/jpeg;base64,${frame.jpeg}`, alt: `The screen after ${duration(ms)}` }));
}

/** @param {Lane[]} lanes */
export function filmstrips(lanes) {
  const end = endOf(lanes);
  const step = [20, 50, 100, 200, 250, 500, 750, 1000, 1500, 2000, 3000, 5000, 10_000].find((ms) => ms * mostColumns >= end) ?? 20_000;
  const times = Array.from({ length: Math.max(8, Math.ceil(end / step)) }, (_, i) => (i + 1) * step);
  /** @param {Lane} lane @param {number} ms */
  const paints = (lane, ms) => ["fcp", "lcp"].filter((id) => Math.ceil((value(lane, id) ?? -1) / step) === ms / step);
  /** @param {Lane} lane */
  const about = (lane) => h("th", { scope: "row" },
    h("div", "spread", outcome(lane.audit.report, lane.audit.metadata?.fidelity), h("a", { href: path`#/audits/${lane.audit.id}` }, "Full report")),
    lane.audit.metadata && chips(lane.audit.metadata.conditions),
    h("p", "note", ["fcp", "lcp", "tbt"].map((id) => h("span", "", `${id.toUpperCase()} ${metric(id, value(lane, id))} `))));
  /** @param {Lane} lane */
  const cells = (lane) => lane.frames.length === 0
    ? h("td", { colspan: times.length, class: "nothing" }, "This audit has no filmstrip, or it is no longer stored.")
    : times.map((ms) => h("td", "", picture(lane, ms, frameAt(lane, ms) !== frameAt(lane, ms - step) && ms >= (value(lane, "fcp") ?? 0) ? "changed" : ""),
      h("span", "paints", paints(lane, ms).map((id) => h("b", id, id.toUpperCase())))));
  return card("Filmstrips",
    h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Filmstrips" }, h("table", { class: "filmstrips", style: { "--columns": times.length } },
      h("thead", "", h("tr", "", h("th", { scope: "col" }, "Conditions"), times.map((ms) => h("th", { scope: "col" }, `${brief(ms / 1000)} s`)))),
      h("tbody", "", lanes.map((lane) => h("tr", "", about(lane), cells(lane)))))),
    h("span", "note", "An outline marks a change"));
}

/** @param {Lane[]} lanes @param {AbortSignal} signal */
export function replay(lanes, signal) {
  const end = Math.ceil(endOf(lanes) / 10) * 10;
  const [screens, now] = [h("div", "screens"), h("span", "now")];
  const slider = h("input", { type: "range", min: 0, max: end, step: 10, value: end, "aria-label": "Time since the navigation began" });
  /** When the replay would have been at 0, while it plays. @type {number | null} */
  let origin = null;

  function draw() {
    const ms = slider.valueAsNumber;
    slider.ariaValueText = now.textContent = `${(ms / 1000).toFixed(2)} s`;
    render(play, origin === null ? [icon("play"), "Play"] : [icon("pause"), "Pause"]);
    render(screens, lanes.map((lane) => h("figure", "", picture(lane, ms), h("figcaption", "", lane.audit.metadata && chips(lane.audit.metadata.conditions)))));
  }
  function advance() {
    if (origin === null || signal.aborted) return;
    slider.valueAsNumber = performance.now() - origin;
    if (slider.valueAsNumber >= end) origin = null;
    draw();
    requestAnimationFrame(advance);
  }
  const play = button("", () => {
    origin = origin === null ? performance.now() - (slider.valueAsNumber % end) : null;
    draw();
    advance();
  }, "play", { repeats: true });
  slider.oninput = () => {
    origin = null;
    draw();
  };
  draw();
  return card("Replay", h("div", "card-body form", h("div", "joined", play, slider, now), screens));
}
