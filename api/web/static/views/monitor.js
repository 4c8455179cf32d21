// One monitor: what has changed, and each cell over time.

import { call, download, path, poll } from "../api.js";
import { sweepOf, trendChart } from "../chart.js";
import { h, icon, render } from "../dom.js";
import { ago, capital, coming, count, fileName, metricName, shortURL } from "../format.js";
import { checkbox, select, textInput } from "../forms.js";
import { healthPill, scheduleFields, scheduleOf, showSecret } from "../monitoring.js";
import { button, card, confirmed, empty, field, form, heading, loading, modal, pill, problem, warning } from "../ui.js";

/** @typedef {import("../types.js").Monitor} Monitor */
/** @typedef {import("../types.js").History} History */

/** @type {import("../forms.js").Choice[]} */
const ranges = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"], ["397", "13 months"]];
/** Charts take no more readings than this. Older ones are in the CSV. */
const mostReadings = 60_000;
const changesInView = 5;

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function monitor(root, { signal, id, query }) {
  const route = path`v1/monitors/${id}`;
  const days = query.get("days") ?? "397";
  let chosen = query.get("metric") ?? "";
  const [top, notes, body] = [h("div"), h("div", "stack"), h("div", "stack", h("div", "card", loading()))];
  root.append(top, notes, body);

  let drawn = "";
  async function refresh() {
    /** @type {Monitor} */
    const m = await call(route, { signal });
    chosen ||= m.slower?.[0].metric ?? "lcp";
    render(top, heading(m.name, [healthPill(m), ` ${count(m.cells, "cell")} · `, scheduleOf(m), m.next_run_at && ` · next ${coming(m.next_run_at)}`], actions(m)));
    render(notes, m.reason && problem({ ...m.reason, message: `it has stopped: ${m.reason.message}` }), m.warnings?.map(warning), m.running?.map(underWay));
    const what = JSON.stringify([m.last_run, m.running?.length]);
    if (what !== drawn) body.replaceChildren(...historyCards(await readHistory(), m));
    drawn = what;
  }

  /** @returns {Promise<History>} */
  async function readHistory() {
    /** @param {string} cursor @returns {Promise<History>} */
    const page = (cursor) => call(route + path`/history?metrics=${chosen}&days=${days}&limit=1000&cursor=${cursor}`, { signal });
    let all = await page("");
    while (all.cursor && all.points.length * Math.max(1, all.points[0].cells.length) < mostReadings) {
      const older = await page(all.cursor);
      all = { ...all, points: [...older.points, ...all.points], changes: [...older.changes, ...all.changes], cursor: older.cursor };
    }
    return all;
  }

  /** @param {Record<string, unknown>} settings */
  const change = (settings) => call(route, { method: "PATCH", body: settings }).then((m) => refresh().then(() => m));
  const remove = () => confirmed("Delete this monitor?", "Its history goes with it.", "Delete", () => call(route, { method: "DELETE" }).then(() => (location.hash = "#/monitors")));
  /** @param {Monitor} m */
  const actions = (m) => [
    m.state !== "stopped" && button([icon("play"), "Run now"], runNow, "primary"),
    m.slower && button("Accept", () => change({ accept: true }), "", { title: "Take the pages that have got slower as they now are" }),
    button(m.state === "active" ? "Pause" : "Resume", () => change({ paused: m.state === "active" })), button("Edit", () => edit(m)),
    button([icon("download"), "CSV"], () => download(`${route}/history?format=csv`, fileName(m.name, id, "history.csv"))), button("Delete", remove, "danger"),
  ];

  function runNow() {
    const label = textInput("label", "v2.4.1", { maxlength: 100 });
    const dialog = modal("Run now", form(field("Label, such as what was deployed", label), "Run", async () => {
      await call(`${route}/run`, { method: "POST", body: { label: label.value } });
      dialog.close();
      await refresh();
    }));
  }

  /** @param {Monitor} m */
  function edit(m) {
    const [name, when, silent] = [h("input", { name: "name", maxlength: 100, value: m.name }), scheduleFields(m), checkbox("silent", "Remove the webhook")];
    const dialog = modal("Edit monitor", form([
      field("Name", name), when.elements, m.webhook && silent.element,
      h("p", "note", "To change its pages or conditions, use ", h("code", "", `slowlane monitor change ${id} --plan FILE`), "."),
    ], "Save", async () => {
      const changed = await change({ name: name.value, ...when.read(), ...(silent.box.checked && { webhook_url: "" }) });
      dialog.close();
      showSecret(changed);
    }));
  }

  /** @param {History} history @param {Monitor} m */
  function historyCards(history, m) {
    if (!m.last_run) return [h("div", "card", empty("trend", "No points yet", m.next_run_at ? `Its first run is ${coming(m.next_run_at)}, or when you run it.` : "Run it to see the first."))];
    const metrics = select("metric", [...new Set([...history.metrics, chosen])].map((name) => [name, metricName(name)]), chosen);
    const range = select("days", ranges, days);
    [metrics.ariaLabel, range.ariaLabel] = ["Metric", "Time range"];
    metrics.onchange = range.onchange = () => (location.hash = path`#/monitors/${id}?metric=${metrics.value}&days=${range.value}`);
    return [
      changeList(history.changes.toReversed()),
      card("Over time", [...charts(history, chosen), history.cursor && h("p", "note card-body", "Older points are in the CSV.")], h("div", "actions", metrics, range)),
    ];
  }
  await poll(signal, 2500, refresh);
}

/** @param {import("../types.js").Run} run */
const underWay = (run) => h("div", "notice", h("i", "spinner"), h("p", "",
  h("a", { href: path`#/sweeps/${run.recheck_id ?? run.sweep_id ?? ""}` }, `Run ${run.run}`), run.recheck_id ? " looks different, and is being measured again." : " is being measured."));

/** @param {import("../types.js").Change[]} changes Newest first. */
function changeList(changes) {
  /** @param {import("../types.js").Change} c */
  function item(c) {
    const [sweep, before] = [sweepOf(c.first), c.previous && sweepOf(c.previous) && c.previous.sweep_id];
    return h("li", "",
      h("div", "chips", pill(["recovered", "improved"].includes(c.kind) ? "good" : "poor", capital(c.kind.replace("_", " "))), c.cause === "lab" && pill("fair", "Perhaps the lab")),
      h("div", "", h("p", "", c.message), h("p", "note", ago(c.found.at),
        sweep && [" · ", h("a", { href: sweep }, "Its sweep")], sweep && before && [" · ", h("a", { href: sweep + path`?base=${before}` }, "Against the run before")],
        c.found.recheck_id && sweepOf(c.found) && [" · ", h("a", { href: path`#/sweeps/${c.found.recheck_id}` }, "The second sweep, with reports")])));
  }
  const older = changes.slice(changesInView, 200);
  return card("Changes", changes.length
    ? [h("ol", "changes", changes.slice(0, changesInView).map(item)), older.length > 0 && h("details", "more older", h("summary", "", `${older.length} older`), h("ol", "changes", older.map(item)))]
    : h("p", "note card-body", "None in this time."));
}

/** A group of charts for each page, with one for each of its conditions. @param {History} history @param {string} id */
function charts({ points, changes }, id) {
  /** @param {import("../types.js").Condition} c */
  const conditionOf = (c) => [c.device, c.network, c.cpu_tier ?? `${c.cpu_rate ?? 1}× CPU`, c.users > 1 && `${c.users} users`].filter(Boolean).join(", ");
  /** @type {Map<string, Map<string, import("../chart.js").Entry[]>>} */
  const pages = new Map();
  for (const point of points) {
    if (!point.cells.length) for (const series of [...pages.values()].flatMap((page) => [...page.values()])) series.push({ point });
    for (const cell of point.cells) {
      const page = pages.get(cell.url) ?? new Map();
      const series = page.get(conditionOf(cell)) ?? [];
      series.push({ point, cell });
      pages.set(cell.url, page.set(conditionOf(cell), series));
    }
  }
  if (!pages.size) return [h("p", "nothing", "Nothing was measured in this time.")];
  return [
    h("div", "pages", [...pages].map(([url, page]) => h("section", page.size > 1 || pages.size === 1 ? "whole" : "", h("h3", { class: "clipped", title: url }, shortURL(url)), h("div", "trends", [...page].map(([condition, series]) =>
      trendChart(condition, id, series, changes.filter((c) => c.url === url && c.condition && conditionOf(c.condition) === condition))))))),
    h("p", "note legend", h("span", "", h("i", "dot change poor"), "a change"), h("span", "", h("i", "dot marked fair"), "contended or cut off"),
      h("span", "", h("i", "dot failed poor"), "failed"), h("span", "", "The band is the spread of the runs. A point leads to its sweep for 30 days.")),
  ];
}
