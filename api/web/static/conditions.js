// The fields for conditions, which every form shares.

import { h } from "./dom.js";
import { brief } from "./format.js";
import { choose, folded, select, textInput } from "./forms.js";
import { field } from "./ui.js";

/** @typedef {import("./types.js").Presets} Presets */
/** @typedef {import("./forms.js").Choice} Choice */
/** @typedef {Record<string, any>} Conditions As the API takes them. */

/** The slowdowns that are offered. @param {Presets} presets */
export const rates = (presets) => [1, 2, 3, 4, 6, 10, 20].filter((rate) => rate <= presets.max_cpu_rate);

/** What an audit has unless it is told otherwise. */
export const slowPhone = { device: "mobile", network: "Slow 4G", cpu: "4" };

const bytesPerKbit = 125;
const figures = ["download", "upload", "latency"];

/** Asks for conditions that were in force. @param {import("./types.js").Emulation} e @param {Presets} presets @returns {Conditions} */
export function requestOf(e, presets) {
  const { profile, download_kbps: down, upload_kbps: up, latency_ms: latency } = e.network;
  const custom = { download: down > 0 ? down * bytesPerKbit : undefined, upload: up > 0 ? up * bytesPerKbit : undefined, latency };
  return {
    device: e.device, ...(e.cpu.tier ? { cpu_tier: e.cpu.tier } : { cpu_rate: e.cpu.rate }), cpu_engine: e.cpu.rate > 1 ? e.cpu.engine : undefined,
    ...(presets.networks.some((n) => n.name === profile) ? { network: profile } : { custom_network: custom }), network_engine: e.network.engine,
    locale: e.locale, timezone: e.timezone, color_scheme: e.color_scheme,
  };
}

/**
 * @param {Presets} presets
 * @param {{device?: string, network?: string, cpu?: string, engine?: string}} start
 * @param {boolean} mayThrottle Whether the token has the emulation grant.
 */
export function conditionFields(presets, start, mayThrottle) {
  /** @param {string[]} values @returns {Choice[]} */
  const plain = (values) => values.map((value) => [value, value]);
  /** @param {string} name @param {number} min @param {number} max */
  const number = (name, min, max) => h("input", { name, type: "number", min, max, step: "any" });
  const controls = {
    device: select("device", plain(presets.devices.map((d) => d.name)), start.device),
    network: select("network", plain(presets.networks.map((n) => n.name)), (mayThrottle && start.network) || "No Throttle"),
    cpu: select("cpu", [
      ...rates(presets).map((rate) => /** @type {Choice} */ ([String(rate), rate === 1 ? "Full speed" : `${rate}× slower`])),
      ...plain(presets.cpu_tiers.map((tier) => tier.name)),
    ], mayThrottle ? start.cpu : "1"),
    cpu_engine: select("cpu_engine", [["", "Default"], ["governor", "governor"], ["cdp", "cdp, as DevTools"]]),
    network_engine: select("network_engine", [["cdp", "cdp, as DevTools"], ["link", "link"]], mayThrottle ? start.engine : "cdp"),
    color_scheme: select("color_scheme", [["", "Default"], ["light", "Light"], ["dark", "Dark"]]),
    locale: textInput("locale", "de-DE"),
    timezone: textInput("timezone", "Asia/Tokyo"),
    download: number("download", 1, 100_000_000),
    upload: number("upload", 1, 100_000_000),
    latency: number("latency", 0, 60_000),
  };
  const custom = [controls.download, controls.upload, controls.latency];
  for (const control of [controls.cpu, controls.cpu_engine, controls.network_engine, controls.network, ...custom]) control.disabled = !mayThrottle;

  /** The engine that was chosen, while a network that only link has stands in its way. @type {string | undefined} */
  let displaced;
  const preset = () => presets.networks.find((n) => n.name === controls.network.value);
  /** The chosen network's own figures, in the fields' units. An unlimited one is left out. */
  function presetFigures() {
    const speed = controls.network_engine.value === "link" ? preset()?.link : preset()?.cdp;
    return [(speed?.download_bytes_per_s ?? -1) / bytesPerKbit, (speed?.upload_bytes_per_s ?? -1) / bytesPerKbit, speed?.latency_ms ?? 0].map((n) => (n < 0 ? undefined : n));
  }
  const hint = () => presetFigures().forEach((n, i) => (custom[i].placeholder = n === undefined ? "Unlimited" : brief(n)));
  controls.network_engine.addEventListener("change", hint);
  controls.network.addEventListener("change", () => {
    const onlyLink = Boolean(preset() && !preset()?.cdp);
    [controls.network_engine.value, displaced] = onlyLink ? ["link", displaced ?? controls.network_engine.value] : [displaced ?? controls.network_engine.value, undefined];
    custom.forEach((control) => (control.value = ""));
    hint();
  });
  hint();

  /** What one control asks for. @param {string} name @returns {Conditions} */
  function asked(name) {
    const { value, disabled } = controls[/** @type {keyof typeof controls} */ (name)];
    if (name === "cpu") return Number(value) ? { cpu_rate: Number(value) } : { cpu_tier: value };
    if (disabled) return name === "network" ? { network: value } : {};
    if (!name.startsWith("network") && !figures.includes(name)) return value.trim() ? { [name]: value.trim() } : {};
    const engine = { network_engine: preset() && !preset()?.cdp ? "link" : controls.network_engine.value };
    if (preset() && custom.every((control) => control.value === "")) return { network: controls.network.value, ...engine };
    // A figure that is left empty stays the network's own.
    const [download, upload, latency] = presetFigures().map((own, i) => (custom[i].value === "" ? own : custom[i].valueAsNumber));
    return { custom_network: { download: download && download * bytesPerKbit, upload: upload && upload * bytesPerKbit, latency }, ...engine };
  }

  return {
    basic: [field("Device", controls.device), field("Network", controls.network), field("CPU", controls.cpu)],
    more: folded("More conditions", h("div", "fields",
      field("CPU engine", controls.cpu_engine), field("Network engine", controls.network_engine), field("Colour scheme", controls.color_scheme),
      field("Down, kbit/s", controls.download), field("Up, kbit/s", controls.upload), field("Latency, ms", controls.latency),
      field("Locale", controls.locale), field("Time zone", controls.timezone))),
    asked,
    /** @returns {Conditions} */
    read: () => Object.assign({}, ...Object.keys(controls).map(asked)),
    /** Shows conditions. @param {Conditions} c @param {Element | null} [except] A field that is being typed into. */
    write(c, except) {
      /** @param {HTMLInputElement} control @param {unknown} value */
      const type = (control, value) => control !== except && (control.value = String(value ?? ""));
      choose(controls.device, c.device ?? start.device ?? "", "Its own");
      if (mayThrottle || !start.network) {
        choose(controls.network, c.custom_network ? "custom" : (c.network ?? start.network), c.custom_network ? "Custom" : c.network);
        choose(controls.cpu, c.cpu_tier ?? String(c.cpu_rate ?? start.cpu), `${brief(c.cpu_rate)}× slower`);
        [controls.cpu_engine.value, controls.network_engine.value] = [c.cpu_engine ?? "", c.network_engine ?? start.engine ?? "cdp"];
        figures.forEach((name, i) => type(custom[i], c.custom_network?.[name] && c.custom_network[name] / (name === "latency" ? 1 : bytesPerKbit)));
      }
      controls.color_scheme.value = c.color_scheme ?? "";
      type(controls.locale, c.locale);
      type(controls.timezone, c.timezone);
      hint();
    },
  };
}

/** Says why the throttles cannot be chosen. @param {import("./types.js").Caller} me */
export const grantNote = (me) => !me.grants.emulation && h("p", "note", "Your token may not throttle. The farm's admin can make one with the emulation grant.");
