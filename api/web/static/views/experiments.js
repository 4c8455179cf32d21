// Starts an experiment, and lists those there are.

import { path } from "../api.js";
import { h } from "../dom.js";
import { ago, count, metric, metricName, shortURL } from "../format.js";
import { pagedList } from "../paged.js";
import { pageForm } from "../pageform.js";
import { empty, heading, pill, table } from "../ui.js";

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function experiments(root, context) {
  const start = pageForm(context, {
    name: "experiments", action: "Try fixes", route: "v1/experiments", engine: "link", site: { rules: "A change of your own, as rules" },
    started: (id) => (location.hash = path`#/experiments/${id}`),
  });
  root.append(heading("Experiments", "Likely fixes are measured on a recording of the page, with no deploy. Each gets its saving and its patch."), start.element);
  await Promise.all([start.ready, pagedList(root, context.signal, "Recent experiments", "experiments", list)]);
}

/** @param {import("../types.js").ExperimentSummary[]} all */
function list(all) {
  if (!all.length) return empty("flask", "No experiments yet", "One takes a few minutes, and is kept for a week.");
  return table([["Page", "lead"], ["Best change", "wide"], ["Saves", "number"], ["State", "end"]], all.map(({ best, ...e }) => ({
    key: e.id,
    cells: [
      [
        h("a", { class: "clipped", href: path`#/experiments/${e.id}` }, shortURL(e.url)),
        h("span", "note clipped", [ago(e.created_at), e.owner, e.failure?.message ?? e.progress?.message ?? count(e.tried, "change")].filter(Boolean).join(" · ")),
      ],
      best?.title, best ? `${metric(best.metric, best.saving_ms)} ${metricName(best.metric)}` : "–",
      e.state === "done" ? verdict(best, e.warnings) : pill(e.state === "failed" ? "poor" : "busy", e.state),
    ],
  })));
}

/** @param {import("../types.js").Trial | undefined} best @param {string[]} [warnings] */
const verdict = (best, warnings = []) =>
  pill(best ? (best.outcome === "improved" && !warnings.length ? "good" : "fair") : "", (best?.outcome ?? "no gain") + (warnings.length ? "*" : ""), warnings.join(" "));
