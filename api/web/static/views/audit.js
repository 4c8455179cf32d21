// One audit: its progress, then its report.

import { call, download, path, poll, presets } from "../api.js";
import { requestOf } from "../conditions.js";
import { h, icon, render } from "../dom.js";
import { fileName, metric } from "../format.js";
import { offer, sent } from "../forms.js";
import { storedReport } from "../report.js";
import { button, chips, heading, loading, outcome, problem, underWay, warning } from "../ui.js";
import { videos } from "../video.js";

/** @typedef {import("../types.js").Audit} Audit */

/** @type {Record<string, [label: string, file: string]>} */
const files = {
  html: ["Report", "report.html"], har: ["HAR", "network.har"], trace: ["Trace", "trace.json"], filmstrip: ["Filmstrip", "filmstrip.json"], video: ["Video", "video.mp4"],
  lighthouse_html: ["Lighthouse report", "lighthouse.html"], lighthouse_json: ["Lighthouse JSON", "lighthouse.json"],
};

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function audit(root, { signal, id }) {
  const [actions, body] = [h("div", "actions"), h("div", "card card-body", loading())];
  root.append(heading("Audit", h("span", "id", id), actions), body);

  /** What was asked for, as well as that is known. One that failed is described only in the list. @param {Audit} a */
  async function requestFor(a) {
    if (sent.has(id)) return { ...sent.get(id) };
    const about = a.metadata ?? (await call("v1/audits?limit=500", { signal })).audits.find((/** @type {Audit} */ listed) => listed.id === id) ?? {};
    return { rebuilt: true, url: about.url, runs: about.runs, cache: about.cache, engine: about.engine, ...(about.conditions && requestOf(about.conditions, await presets(signal))) };
  }

  await poll(signal, 700, async () => {
    /** @type {Audit} */
    const a = await call(path`v1/audits/${id}`, { signal });
    if (a.progress) return render(body, underWay(a.progress, "Run"));
    const again = button([icon("reload"), "Run again"], async () => offer("audits", await requestFor(a)));
    if (!a.report) {
      render(body, problem(a.failure), again);
      return false;
    }
    const { artifacts = [] } = a.report;
    /** @param {string} file */
    const named = (file) => fileName(a.metadata?.url ?? "", id, file);
    render(actions, again, button([icon("flask"), "Try fixes"], async () => offer("experiments", await requestFor(a)), "", { title: "Measure what changes to this page would save" }),
      artifacts.map((file) => files[file.kind] && button([icon("download"), files[file.kind][0]], () => download(path`v1/artifacts/${file.id}`, named(files[file.kind][1])))),
      button([icon("download"), "JSON"], () => download(path`v1/audits/${id}`, named("audit.json"))));
    body.replaceChildren((await storedReport(artifacts.find((file) => file.kind === "html")?.id, signal)) ?? gist(a));
    const filmed = artifacts.filter((file) => file.kind === "video").map((file) => file.id);
    if (filmed.length) body.before(videos("Video", filmed, signal));
    return false;
  });
}

/** @param {Audit} a */
const gist = (a) => h("div", "form",
  warning("The full report is no longer stored. These are its figures."),
  h("h2", "", outcome(a.report, a.metadata?.fidelity), " ", a.metadata?.url), a.metadata && chips(a.metadata.conditions),
  h("dl", "vitals", a.report?.metrics.map((m) => h("div", "", h("dt", "", m.id.toUpperCase()), h("dd", "figure", metric(m.id, m.value_ms))))),
  h("ol", "advice", a.report?.prioritized_recommendations.map((text) => h("li", "", text))));
