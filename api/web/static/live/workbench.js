// The live view of a running session: its window, and beside it the conditions and what the page does.

import { call, path } from "../api.js";
import { conditionFields, grantNote, requestOf } from "../conditions.js";
import { h } from "../dom.js";
import { brief, sentence } from "../format.js";
import { button, card, iconButton, modal, pill, table, toast, warning } from "../ui.js";
import { forks } from "./forks.js";
import { journeyCard } from "./journey.js";
import { records, vitals } from "./panels.js";
import { browserWindow } from "./window.js";

/**
 * @typedef {object} Options
 * @property {import("../types.js").Session} session
 * @property {import("../types.js").Presets} presets
 * @property {import("../types.js").Caller} me
 * @property {AbortSignal} signal
 * @property {() => Promise<void>} refresh Reads the session again.
 * @property {(count: number) => void} forked Told how many forks are drawn below.
 * @property {(conditions: import("../types.js").Emulation) => void} changed Told those of the tab that is shown.
 */

/** @param {Options} options */
export function workbench({ session, presets, me, signal, refresh, forked, changed }) {
  const steers = !me.view_only;
  const route = path`v1/sessions/${session.id}/emulation`;
  const fields = conditionFields(presets, {}, me.grants.emulation);
  let inForce = session.emulation;
  let tabID = 0;
  /** @param {Element | null} [except] A field that is being typed into. */
  const show = (except) => fields.write(requestOf(inForce, presets), except);
  show();

  /** Whatever comes of a change, the fields then show what is in force. @param {import("../api.js").Options} change @param {EventTarget | null} [field] */
  async function apply(change, field) {
    try {
      const { warning: doubt } = await call(route, change);
      if (doubt) toast(sentence(doubt));
      changed((inForce = await call(route + (tabID ? path`?tab_id=${tabID}` : ""), { signal })));
      await refresh();
    } catch (error) {
      toast(error);
    }
    show(document.activeElement === field ? null : document.activeElement);
  }
  let changes = Promise.resolve(); // in the order in which they were made
  /** @param {Event} event */
  const onchange = (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    const { name, value } = control;
    const body = value.trim() === "" && ["locale", "timezone", "color_scheme"].includes(name) ? { [name]: "default" } : fields.asked(name);
    const refusal = !control.validity.valid ? `${control.labels?.[0].firstChild?.textContent}: ${control.validationMessage}`
      : name === "network_engine" && body[name] !== value ? "Only the link engine has this network." : "";
    if (refusal) toast(new Error(refusal));
    changes = changes.then(() => (refusal || Object.keys(body).length === 0 ? show() : apply({ method: "PATCH", body }, control)));
  };
  const conditions = card("Conditions",
    h("fieldset", { class: "card-body form", disabled: !steers, "aria-label": "Conditions", onchange }, h("div", "fields", fields.basic), fields.more, steers && grantNote(me)),
    steers && h("div", "actions",
      button("Verify", async () => showProof(await call(`${route}/verify`, { method: "POST", body: {}, signal })), "small", { title: "Measure what the page really gets" }),
      button("Reset", () => apply({ method: "DELETE" }), "small")));

  const { element: screen, send } = browserWindow(session, steers, signal, {
    state(state) {
      tabID = state.tab_id;
      if (JSON.stringify(state.emulation) === JSON.stringify(inForce)) return;
      changed((inForce = state.emulation));
      show(document.activeElement);
    },
    journey: (latest) => journey.heard(latest),
    dropped() {
      journey.dropped();
      refresh().catch(() => {}); // It may have ended. If the farm is away, the view says so already.
    },
  });
  const journey = journeyCard(session.id, send, () => requestOf(inForce, presets));
  const source = { id: session.id, signal, tab: () => tabID };
  const firstLoad = warning(sentence(`the first ${session.warning}`));
  firstLoad.append(iconButton("close", "Dismiss", () => firstLoad.remove()));
  return [
    ...(session.warning ? [firstLoad] : []),
    h("div", "workbench", screen, h("div", "beside", conditions, steers && journey.element, vitals(source), records(source))),
    ...(steers ? [forks(session.id, signal, forked)] : []),
  ];
}

/** @param {any} proof A Verification. */
function showProof(proof) {
  /** @type {[string, string, {asked: number | null, delivered: number | null, ok: boolean, reason?: string}][]} */
  const checks = [
    ["CPU slowdown", "×", proof.cpu.slowdown], ["Download", " kbit/s", proof.network.download_kbps],
    ["Upload", " kbit/s", proof.network.upload_kbps], ["Latency", " ms", proof.network.latency_ms],
  ];
  /** @param {number} value @param {string} unit */
  const figure = (value, unit) => (value >= 100 ? Math.round(value).toLocaleString("en") : brief(value)) + unit;
  modal("What the page really gets", [
    table([["Condition"], ["Asked", "number"], ["Measured", "number"], [" Verdict", "end"]], checks.map(([name, unit, c]) => ({
      key: name,
      cells: [name, c.asked === null ? "unlimited" : figure(c.asked, unit), c.delivered === null ? (c.reason ?? "–") : figure(c.delivered, unit), c.ok ? pill("good", "Holds") : pill("poor", "Deviates")],
    }))),
    proof.fidelity.status === "contended" && warning(sentence(proof.fidelity.reason)),
  ]);
}
