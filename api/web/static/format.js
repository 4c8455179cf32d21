// Numbers, times and conditions in words.

let skew = 0;

/** The time on the farm, by which its deadlines count. */
export const now = () => Date.now() + skew;

/** Follows the farm's clock where this machine's is plainly another. @param {string | null} date A reply's Date header. */
export function setClock(date) {
  const ahead = Date.parse(date ?? "") + 500 - Date.now();
  if (Math.abs(ahead - skew) > 5000) skew = ahead;
}

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms == null) return "–";
  return ms < 999.5 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(ms < 9995 ? 2 : 1)} s`;
}

/** @param {string} id @param {number | null | undefined} value */
export function metric(id, value) {
  if (value == null || !/(^|\.)(cls|score|\w+_kb|\w+_requests)$/.test(id)) return duration(value);
  return id.endsWith("cls") ? value.toFixed(3) : id.endsWith("_kb") ? size(Math.round(value * 1024)) : brief(value);
}

/** @param {string} id Such as lcp, js_kb or orders.duration. */
export const metricName = (id) => id.replace(/_kb$/, " size").replace(/[._]/g, " ").replace(/\b(lcp|fcp|tbt|cls|inp|si|tti|ttfb|js|css)\b/g, (short) => short.toUpperCase());

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 1024 ** 2).toFixed(1)} MB`;
}

/** As 14:59 or 1:02:03. @param {number} ms */
export function clock(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  /** @param {number} n */
  const two = (n) => String(Math.floor(n)).padStart(2, "0");
  return s < 3600 ? `${Math.floor(s / 60)}:${two(s % 60)}` : `${Math.floor(s / 3600)}:${two((s / 60) % 60)}:${two(s % 60)}`;
}

/** @param {number} ms */
export function span(ms) {
  const s = Math.max(0, ms / 1000);
  if (s < 60) return `${Math.floor(s)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  return s < 172_800 ? `${Math.floor(s / 3600)} h` : `${Math.floor(s / 86_400)} days`;
}

/** @param {string} time */
export const ago = (time) => (now() - Date.parse(time) < 10_000 ? "just now" : `${span(now() - Date.parse(time))} ago`);

/** @param {string} time */
export const coming = (time) => (Date.parse(time) - now() < 1000 ? "now" : `in ${span(Date.parse(time) - now())}`);

const moments = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
/** @param {string} time */
export const moment = (time) => moments.format(Date.parse(time));

/** A name for a download that tells it from others. @param {string} about A page or a name. @param {string} id @param {string} file */
export const fileName = (about, id, file) => [shortURL(about).replace(/[?#].*/, "").slice(0, 50), id.slice(-6), file].map((part) => part.replace(/[^\w.]+/g, "-").replace(/^[-.]+|-$/g, "")).filter(Boolean).join("-");

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} n @param {string} noun @param {string} [nouns] */
export const count = (n, noun, nouns = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : nouns}`;

/** At most two decimals. @param {number} n */
export const brief = (n) => String(Math.round(n * 100) / 100);

/** The API's messages start in lower case and have no full stop. @param {string} text */
export function sentence(text) {
  const start = /^[a-z]+:? /.test(text) ? capital(text) : text;
  return /[.!?]$/.test(start) ? start : `${start}.`;
}

/** What forms call the API's fields. @type {Record<string, string>} */
const fieldNames = {
  ttl_s: "the time to keep it", cpu_rate: "the CPU slowdown", cpu_rates: "the CPU slowdown", cpu_engine: "the CPU engine", network_engine: "the network engine", timezone: "time zone",
  time_zone: "time zone", webhook_url: "the webhook", ca_cert: "the certificate authority", header_hosts: "the further hosts", state_id: "the saved login", recording_id: "the recording",
  delay_ms: "the delay", fail_percent: "the percentage", base_url: "its address", urls: "page", rules: "rule", steps: "step", budgets: "budget", variants: "side",
};

/** Puts a message of the API into the words of the forms, which count from 1. What it quotes stays. @param {string} text */
export const inOwnWords = (text) => text.replace(/"[^"]*"|(?<![\w/-])([a-z_]+)(?:\[(\d+)\])?(?![\w/])/g, (whole, name = "", place) => {
  const own = Object.hasOwn(fieldNames, name) && fieldNames[name];
  return !own || (place === undefined && !/_|timezone/.test(name)) ? whole : place === undefined ? own : `${own} ${Number(place) + 1}`;
});

/** What people type into an address bar, as a URL. Other schemes are left for the farm to refuse. @param {string} typed */
export function address(typed) {
  const text = typed.trim();
  if (!text || /^[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))/i.test(text)) return text;
  return (/^(localhost|[\d.]+|\[[\da-f:]+\])(:\d+)?([/?#]|$)|^[^/]+:\d+/i.test(text) ? "http://" : "https://") + text;
}

/** @param {string} url */
export const shortURL = (url) => url.replace(/^https?:\/\//, "").replace(/^([^/]+)\/$/, "$1");

/** @type {Record<string, string>} */
const endings = {
  released: "It was released.",
  expired: "Its time ran out.",
  idle: "Nobody used it for a while.",
  disconnected: "Its client disconnected.",
  browser_crashed: "Its browser crashed.",
  lost: "The farm lost its browser.",
  start_failed: "Its browser did not start.",
  queue_timeout: "No browser became free in time.",
  shutdown: "The farm was shut down.",
};

/** @param {string} [reason] */
export const ending = (reason = "") => endings[reason] ?? reason;
