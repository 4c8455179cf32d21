// Starts an audit, and lists those there are.

import { path } from "../api.js";
import { h } from "../dom.js";
import { ago, metric, shortURL } from "../format.js";
import { checkbox, choose, given, select } from "../forms.js";
import { pagedList } from "../paged.js";
import { pageForm } from "../pageform.js";
import { chips, empty, field, heading, outcome, pill, table } from "../ui.js";

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function audits(root, context) {
  const start = pageForm(context, { name: "audits", action: "Start audit", route: "v1/audits", own, started: (id) => (location.hash = path`#/audits/${id}`) });
  root.append(heading("Audits", "How slow a page is under chosen conditions, why, and what to mend first."), start.element);
  await Promise.all([start.ready, pagedList(root, context.signal, "Recent audits", "audits", list)]);
}

function own() {
  const runs = select("runs", [["1", "1"], ["3", "3"], ["5", "5"], ["9", "9"]]);
  const cache = select("cache", [["cold", "Cold"], ["warm", "Warm"]]);
  const engine = select("engine", [["native", "Native"], ["lighthouse", "Lighthouse"]]);
  const video = checkbox("video", "Keep a video");
  return {
    fields: [field("Runs", runs), field("Cache", cache), field("Engine", engine)],
    below: video.element,
    read: () => given({ runs: Number(runs.value), cache: cache.value, engine: engine.value, video: video.box.checked }),
    /** @param {import("../forms.js").Request} request */
    write(request) {
      choose(runs, String(request.runs ?? 1));
      [cache.value, engine.value, video.box.checked] = [request.cache ?? "cold", request.engine ?? "native", Boolean(request.video)];
    },
  };
}

/** @param {import("../types.js").AuditSummary[]} all */
function list(all) {
  if (!all.length) return empty("gauge", "No audits yet", "Those that you start here, from the command line or through an agent are kept for a week.");
  return table([["Page", "lead"], ["Conditions", "wide"], ["LCP", "number"], ["TBT", "number wide"], ["CLS", "number wide"], ["Score", "end"]], all.map((a) => ({
    key: a.id,
    cells: [
      [
        h("a", { class: "clipped", href: path`#/audits/${a.id}` }, a.url ? shortURL(a.url) : `The page of ${a.session_id}`),
        h("span", "note clipped", [ago(a.created_at), a.owner, a.failure?.message ?? a.problems?.[0].message ?? a.progress?.message].filter(Boolean).join(" · ")),
      ],
      a.conditions && chips(a.conditions), ...["lcp", "tbt", "cls"].map((id) => metric(id, a.metrics?.[id])),
      a.state === "done" ? outcome(a, a.fidelity) : pill(a.state === "failed" ? "poor" : "busy", a.state),
    ],
  })));
}
