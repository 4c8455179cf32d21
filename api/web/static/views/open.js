// The form that opens a session.

import { call, path, presets } from "../api.js";
import { conditionFields, grantNote } from "../conditions.js";
import { h } from "../dom.js";
import { address, span } from "../format.js";
import { checkbox, given, kept, select, urlInput } from "../forms.js";
import { siteFields } from "../site.js";
import { field, form, modal } from "../ui.js";

/** @param {import("../types.js").Context} context */
export async function openSession({ signal, me }) {
  const [offered, caller] = await Promise.all([presets(signal), me]);
  modal("New session", kept("session", () => sessionForm(offered, caller))).classList.add("large");
}

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function sessionForm(offered, caller) {
  const url = urlInput("url", false);
  const conditions = conditionFields(offered, { device: "mobile", network: "Fast 4G", cpu: "1" }, caller.grants.emulation);
  const longest = Math.min(offered.max_ttl_s, caller.quotas?.max_ttl_s ?? Infinity);
  const lives = [...new Set([300, 900, 3600, 14_400].map((s) => Math.min(s, longest)))];
  const life = select("ttl_s", lives.map((s) => [String(s), span(s * 1000)]), String(Math.min(900, longest)));
  const note = h("input", { name: "note", maxlength: 256, autocomplete: "off", placeholder: "What it is for" });
  const [site, video] = [siteFields({ steps: false, judges: false }), checkbox("video", "Keep a video")];
  const element = form([
    field("Address", url), h("div", "fields", conditions.basic), grantNote(caller), h("div", "fields", field("Keep for", life), field("Note", note, "double")),
    h("div", "folds", conditions.more, site.elements, video.element),
  ], "Open session", async () => {
    const own = given({ url: address(url.value), labels: note.value.trim() && { note: note.value.trim() }, video: video.box.checked });
    // It is kept as long as asked, also while its owner looks at another tab.
    const body = { ...conditions.read(), ...site.read(), ...own, ttl_s: Number(life.value), idle_s: 0, wait_s: 0 };
    location.hash = path`#/sessions/${(await call("v1/sessions", { method: "POST", body })).id}`;
  });
  return { element, fill: conditions.write };
}
