// Starts an audit, and lists those there are.

import { call, path, presets } from "../api.js";
import { conditionFields, grantNote, select, urlInput } from "../conditions.js";
import { h } from "../dom.js";
import { address, ago, metric, shortURL } from "../format.js";
import { pagedList } from "../paged.js";
import { chips, empty, field, form, heading, loading, outcome, pill, table } from "../ui.js";

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function audits(root, { signal, me }) {
  const start = h("div", "card card-body starter", loading());
  root.append(heading("Audits", "How slow a page is under chosen conditions, why, and what to mend first."), start);
  await Promise.all([
    Promise.all([presets(signal), me]).then(([offered, caller]) => start.replaceChildren(startForm(offered, caller))),
    pagedList(root, signal, "Recent audits", "audits", list),
  ]);
}

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function startForm(offered, caller) {
  const url = urlInput();
  const conditions = conditionFields(offered, { device: "mobile", network: "Slow 4G", cpu: "4" }, caller.grants.emulation);
  const runs = select("runs", [["1", "1"], ["3", "3"], ["5", "5"], ["9", "9"]]);
  const cache = select("cache", [["cold", "Cold"], ["warm", "Warm"]]);
  const engine = select("engine", [["native", "Native"], ["lighthouse", "Lighthouse"]]);
  return form([
    field("Address", url),
    h("div", "fields", conditions.basic, field("Runs", runs), field("Cache", cache), field("Engine", engine)), conditions.more, grantNote(caller),
  ], "Start audit", async () => {
    const body = { ...conditions.read(), url: address(url.value), runs: Number(runs.value), cache: cache.value, engine: engine.value, wait_s: 0 };
    location.hash = path`#/audits/${(await call("v1/audits", { method: "POST", body })).id}`;
  });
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
      a.state === "done" ? outcome(a) : pill(a.state === "failed" ? "poor" : "busy", a.state),
    ],
  })));
}
