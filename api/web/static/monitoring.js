// What the list of monitors and the view of one share.

import { h } from "./dom.js";
import { given, select, textInput } from "./forms.js";
import { copyButton, field, modal, pill } from "./ui.js";

/** @typedef {import("./types.js").Monitor} Monitor */

/** @type {import("./forms.js").Choice[]} */
const schedules = [["0 3 * * *", "Every night at 03:00"], ["0 */6 * * *", "Every 6 hours"], ["0 * * * *", "Every hour"], ["0 3 * * 1", "Mondays at 03:00"]];

/** @param {Monitor} m */
export const scheduleOf = (m) => [schedules.find(([line]) => line === m.schedule)?.[1] ?? h("code", "", m.schedule), " ", h("span", "note", m.time_zone)];

/** @param {Monitor} m */
export function healthPill(m) {
  if (m.state !== "active") return pill(m.state === "stopped" ? "poor" : "", m.state);
  const tone = { steady: m.warnings?.length ? "fair" : "good", doubtful: "fair" }[m.health ?? ""] ?? (m.health ? "poor" : "");
  return pill(tone, m.health?.replace("_", " ") ?? "new");
}

/** @param {Monitor} [m] The one that is being changed. */
export function scheduleFields(m) {
  const line = textInput("schedule", "30 2 * * 1-5", { required: true, value: m?.schedule ?? schedules[0][0] });
  const usual = select("usual", [...schedules, ["", "By the cron line"]]);
  const follow = () => (usual.value = schedules.some(([known]) => known === line.value) ? line.value : "");
  usual.onchange = () => (usual.value ? (line.value = usual.value) : line.select());
  line.oninput = follow;
  follow();
  const zone = textInput("time_zone", "UTC", { value: m?.time_zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone });
  const webhook = textInput("webhook_url", m?.webhook ? `Stays as it is, at ${m.webhook.host}` : "https://hooks.slack.com/services/…", { type: "url" });
  return {
    elements: [h("div", "fields", field("When", usual), field("Cron line", line), field("Time zone", zone)), field("Webhook for alerts", webhook)],
    read: () => ({ schedule: line.value, time_zone: zone.value.trim() || "UTC", ...given({ webhook_url: webhook.value.trim() }) }),
  };
}

/** @param {Monitor} m As the call that gave it its webhook answered. */
export function showSecret({ webhook_secret: secret }) {
  if (!secret) return;
  modal("Its alerts are signed", h("div", "form",
    h("div", "joined", h("input", { readonly: true, value: secret, "aria-label": "Signing secret" }), copyButton(() => secret, "the signing secret")),
    h("p", "note", "A receiver of your own can check each alert with this secret, which is not shown again. Slack needs none.")));
}
