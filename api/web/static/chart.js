// One cell of a monitor over time: its medians, their spread, and what happened.

import { path } from "./api.js";
import { h, render, svg } from "./dom.js";
import { metric, moment, now } from "./format.js";
import { markPill } from "./ui.js";

/** @typedef {{point: import("./types.js").Point, cell?: import("./types.js").Reading}} Entry */

const keptMs = 30 * 86_400_000;
/** With more points than this, only those that need a second look get a dot. */
const mostDots = 60;

/** The address of a run's sweep, while the farm still has that. @param {import("./types.js").Run} run */
export const sweepOf = (run) => run.sweep_id && now() - Date.parse(run.at) < keptMs && path`#/sweeps/${run.sweep_id}`;

/** A round number that is no lower than a value. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** @param {string} title @param {string} id The metric. @param {Entry[]} entries Oldest first. @param {import("./types.js").Change[]} changes */
export function trendChart(title, id, entries, changes) {
  /** The figures of another page are not drawn. @param {Entry} e */
  const valueOf = (e) => (e.cell?.mark?.endsWith("_page") ? undefined : e.cell?.medians?.[id]);
  /** @param {Entry} e */
  const halfSpread = (e) => (e.cell?.spreads?.[id] ?? 0) / 2;
  const times = entries.map((e) => Date.parse(e.point.at));
  const [first, span] = [times[0], (times.at(-1) ?? 0) - times[0]];
  const top = id === "score" ? 100 : ceiling(1.08 * Math.max(id.endsWith("cls") ? 0.01 : 1, ...entries.map((e) => (valueOf(e) ?? 0) + halfSpread(e))));
  const xs = times.map((time) => (span ? 2 + (96 * (time - first)) / span : 50));
  /** @param {number} value */
  const y = (value) => 100 - (100 * Math.max(0, value)) / top;

  // A point with no value breaks the line.
  /** @type {number[][]} */
  const stretches = [[]];
  entries.forEach((e, i) => (valueOf(e) === undefined ? stretches.push([]) : stretches.at(-1)?.push(i)));
  /** @param {number[]} places @param {number} side */
  const line = (places, side) => places.map((i) => `${xs[i].toFixed(2)} ${y((valueOf(entries[i]) ?? 0) + side * halfSpread(entries[i])).toFixed(2)}`).join("L");
  const drawn = stretches.filter((places) => places.length > 1);

  /** The dots of a point, of which a later one lies on top. @param {Entry} e */
  function kindsOf(e) {
    if (!e.cell || ["failed", "unmeasured"].includes(e.cell.status)) return ["failed poor"];
    const change = changes.find((c) => c.first.run === e.point.run && [c, ...(c.also ?? [])].some((shift) => shift.metric === id));
    const missed = e.cell.budgets?.some((b) => b.metric === id && !b.met);
    const own = change ? `change ${["recovered", "improved"].includes(change.kind) ? "good" : "poor"}` : missed ? "poor" : "";
    return [...(e.cell.mark ? [change ? "marked fair ring" : "marked fair"] : []), ...(own || (!e.cell.mark && entries.length <= mostDots) ? [own] : [])];
  }
  /** @param {string} kind @param {number} i */
  const dot = (kind, i) => h("i", { class: `dot ${kind}`, style: { left: `${xs[i]}%`, top: `${y(valueOf(entries[i]) ?? 0)}%` } });
  const labelled = entries.flatMap((e, i) => (e.point.label ? [i] : []));
  /** A label stands left of its line, as far as the label before it. @param {number} i @param {number} n */
  const deploy = (i, n) => h("span", { class: "deploy", style: { right: `${100 - xs[i]}%`, width: `${xs[i] - (xs[labelled[n - 1]] ?? -8)}%` } },
    h("span", "clipped", entries[i].point.label));

  const [cursor, caption] = [h("div", "cursor"), h("figcaption", { role: "status" })];
  let chosen = entries.length - 1;
  /** @param {number} i */
  function choose(i) {
    const { point, cell } = entries[(chosen = Math.min(Math.max(i, 0), entries.length - 1))];
    const [sweep, again, spread] = [sweepOf(point), cell?.again?.[id], cell?.spreads?.[id]];
    const trouble = point.cancelled ? "cancelled" : !cell ? "failed" : (cell.mark ?? (cell.status === "ok" ? "" : cell.status));
    render(cursor, dot("chosen", chosen));
    plot.classList.toggle("leads", Boolean(sweep));
    render(caption,
      h("span", "reading", h("b", "", metric(id, valueOf(entries[chosen]))), trouble && markPill(trouble, cell?.reason ?? point.failure),
        h("span", "note clipped", [spread !== undefined && `spread ${metric(id, spread)}`, again !== undefined && `then ${metric(id, again)}`].filter(Boolean).join(", "))),
      h("span", "note clipped", sweep ? h("a", { href: sweep }, `Run ${point.run}`) : `Run ${point.run}`, ` · ${moment(point.at)}`, point.label && ` · ${point.label}`));
  }
  /** @param {MouseEvent} event */
  function chooseNearest(event) {
    const box = plot.getBoundingClientRect();
    const gaps = xs.map((x) => Math.abs(x - (100 * (event.clientX - box.left)) / box.width));
    choose(gaps.indexOf(Math.min(...gaps)));
  }
  const open = () => caption.querySelector("a")?.click();
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const next = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: entries.length }[event.key];
    if (event.key === "Enter") open();
    if (next === undefined) return;
    event.preventDefault();
    choose(next);
  }
  /** A finger has no hover, so its tap only chooses. @param {PointerEvent} event */
  const onclick = (event) => (chooseNearest(event), event.pointerType !== "touch" && open());
  const plot = h("div", { class: "plot", tabindex: 0, role: "group", "aria-label": `${title}. Arrow keys choose a run, and Enter opens its sweep.`, onpointermove: chooseNearest, onclick, onkeydown },
    [1, 0.5, 0].map((share) => h("span", { class: "level", style: { top: `${y(share * top)}%` } }, h("span", "", share ? metric(id, share * top) : "0"))),
    labelled.map(deploy),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "band", d: drawn.map((places) => `M${line(places, 1)}L${line(places.toReversed(), -1)}Z`).join("") }),
      svg("path", { class: "median", d: drawn.map((places) => `M${line(places, 0)}`).join("") })),
    entries.map((e, i) => kindsOf(e).map((kind) => dot(kind, i))), cursor);
  choose(chosen);
  return h("figure", "trend", h("h3", "clipped", title), plot,
    h("p", "note spread ends", h("span", "", moment(entries[0].point.at)), span > 0 && h("span", "", moment(entries[entries.length - 1].point.at))), caption);
}
