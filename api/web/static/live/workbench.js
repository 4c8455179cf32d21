// The live view of a running session: its window, and beside it the conditions and what the page does.

import { call, path } from "../api.js";
import { conditionFields, grantNote } from "../conditions.js";
import { h } from "../dom.js";
import { brief, sentence } from "../format.js";
import { button, card, modal, pill, table, toast, warning } from "../ui.js";
import { forks } from "./forks.js";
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
 */

/** @param {Options} options */
export function workbench({ session, presets, me, signal, refresh, forked }) {
  const steers = !me.view_only;
  const route = path`v1/sessions/${session.id}/emulation`;
  const fields = conditionFields(presets, {}, me.grants.emulation);
  let inForce = session.emulation;
  let tabID = 0;
  fields.write(inForce);

  /** @param {import("../api.js").Options} change */
  async function apply(change) {
    try {
      const { warning: doubt } = await call(route, change);
      if (doubt) toast(sentence(doubt));
      await refresh();
    } catch (error) {
      toast(error);
      fields.write(inForce);
    }
  }
  let changes = Promise.resolve(); // in the order in which they were made
  /** @param {Event} event */
  const onchange = (event) => {
    const { name, value } = /** @type {HTMLInputElement} */ (event.target);
    const body = fields.asked(name);
    if (Object.keys(body).length === 0) {
      toast("Only Reset clears a condition.");
      fields.write(inForce);
    } else if (name === "network_engine" && body[name] !== value) {
      toast("Only the link engine has this network.");
      fields.write(inForce);
    } else {
      changes = changes.then(() => apply({ method: "PATCH", body }));
    }
  };
  const conditions = card("Conditions",
    h("fieldset", { class: "card-body form", disabled: !steers, "aria-label": "Conditions", onchange }, h("div", "fields", fields.basic), fields.more, steers && grantNote(me)),
    steers && h("div", "actions",
      button("Verify", async () => showProof(await call(`${route}/verify`, { method: "POST", body: {}, signal })), "small", { title: "Measure what the page really gets" }),
      button("Reset", () => apply({ method: "DELETE" }), "small")));

  const screen = browserWindow(session, steers, signal, {
    state(state) {
      if (JSON.stringify(state.emulation) !== JSON.stringify(inForce)) fields.write((inForce = state.emulation));
      tabID = state.tab_id;
    },
    dropped: () => void refresh().catch(() => {}), // It may have ended. If the farm is away, the view says so already.
  });
  const source = { id: session.id, signal, tab: () => tabID };
  return [
    ...(session.warning ? [warning(sentence(`the first ${session.warning}`))] : []),
    h("div", "workbench", screen, h("div", "beside", conditions, vitals(source), records(source))),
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
