// One experiment: its progress, then each change before and after, with its patch.

import { call, download, path, poll, save } from "../api.js";
import { h, icon, render } from "../dom.js";
import { fileName, metric, metricName } from "../format.js";
import { offer, sent } from "../forms.js";
import { storedReport } from "../report.js";
import { button, card, confirmed, heading, loading, markPill, pill, problem, table, underWay, warning } from "../ui.js";

/** @typedef {import("../types.js").Experiment} Experiment */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function experiment(root, { signal, id }) {
  const route = path`v1/experiments/${id}`;
  const [actions, body] = [h("div", "actions"), h("div", "card card-body", loading())];
  root.append(heading("Experiment", h("span", "id", id), actions), body);
  const cancel = () => confirmed("Cancel this experiment?", "What it has measured so far is lost.", "Cancel experiment", () => call(route, { method: "DELETE" }));
  await poll(signal, 1500, async () => {
    /** @type {Experiment} */
    const e = await call(route, { signal });
    if (e.progress) {
      render(actions, button("Cancel", cancel, "danger"));
      return render(body, underWay(e.progress));
    }
    /** @param {string} file */
    const named = (file) => fileName(e.url ?? "", id, file);
    const { report } = e;
    render(actions, button([icon("reload"), "Run again"], () => offer("experiments", sent.get(id) ?? { url: e.url, rebuilt: true })),
      report && button([icon("download"), "Report"], () => download(path`v1/artifacts/${report.artifact_id}`, named("report.html"))));
    if (e.failure) {
      render(body, problem(e.failure));
      return false;
    }
    const drawn = await storedReport(report?.artifact_id, signal);
    body.replaceChildren(drawn ?? warning("The full report is no longer stored."));
    const kept = (e.experiments ?? []).filter((t) => !drawn || ["improved", "mixed"].includes(t.outcome));
    if (kept.length) body.before(card("Patches", patches(kept, named), e.warnings?.length && markPill("doubtful", e.warnings.join(" "))));
    return false;
  });
}

/** @param {import("../types.js").Trial[]} trials @param {(file: string) => string} named */
const patches = (trials, named) =>
  table([["Change", "lead"], ["Before", "number wide"], ["After", "number wide"], ["Saves", "number"], [" Files", "end"]], trials.map((t) => ({
    key: t.id,
    cells: [
      [h("span", { class: "clipped", title: t.title }, t.title), h("span", "note clipped", metricName(t.metric), " ", t.outcome !== "improved" && pill("fair", t.outcome, t.reason))],
      metric(t.metric, t.control_ms), metric(t.metric, t.control_ms != null && t.saving_ms !== null ? t.control_ms - t.saving_ms : null), h("b", "", metric(t.metric, t.saving_ms)),
      h("div", "actions files", button([icon("download"), "Patch"], () => save(t.patch, named(`${t.id}.patch`)), "small", { "aria-label": `The patch of ${t.id}` }),
        t.files?.map((file) => {
          const name = file.path.split("/").at(-1) ?? "";
          return button(h("span", "clipped", name), () => download(path`v1/artifacts/${file.artifact_id}`, name), "small", { title: file.path });
        })),
    ],
  })));
