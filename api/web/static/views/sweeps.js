// Starts a sweep, and lists those there are.

import { call, path, presets } from "../api.js";
import { grantNote, rates, select } from "../conditions.js";
import { h, icon, render } from "../dom.js";
import { address, ago, count, sentence, span } from "../format.js";
import { pagedList } from "../paged.js";
import { button, empty, field, form, heading, modal, pill, problem, progress, table, warning } from "../ui.js";

/** @typedef {import("../types.js").Sweep} Sweep */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default function sweeps(root, { signal, me }) {
  const start = async () => void modal("New sweep", planForm(await presets(signal), await me)).classList.add("large");
  root.append(heading("Sweeps", "Many pages under a grid of conditions, measured on all workers and held against budgets.", button([icon("plus"), "New sweep"], start, "primary")));
  return pagedList(root, signal, "Recent sweeps", "sweeps", (/** @type {Sweep[]} */ all) => {
    if (!all.length) return empty("grid", "No sweeps yet", ["Start one here, or from a file with ", h("code", "", "slowlane sweep"), "."], button("Plan a sweep", start));
    return table([["Sweep", "lead"], ["Pages", "number wide"], ["Cells", "number wide"], ["Runs", "runs"], ["State", "end"]], all.map((s) => ({
      key: s.id,
      cells: [
        [h("a", { class: "clipped", href: path`#/sweeps/${s.id}` }, s.name || s.id), h("span", "note clipped", [ago(s.created_at), s.owner].filter(Boolean).join(" · "))],
        s.pages.toLocaleString("en"), s.cells.toLocaleString("en"),
        [h("span", "note", `${s.progress.done.toLocaleString("en")} of ${s.runs.toLocaleString("en")}${s.failed_runs ? `, ${s.failed_runs} failed` : ""}`), progress("Runs", s.progress.done / s.runs)],
        pill({ queued: "busy", running: "busy" }[s.state] ?? "", s.state),
      ],
    })));
  });
}

/** @param {string} legend @param {string} name @param {[value: string, label: string][]} choices @param {string[]} chosen @param {boolean} [disabled] */
function several(legend, name, choices, chosen, disabled) {
  const boxes = choices.map(([value]) => h("input", { type: "checkbox", name, value, checked: chosen.includes(value) }));
  return {
    element: h("fieldset", { class: "field", disabled }, h("legend", "", legend), h("div", "choices", choices.map(([, label], i) => h("label", "", boxes[i], label)))),
    values() {
      const values = boxes.filter((box) => box.checked).map((box) => box.value);
      if (!values.length) throw new Error(`choose at least one under ${legend}`);
      return values;
    },
  };
}

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function planForm(offered, caller) {
  const may = caller.grants.emulation;
  const urls = h("textarea", { name: "urls", rows: 3, required: true, spellcheck: "false", placeholder: "https://shop.example/\nhttps://shop.example/cart" });
  const source = select("source", [["urls", "Addresses, one a line"], ["sitemap", "A sitemap's address"]]);
  const name = h("input", { name: "name", maxlength: 200, autocomplete: "off", placeholder: "Before the redesign" });
  const devices = several("Devices", "devices", offered.devices.map((d) => [d.name, d.name]), ["mobile"]);
  const networks = several("Networks", "networks", offered.networks.filter((n) => n.name !== "Offline").map((n) => [n.name, n.name]), may ? ["Slow 4G", "Fast 4G"] : ["No Throttle"], !may);
  const cpus = several("CPU", "cpu_rates", rates(offered).map((rate) => [String(rate), `${rate}×`]), [may && offered.max_cpu_rate >= 4 ? "4" : "1"], !may);
  const runs = h("input", { name: "runs", type: "number", min: 1, value: 5, required: true });
  const budgets = [["lcp", "LCP budget, ms", "2500"], ["tbt", "TBT budget, ms", "200"], ["cls", "CLS budget", "0.1"]].map(([id, label, placeholder]) =>
    ({ id, label, input: h("input", { name: id, type: "number", min: 0, step: "any", placeholder }) }));
  const estimate = h("div", { class: "errors", role: "status" });

  function plan() {
    const pages = urls.value.split("\n").map(address).filter(Boolean);
    if (source.value === "sitemap" && pages.length > 1) throw new Error("give one sitemap, which may be an index of others");
    const limits = budgets.filter(({ input }) => input.value !== "").map(({ id, input }) => [id, input.valueAsNumber]);
    const onlyLink = offered.networks.some((n) => !n.cdp && networks.values().includes(n.name));
    return {
      name: name.value.trim(), [source.value]: source.value === "sitemap" ? pages[0] : pages,
      devices: devices.values(), networks: networks.values(), cpu_rates: cpus.values().map(Number), runs: runs.valueAsNumber,
      network_engine: onlyLink ? "link" : undefined, budgets: limits.length ? Object.fromEntries(limits) : undefined,
    };
  }
  async function tryOut() {
    try {
      /** @type {Sweep} */
      const s = await call("v1/sweeps", { method: "POST", body: { ...plan(), dry_run: true } });
      render(estimate, h("p", "notice", `${count(s.pages, "page")}, ${count(s.cells, "cell")} and ${count(s.runs, "run")}: about ${span(s.estimate_s * 1000)}.`), s.warnings?.map((w) => warning(sentence(w))));
    } catch (error) {
      render(estimate, problem(error));
    }
  }
  return form([
    h("div", "fields", field("Name", name), field("Pages come from", source)), field("Pages", urls),
    devices.element, networks.element, cpus.element, grantNote(caller),
    h("div", "fields", field("Runs of each cell", runs), budgets.map(({ label, input }) => field(label, input))), estimate,
  ], "Start sweep", async () => {
    render(estimate);
    location.hash = path`#/sweeps/${(await call("v1/sweeps", { method: "POST", body: plan() })).id}`;
  }, button("Estimate", tryOut));
}
