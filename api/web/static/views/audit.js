// One audit: its progress, then its report.

import { ApiError, call, download, path, poll, request } from "../api.js";
import { h, icon, render } from "../dom.js";
import { metric, sentence } from "../format.js";
import { reportView } from "../report.js";
import { button, chips, heading, loading, outcome, problem, progress, warning } from "../ui.js";

/** @typedef {import("../types.js").Audit} Audit */

/** @type {Record<string, [label: string, file: string]>} */
const files = {
  html: ["Report", "report.html"], har: ["HAR", "network.har"], trace: ["Trace", "trace.json"], filmstrip: ["Filmstrip", "filmstrip.json"],
  lighthouse_html: ["Lighthouse report", "lighthouse.html"], lighthouse_json: ["Lighthouse JSON", "lighthouse.json"],
};

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function audit(root, { signal, id }) {
  const [actions, body] = [h("div", "actions"), h("div", "card card-body", loading())];
  root.append(heading("Audit", h("span", "id", id), actions), body);
  await poll(signal, 700, async () => {
    /** @type {Audit} */
    const a = await call(path`v1/audits/${id}`, { signal });
    if (a.progress) return render(body, underWay(a.progress));
    if (!a.report) {
      render(body, problem(a.failure), h("a", { class: "button", href: "#/audits" }, "Start another"));
      return false;
    }
    const { artifacts = [] } = a.report;
    render(actions,
      artifacts.map((file) => files[file.kind] && button([icon("download"), files[file.kind][0]], () => download(path`v1/artifacts/${file.id}`, files[file.kind][1]))),
      button([icon("download"), "JSON"], () => download(path`v1/audits/${id}`, `${id}.json`)));
    body.replaceChildren(await drawn(a, signal));
    return false;
  });
}

/** @param {import("../types.js").Progress} p */
function underWay({ done, total = 0, message = "starting" }) {
  return h("div", { class: "empty", role: "status" },
    h("p", "empty-title", total > 1 ? `Run ${Math.min(done + 1, total)} of ${total}` : "Measuring"), h("p", "", sentence(message)),
    progress("Progress", total > 1 && done > 0 ? done / total : null));
}

/** The farm's own report, or the gist of it once that file is gone. @param {Audit} a @param {AbortSignal} signal */
async function drawn(a, signal) {
  const page = a.report?.artifacts?.find((file) => file.kind === "html");
  try {
    if (page) {
      const view = reportView();
      view.show(await (await request(path`v1/artifacts/${page.id}`, { signal })).text());
      return view.element;
    }
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
  }
  return h("div", "form",
    warning("The full report is no longer stored. These are its figures."),
    h("h2", "", outcome(a.report), " ", a.metadata?.url), a.metadata && chips(a.metadata.conditions),
    h("dl", "vitals", a.report?.metrics.map((m) => h("div", "", h("dt", "", m.id.toUpperCase()), h("dd", "figure", metric(m.id, m.value_ms))))),
    h("ol", "advice", a.report?.prioritized_recommendations.map((text) => h("li", "", text))));
}
