// Makes a monitor, and lists those there are.

import { call, path, presets } from "../api.js";
import { h, icon } from "../dom.js";
import { ago, count, coming } from "../format.js";
import { isOffered, kept } from "../forms.js";
import { healthPill, scheduleFields, scheduleOf, showSecret } from "../monitoring.js";
import { pagedList } from "../paged.js";
import { planFields } from "../planform.js";
import { button, empty, form, heading, modal, table } from "../ui.js";

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function monitors(root, { signal, me }) {
  async function start() {
    const [offered, caller] = await Promise.all([presets(signal), me]);
    modal("New monitor", kept("monitors", () => monitorForm(offered, caller))).classList.add("large");
  }
  root.append(heading("Monitors", "Pages that are measured on a schedule. You hear when one gets slower, and why.", button([icon("plus"), "New monitor"], start, "primary")));
  await Promise.all([isOffered("monitors") && start(), pagedList(root, signal, "All monitors", "monitors", (/** @type {import("../types.js").Monitor[]} */ all) => {
    if (!all.length) return empty("trend", "No monitors yet", ["Make one here, or from a file with ", h("code", "", "slowlane monitor create"), "."], button("Watch a page", start));
    return table([["Monitor", "lead"], ["Schedule", "wide"], ["Last run", "number wide"], ["Next run", "number"], ["Health", "end"]], all.map((m) => ({
      key: m.id,
      cells: [
        [
          h("a", { class: "clipped", href: path`#/monitors/${m.id}` }, m.name),
          h("span", { class: "note clipped", title: m.warnings?.[0] }, [count(m.cells, "cell"), m.owner, m.reason?.message ?? m.warnings?.[0]].filter(Boolean).join(" · ")),
        ],
        scheduleOf(m), m.last_run ? ago(m.last_run.at) : "–", m.running?.length ? "running" : m.next_run_at ? coming(m.next_run_at) : "–", healthPill(m),
      ],
    })));
  })]);
}

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function monitorForm(offered, caller) {
  const [plan, when] = [planFields(offered, caller, ["Slow 4G"], "Checkout"), scheduleFields()];
  const element = form([plan.elements, when.elements], "Make monitor", async () => {
    const made = await call("v1/monitors", { method: "POST", body: { plan: plan.read(), ...when.read() } });
    addEventListener("hashchange", () => showSecret(made), { once: true });
    location.hash = path`#/monitors/${made.id}`;
  });
  return { element, fill: plan.write };
}
