// The fields for conditions, which every form shares.

import { h } from "./dom.js";
import { brief } from "./format.js";
import { field } from "./ui.js";

/** @typedef {import("./types.js").Presets} Presets */
/** @typedef {[value: string, label: string]} Choice */
/** @typedef {Record<string, any>} Conditions As the API takes them. */

/** @param {string} name @param {Choice[]} choices @param {string} [value] */
export function select(name, choices, value) {
  const control = h("select", { name }, choices.map(([v, label]) => h("option", { value: v }, label)));
  if (choices.some(([v]) => v === value)) control.value = value ?? "";
  return control;
}

/** @param {string} [value] */
export const urlInput = (value = "", required = true) =>
  h("input", { name: "url", value, required, inputmode: "url", autocomplete: "url", autocapitalize: "off", spellcheck: "false", placeholder: "https://example.com/" });

/** The slowdowns that are offered. @param {Presets} presets */
export const rates = (presets) => [1, 2, 3, 4, 6, 10, 20].filter((rate) => rate <= presets.max_cpu_rate);

/**
 * @param {Presets} presets
 * @param {{device?: string, network?: string, cpu?: string}} start
 * @param {boolean} mayThrottle Whether the token has the emulation grant.
 */
export function conditionFields(presets, start, mayThrottle) {
  /** @param {string[]} values @returns {Choice[]} */
  const plain = (values) => values.map((value) => [value, value]);
  /** @param {string} name @param {string} placeholder */
  const text = (name, placeholder) => h("input", { name, placeholder, autocomplete: "off", spellcheck: "false" });
  /** @param {string} name @param {string} placeholder */
  const number = (name, placeholder) => h("input", { name, placeholder, type: "number", min: 0, step: "any" });
  const controls = {
    device: select("device", plain(presets.devices.map((d) => d.name)), start.device),
    network: select("network", plain(presets.networks.map((n) => n.name)), (mayThrottle && start.network) || "No Throttle"),
    cpu: select("cpu", [
      ...rates(presets).map((rate) => /** @type {Choice} */ ([String(rate), rate === 1 ? "Full speed" : `${rate}× slower`])),
      ...plain(presets.cpu_tiers.map((tier) => tier.name)),
    ], mayThrottle ? start.cpu : "1"),
    cpu_engine: select("cpu_engine", [["", "Default"], ["governor", "governor"], ["cdp", "cdp, as DevTools"]]),
    network_engine: select("network_engine", [["cdp", "cdp, as DevTools"], ["link", "link"]]),
    color_scheme: select("color_scheme", [["", "Default"], ["light", "Light"], ["dark", "Dark"]]),
    locale: text("locale", "de-DE"),
    timezone: text("timezone", "Asia/Tokyo"),
    download: number("download", "Custom"),
    upload: number("upload", "Custom"),
    latency: number("latency", "Custom"),
  };
  const custom = [controls.download, controls.upload, controls.latency];
  for (const control of [controls.network, controls.cpu, controls.cpu_engine, controls.network_engine, ...custom]) control.disabled = !mayThrottle;
  controls.network.addEventListener("change", () => custom.forEach((control) => (control.value = "")));

  /** What one control asks for. @param {string} name @returns {Conditions} */
  function asked(name) {
    const { value, disabled } = controls[/** @type {keyof typeof controls} */ (name)];
    if (disabled) return {};
    if (name === "cpu") return Number(value) ? { cpu_rate: Number(value) } : { cpu_tier: value };
    if (["download", "upload", "latency"].includes(name)) {
      const [download, upload, latency] = custom.map((control) => (control.value === "" ? undefined : Number(control.value)));
      if ((download ?? upload ?? latency) === undefined) return {};
      return { network: undefined, custom_network: { download: download && download * 125, upload: upload && upload * 125, latency } };
    }
    const onlyLink = presets.networks.some((n) => n.name === controls.network.value && !n.cdp);
    if (name.startsWith("network") && onlyLink) return { network: controls.network.value, network_engine: "link" };
    return value.trim() ? { [name]: value.trim() } : {};
  }

  /** @param {HTMLSelectElement | HTMLInputElement} control @param {string} value @param {string} [label] For a value that is not offered. */
  function set(control, value, label = value) {
    if (control instanceof HTMLSelectElement) {
      control.querySelector("[data-extra]")?.remove();
      if (![...control.options].some((option) => option.value === value)) control.prepend(h("option", { value, disabled: true, "data-extra": true }, label));
    } else if (control === document.activeElement) {
      return;
    }
    control.value = value;
  }

  return {
    basic: [field("Device", controls.device), field("Network", controls.network), field("CPU", controls.cpu)],
    more: h("details", "more", h("summary", "", "More conditions"), h("div", "fields",
      field("CPU engine", controls.cpu_engine), field("Network engine", controls.network_engine), field("Colour scheme", controls.color_scheme),
      field("Down, kbit/s", controls.download), field("Up, kbit/s", controls.upload), field("Latency, ms", controls.latency),
      field("Locale", controls.locale), field("Time zone", controls.timezone))),
    asked,
    /** @returns {Conditions} */
    read: () => Object.assign({}, ...Object.keys(controls).map(asked)),
    /** Shows what is in force. @param {import("./types.js").Emulation} e */
    write(e) {
      set(controls.device, e.device ?? "", e.viewport ? `${e.viewport.width}×${e.viewport.height}` : "None");
      set(controls.network, e.network.profile);
      set(controls.cpu, e.cpu.tier ?? String(e.cpu.rate), `${brief(e.cpu.rate)}× slower`);
      set(controls.cpu_engine, e.cpu.engine);
      set(controls.network_engine, e.network.engine);
      set(controls.color_scheme, e.color_scheme ?? "");
      set(controls.locale, e.locale ?? "");
      set(controls.timezone, e.timezone ?? "");
      const preset = presets.networks.some((n) => n.name === e.network.profile);
      [e.network.download_kbps, e.network.upload_kbps, e.network.latency_ms].forEach((value, i) => set(custom[i], preset || value < 0 ? "" : String(value)));
    },
  };
}

/** Says why the throttles cannot be chosen. @param {import("./types.js").Caller} me */
export const grantNote = (me) => !me.grants.emulation && h("p", "note", "Your token may not throttle. The farm's admin can make one with the emulation grant.");
