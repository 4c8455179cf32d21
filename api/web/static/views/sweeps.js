// Starts a sweep, and lists those there are.

import { call, path, presets } from "../api.js";
import { h, icon, render } from "../dom.js";
import { ago, count, sentence, span } from "../format.js";
import { isOffered, kept, sent } from "../forms.js";
import { pagedList } from "../paged.js";
import { planFields } from "../planform.js";
import { button, empty, form, heading, modal, pill, problem, progress, table, warning } from "../ui.js";

/** @typedef {import("../types.js").Sweep} Sweep */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function sweeps(root, { signal, me }) {
  async function start() {
    const [offered, caller] = await Promise.all([presets(signal), me]);
    modal("New sweep", kept("sweeps", () => sweepForm(offered, caller))).classList.add("large");
  }
  root.append(heading("Sweeps", "Many pages under a grid of conditions, measured on all workers and held against budgets.", button([icon("plus"), "New sweep"], start, "primary")));
  await Promise.all([isOffered("sweeps") && start(), pagedList(root, signal, "Recent sweeps", "sweeps", (/** @type {Sweep[]} */ all) =>
    (all.length ? sweepTable(all) : empty("grid", "No sweeps yet", ["Start one here, or from a file with ", h("code", "", "slowlane sweep"), "."], button("Plan a sweep", start))))]);
}

/** @param {Sweep[]} all */
export const sweepTable = (all) =>
  table([["Sweep", "lead"], ["Pages", "number wide"], ["Cells", "number wide"], ["Runs", "runs"], ["State", "end"]], all.map((s) => ({
    key: s.id,
    cells: [
      [h("a", { class: "clipped", href: path`#/sweeps/${s.id}` }, s.name || s.id), h("span", "note clipped", [ago(s.created_at), s.owner, s.monitor_id && "by a monitor"].filter(Boolean).join(" · "))],
      s.pages.toLocaleString("en"), s.cells.toLocaleString("en"),
      [h("span", "note", `${s.progress.done.toLocaleString("en")} of ${s.runs.toLocaleString("en")}${s.failed_runs ? `, ${s.failed_runs} failed` : ""}`), progress("Runs", s.progress.done / s.runs)],
      pill({ queued: "busy", running: "busy", passed: "good", doubtful: "fair", failed: "poor" }[s.verdict ?? s.state] ?? "", s.verdict ?? s.state,
        s.verdict === "doubtful" ? "It passed, but some of its loads were contended or cut off" : undefined),
    ],
  })));

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function sweepForm(offered, caller) {
  const plan = planFields(offered, caller, ["Slow 4G", "Fast 4G"], "Before the redesign");
  const estimate = h("div", { class: "errors", role: "status" });
  async function tryOut() {
    try {
      const asked = plan.read();
      /** @type {Sweep} */
      const s = await call("v1/sweeps", { method: "POST", body: { ...asked, dry_run: true } });
      if (JSON.stringify(asked) !== JSON.stringify(plan.read())) return; // It has been changed meanwhile.
      render(estimate, h("p", "notice", `${count(s.pages, "page")}, ${count(s.cells, "cell")} and ${count(s.runs, "run")}: about ${span(s.estimate_s * 1000)}.`), s.warnings?.map((w) => warning(sentence(w))));
    } catch (error) {
      render(estimate, problem(error));
    }
  }
  const element = form([plan.elements, estimate], "Start sweep", async () => {
    render(estimate);
    const body = plan.read();
    const { id } = await call("v1/sweeps", { method: "POST", body });
    sent.set(id, body);
    location.hash = path`#/sweeps/${id}`;
  }, button("Estimate", tryOut));
  element.addEventListener("input", () => render(estimate));
  return { element, fill: plan.write };
}
