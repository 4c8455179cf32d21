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
export const metric = (id, value) => (id === "cls" && value != null ? value.toFixed(3) : duration(value));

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

/** @param {number} n @param {string} noun @param {string} [nouns] */
export const count = (n, noun, nouns = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : nouns}`;

/** At most two decimals. @param {number} n */
export const brief = (n) => String(Math.round(n * 100) / 100);

/** The API's messages start in lower case and have no full stop. @param {string} text */
export function sentence(text) {
  const start = /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.!?]$/.test(start) ? start : `${start}.`;
}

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
