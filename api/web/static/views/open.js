// The form that opens a session.

import { call, path, presets } from "../api.js";
import { conditionFields, grantNote, select, urlInput } from "../conditions.js";
import { h } from "../dom.js";
import { address, span } from "../format.js";
import { field, form, modal } from "../ui.js";

/** @param {import("../types.js").Context} context */
export async function openSession({ signal, me }) {
  const [offered, caller] = await Promise.all([presets(signal), me]);
  const url = urlInput("", false);
  const conditions = conditionFields(offered, { device: "mobile", network: "Fast 4G", cpu: "1" }, caller.grants.emulation);
  const longest = Math.min(offered.max_ttl_s, caller.quotas?.max_ttl_s ?? Infinity);
  const lives = [...new Set([300, 900, 3600, 14_400].map((s) => Math.min(s, longest)))];
  const life = select("ttl_s", lives.map((s) => [String(s), span(s * 1000)]), String(Math.min(900, longest)));
  const note = h("input", { name: "note", maxlength: 256, autocomplete: "off", placeholder: "What it is for" });
  modal("New session", form([
    field("Address", url), h("div", "fields", conditions.basic), conditions.more, grantNote(caller),
    h("div", "fields", field("Keep for", life), field("Note", note, "double")),
  ], "Open session", async () => {
    const labels = note.value.trim() ? { note: note.value.trim() } : undefined;
    // It is kept as long as asked, also while its owner looks at another tab.
    const body = { ...conditions.read(), url: address(url.value) || undefined, ttl_s: Number(life.value), labels, idle_s: 0, wait_s: 0 };
    location.hash = path`#/sessions/${(await call("v1/sessions", { method: "POST", body })).id}`;
  }));
}
