// One sweep: its progress, and its report or its comparison with another, as the farm draws them.

import { call, download, path, poll, request } from "../api.js";
import { select } from "../conditions.js";
import { h, icon, render } from "../dom.js";
import { ago, count, span } from "../format.js";
import { reportView } from "../report.js";
import { button, confirmed, empty, heading, loading, modal, progress, toast } from "../ui.js";

/** @typedef {import("../types.js").Sweep} Sweep */

const formats = [["html", "HTML", "html"], ["json", "JSON", "json"], ["csv", "CSV", "csv"], ["junit", "JUnit", "xml"]];

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function sweep(root, { signal, id, query }) {
  const route = path`v1/sweeps/${id}`;
  const base = query.get("base") ?? "";
  /** @param {string} format */
  const reportIn = (format) => route + (base ? path`/compare?base=${base}&format=${format}` : path`/report?format=${format}`);
  /** @param {string} from */
  const text = async (from) => (await request(from, { signal })).text();
  const [top, state, body] = [h("div"), h("div", "stack"), h("div", "card card-body", loading())];
  root.append(top, state, body);

  const view = reportView((audit) => text(audit).then((html) => {
    const cell = reportView();
    cell.show(html);
    modal("The cell's median run", cell.element).classList.add("huge");
  }, toast));
  /** @type {[string, {sweeps: Sweep[]}]} */
  const [css, { sweeps }] = await Promise.all([text(new URL("../sweep.css", import.meta.url).href), call("v1/sweeps?limit=100", { signal })]);
  const others = sweeps.filter((s) => s.id !== id && s.progress.done > 0);
  /** @type {[string, string][]} */
  const bases = others.map((s) => [s.id, `Against ${s.name || s.id}, ${ago(s.created_at)}`]);
  if (base && !others.some((s) => s.id === base)) bases.push([base, `Against ${base}`]);
  const compare = select("base", [["", "No comparison"], ...bases], base);
  compare.ariaLabel = "Compare with an earlier sweep";
  compare.onchange = () => (location.hash = path`#/sweeps/${id}` + (compare.value && path`?base=${compare.value}`));
  const cancel = () => confirmed("Cancel this sweep?", "The runs so far are kept, and no more are taken.", "Cancel sweep", () => call(route, { method: "DELETE" }));

  let drawn = { what: "", notBefore: 0 };
  await poll(signal, 1000, async () => {
    /** @type {Sweep} */
    const s = await call(route, { signal });
    const going = s.state === "queued" || s.state === "running";
    if (!top.hasChildNodes()) {
      top.append(heading(s.name || "Sweep", [h("span", "id", id), ` · ${count(s.pages, "page")}, ${count(s.cells, "cell")} · started ${ago(s.created_at)}`],
        bases.length > 0 && compare,
        h("div", "actions", formats.map(([format, label, extension]) => button([icon("download"), label], () => download(reportIn(format), `${id}.${extension}`))))));
    }
    render(state, going && h("div", "card card-body form",
      h("div", "spread",
        h("p", "", h("b", "", `${s.progress.done.toLocaleString("en")} of ${count(s.runs, "run")}`), " ",
          h("span", "note", s.state === "queued" ? "waiting for a worker" : `${s.running} under way, about ${span((s.eta_s ?? 0) * 1000)} left`)),
        button("Cancel", cancel, "small danger")),
      progress("Runs", s.progress.done / s.runs)));

    const what = `${s.state} ${s.progress.done}`;
    if (going && s.progress.done === 0) {
      render(body, empty("grid", "No runs yet", "The heat map fills in as they finish."));
    } else if (what !== drawn.what && (!going || Date.now() >= drawn.notBefore)) {
      const began = Date.now();
      view.show(await text(reportIn("fragment")), css);
      if (!view.element.isConnected) body.replaceChildren(view.element);
      drawn = { what, notBefore: Date.now() + Math.max(2000, 20 * (Date.now() - began)) }; // A large report is costly to draw.
    }
    return going;
  });
}
