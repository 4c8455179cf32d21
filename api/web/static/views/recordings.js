// Records a page, imports a HAR, and lists the recordings there are.

import { call, download, path, poll, request } from "../api.js";
import { h, icon, render } from "../dom.js";
import { ago, coming, fileName, sentence, shortURL, size } from "../format.js";
import { offer } from "../forms.js";
import { pagedList } from "../paged.js";
import { pageForm } from "../pageform.js";
import { button, confirmed, empty, heading, markPill, problem, table, toast, underWay, warning } from "../ui.js";

/** @typedef {import("../types.js").Recording} Recording */

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function recordings(root, context) {
  const { signal, query } = context;
  const start = pageForm(context, { name: "recordings", action: "Record", route: "v1/recordings", site: { replays: false }, started });
  const [state, file] = [h("div", "stack"), h("input", { type: "file", accept: ".har,application/json", hidden: true, "aria-label": "A HAR file" })];
  file.onchange = () => request("v1/recordings", { method: "POST", file: file.files?.[0] }).then((reply) => reply.json()).then(({ id }) => started(id), toast).finally(() => (file.value = ""));
  root.append(heading("Recordings", "A page with all that it loaded. Audits, sweeps and experiments can be answered from one, and the site is not asked.",
    button("Import a HAR", () => file.click()), file), start.element, state);

  const made = query.get("made");
  await Promise.all([start.ready, pagedList(root, signal, "Stored recordings", "recordings", list), made && poll(signal, 700, async () => {
    /** @type {Recording} */
    const r = await call(path`v1/recordings/${made}`, { signal }).catch((error) => (error.status === 404 ? {} : Promise.reject(error)));
    render(state, r.progress && h("div", "card", underWay(r.progress)), r.failure && problem(r.failure), r.problems?.map(problem), r.warnings?.map((w) => warning(sentence(w))));
    return Boolean(r.progress);
  })]);
}

/** @param {string} id */
const started = (id) => (location.hash = path`#/recordings?made=${id}`);

/** @param {Recording[]} all @param {() => Promise<void>} refresh */
function list(all, refresh) {
  if (!all.length) return empty("record", "No recordings yet", "Record a page above, or import a HAR with bodies from Chrome or Playwright.");
  /** @param {Recording} r */
  const remove = (r) => confirmed("Delete this recording?", `Whatever is answered from ${r.id} will fail.`, "Delete", () => call(path`v1/recordings/${r.id}`, { method: "DELETE" }).then(refresh));
  return table([["Page", "lead"], ["Size", "number wide"], ["Expires", "number wide"], [" Actions", "end"]], all.map((r) => ({
    key: r.id,
    cells: [
      [h("span", { class: "clipped", title: r.url }, shortURL(r.url)), h("span", "note clipped", r.problems?.[0] && [markPill(r.problems[0].code, r.problems[0].message), " "], [ago(r.recorded_at), r.owner, r.id].filter(Boolean).join(" · "))],
      size(r.bytes), r.expires_at ? coming(r.expires_at) : "–",
      h("div", "actions files",
        button("Audit", () => offer("audits", { url: r.url, recording_id: r.id }), "small"), button("Try fixes", () => offer("experiments", { url: r.url, recording_id: r.id }), "small"),
        button([icon("download"), "HAR"], () => download(path`v1/recordings/${r.id}/har`, fileName(r.url, r.id, "recording.har")), "small"), button("Delete", () => remove(r), "small danger")),
    ],
  })));
}
