// One sweep: its progress, and its report or its comparison with another, as the farm draws them.

import { ApiError, call, download, path, persist, poll, request } from "../api.js";
import { h, icon, render } from "../dom.js";
import { ago, count, fileName, moment, span } from "../format.js";
import { offer, select, sent } from "../forms.js";
import { reportView } from "../report.js";
import { button, confirmed, empty, heading, loading, modal, problem, progress } from "../ui.js";

/** @typedef {import("../types.js").Sweep} Sweep */

const formats = [["html", "HTML", "html"], ["json", "JSON", "json"], ["csv", "CSV", "csv"], ["junit", "JUnit", "xml"]];

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function sweep(root, { signal, id, query }) {
  const route = path`v1/sweeps/${id}`;
  /** @param {string} from */
  const text = async (from) => (await request(from, { signal, slow: true })).text();
  const [top, about, state, body] = [h("div"), h("div", "stack"), h("div", "stack"), h("div", "card card-body", loading())];
  root.append(top, about, state, body);
  const view = reportView(async (audit) => {
    const cell = reportView();
    cell.show(await text(audit));
    modal("The cell's median run", cell.element).classList.add("huge");
  });
  /** @type {[string, {sweeps: Sweep[]}, Sweep]} */
  const [css, { sweeps }, own] = await persist(signal, () =>
    Promise.all([text(new URL("../sweep.css", import.meta.url).href), call("v1/sweeps?limit=100", { signal }), call(route, { signal })]));

  /** The two that are compared, the older first. @type {Sweep[] | undefined} */
  let pair;
  /** @param {string} format */
  const reportIn = (format) => (pair ? path`v1/sweeps/${pair[1].id}/compare?base=${pair[0].id}&format=${format}` : route + path`/report?format=${format}`);
  /** @param {unknown} error */
  function refuse(error) {
    if (!(error instanceof ApiError) || error.passing) throw error;
    pair = undefined;
    render(about, problem({ message: `these two cannot be compared: ${error.message}`, hint: error.hint }));
  }
  const base = query.get("base") ?? "";
  if (base) {
    await call(path`v1/sweeps/${base}`, { signal }).then((other) => {
      pair = [other, own].sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
      render(about, h("p", "notice sides", pair.map((s, i) => h("span", "", h("b", "", i ? "Head, the newer: " : "Base, the older: "), `${s.name || s.id}, ${moment(s.created_at)}`))));
    }, refuse);
  }
  const others = sweeps.filter((s) => s.id !== id && s.progress.done > 0 && !s.variants);
  /** @type {[string, string][]} */
  const bases = others.map((s) => [s.id, `Against ${s.name || s.id}, ${ago(s.created_at)}`]);
  if (base && !others.some((s) => s.id === base)) bases.push([base, `Against ${base}`]);
  const compare = select("base", [["", "No comparison"], ...bases], base);
  compare.ariaLabel = "Compare with another sweep";
  compare.onchange = () => (location.hash = path`#/sweeps/${id}` + (compare.value && path`?base=${compare.value}`));
  const cancel = () => confirmed("Cancel this sweep?", "The runs so far are kept, and no more are taken.", "Cancel sweep", () => call(route, { method: "DELETE" }));
  /** @param {string} section */
  const again = async (section) => offer(section, sent.get(id) ?? requestFrom(await call(`${route}/report`, { signal, slow: true })));

  top.append(heading(own.name || "Sweep", [
    h("span", "id", id), ` · ${count(own.pages, "page")}, ${count(own.cells, "cell")} · started ${ago(own.created_at)}`,
    own.monitor_id && [" by ", h("a", { href: path`#/monitors/${own.monitor_id}` }, "its monitor")],
  ],
  bases.length > 0 && !own.variants && compare, button([icon("reload"), "Run again"], () => again(own.variants ? "compare" : "sweeps")),
  !own.variants && !own.monitor_id && button([icon("trend"), "Watch"], () => again("monitors"), "", { title: "Run this plan on a schedule" }),
  h("div", "actions", formats.map(([format, label, extension]) =>
    button([icon("download"), label], () => download(reportIn(format), fileName(own.name ?? "", id, `${pair ? "comparison" : "sweep"}.${extension}`)))))));

  let drawn = { what: "", notBefore: 0 };
  await poll(signal, 1000, async () => {
    /** @type {Sweep} */
    const s = await call(route, { signal });
    const going = s.state === "queued" || s.state === "running";
    render(state, going && h("div", "card card-body form",
      h("div", "spread",
        h("p", "", h("b", "", `${s.progress.done.toLocaleString("en")} of ${s.variants ? "at most " : ""}${count(s.runs, "run")}`), " ",
          h("span", "note", s.state === "queued" ? "waiting for a worker" : s.variants ? "It stops as soon as it knows." : `${s.running} under way, about ${span((s.eta_s ?? 0) * 1000)} left`)),
        button("Cancel", cancel, "small danger")),
      progress("Runs", s.progress.done / s.runs)));

    const what = `${s.state} ${s.progress.done}`;
    if (going && s.progress.done === 0) {
      render(body, empty("grid", "No runs yet", "The heat map fills in as they finish."));
    } else if (what !== drawn.what && (!going || Date.now() >= drawn.notBefore)) {
      const began = Date.now();
      view.show(await text(reportIn("fragment")).catch((error) => (pair ? (refuse(error), text(reportIn("fragment"))) : Promise.reject(error))), css);
      if (!view.element.isConnected) body.replaceChildren(view.element);
      drawn = { what, notBefore: Date.now() + Math.max(2000, 20 * (Date.now() - began)) }; // A large report is costly to draw.
    }
    return going;
  });
}

/** What a sweep's results tell of its request. @param {any} results @returns {import("../forms.js").Request} */
function requestFrom({ name, cells, budgets, setup, variants }) {
  /** @param {string} key */
  const all = (key) => [...new Set(cells.map((/** @type {any} */ cell) => cell[key]).filter(Boolean))];
  const common = { rebuilt: true, cpu_engine: setup.cpu_engine, network_engine: setup.network_engine };
  const [{ url, device, network, cpu_rate, cpu_tier, planned_runs: planned, users }] = cells;
  if (variants) return { ...common, base: variants[0].base_url ?? url, head: variants[1].base_url, urls: all("url").length > 1 ? all("url") : [], device, network, cpu_rate, cpu_tier };
  return {
    ...common, name, urls: all("url"), devices: all("device"), networks: all("network"), cpu_rates: all("cpu_rate"), cpu_tiers: all("cpu_tier"), runs: planned / users, budgets,
    users: all("users").some((n) => n > 1) ? all("users") : undefined, cache: setup.cache,
  };
}
