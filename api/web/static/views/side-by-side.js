// One address under two to four conditions. Each is an audit that keeps its filmstrip.

import { ApiError, call, path, poll, presets } from "../api.js";
import { conditionFields, grantNote } from "../conditions.js";
import { h, icon, render } from "../dom.js";
import { filmstrips, replay } from "../filmstrips.js";
import { address, sentence, shortURL } from "../format.js";
import { kept, urlInput } from "../forms.js";
import { siteFields } from "../site.js";
import { button, card, field, form, heading, iconButton, loading, problem, progress } from "../ui.js";

/** @typedef {import("../types.js").Audit} Audit */

const [fewest, most] = [2, 4];
const suggestions = [
  { device: "mobile", network: "No Throttle", cpu: "1" },
  { device: "mobile", network: "Slow 4G", cpu: "4" },
  { device: "mobile", network: "Slow 3G", cpu: "6" },
  { device: "desktop", network: "Fast 4G", cpu: "1" },
];

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default function sideBySide(root, context) {
  const ids = [...new Set(context.query.get("audits")?.split(",").filter(Boolean))].slice(0, most);
  return ids.length ? results(root, ids, context.signal) : choose(root, context);
}

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
async function choose(root, { signal, me }) {
  const body = h("div", "card card-body starter", loading());
  root.append(heading("Side by side", "Load one page under two to four conditions, and see what each visitor sees, moment by moment."), body);
  const [offered, caller] = await Promise.all([presets(signal), me]);
  body.replaceChildren(kept("side-by-side", () => ({ element: lanesForm(offered, caller), fill() {} })));
}

/** @param {import("../types.js").Presets} offered @param {import("../types.js").Caller} caller */
function lanesForm(offered, caller) {
  const [url, list, site] = [urlInput(), h("div", "lanes"), siteFields({ steps: false })];
  /** @type {Map<Element, ReturnType<typeof conditionFields>>} */
  const lanes = new Map();
  const more = button([icon("plus"), "Add conditions"], add, "", { repeats: true });

  function add() {
    const fields = conditionFields(offered, suggestions[lanes.size], caller.grants.emulation);
    const lane = h("fieldset", "lane", h("div", "fields", fields.basic), iconButton("close", "Remove these conditions", () => {
      lanes.delete(lane);
      lane.remove();
      recount();
      more.focus();
    }));
    lanes.set(list.appendChild(lane), fields);
    recount();
  }
  function recount() {
    more.disabled = lanes.size === most;
    [...lanes.keys()].forEach((lane, i) => {
      lane.ariaLabel = `Conditions ${i + 1}`;
      lane.querySelector("button")?.toggleAttribute("disabled", lanes.size <= fewest);
    });
  }
  while (lanes.size < 3) add();

  return form([field("Address", url), list, grantNote(caller), h("div", "folds", site.elements)], "Compare", async () => {
    const ids = [];
    for (const fields of lanes.values()) {
      ids.push((await call("v1/audits", { method: "POST", body: { ...fields.read(), ...site.read(), url: address(url.value), filmstrip: true, wait_s: 0 } })).id);
    }
    location.hash = `#/side-by-side?audits=${ids.join(",")}`;
  }, more);
}

/** @param {HTMLElement} root @param {string[]} ids @param {AbortSignal} signal */
function results(root, ids, signal) {
  const [lede, body] = [h("span", "", "One page under several conditions."), h("div", "stack", h("div", "card", loading()))];
  root.append(heading("Side by side", lede, h("a", { class: "button", href: "#/side-by-side" }, "New comparison")), body);
  return poll(signal, 800, async () => {
    /** @type {Audit[]} */
    const all = await Promise.all(ids.map((id) => call(path`v1/audits/${id}`, { signal })));
    if (all.some((a) => a.progress)) {
      return render(body, card("Measuring", h("ol", "card-body form", all.map((a, i) =>
        h("li", "field", h("span", "", `Conditions ${i + 1}: `, sentence(a.progress?.message ?? a.state)), progress(`Conditions ${i + 1}`, a.progress ? null : 1))))));
    }
    const lanes = await Promise.all(all.filter((a) => a.report).map(async (audit) => ({ audit, frames: await framesOf(audit, signal) })));
    render(lede, [...new Set(lanes.map((lane) => shortURL(lane.audit.metadata?.url ?? "")))].join(", "));
    body.replaceChildren(
      ...all.flatMap((a, i) => (a.failure ? [problem({ ...a.failure, message: `Conditions ${i + 1}: ${a.failure.message}` })] : [])),
      ...(lanes.length ? [filmstrips(lanes), replay(lanes, signal)] : []));
    return false;
  });
}

/** @param {Audit} audit @param {AbortSignal} signal @returns {Promise<import("../filmstrips.js").Frame[]>} */
async function framesOf(audit, signal) {
  const file = audit.report?.artifacts?.find((artifact) => artifact.kind === "filmstrip");
  try {
    return file ? ((await call(path`v1/artifacts/${file.id}`, { signal })).frames ?? []) : [];
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return [];
    throw error;
  }
}
