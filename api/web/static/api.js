// Calls the farm's public API. Credentials go in a header and never in a cookie, so no other site can borrow them.

import { setClock } from "./format.js";

/** Where the farm is: this file is at assets/VERSION/ under it. */
export const base = new URL("../../", import.meta.url);

const linked = location.pathname.slice(base.pathname.length).match(/^live\/([\w-]+)$/);
/** On a live_url or view_url, its session and key. That page uses no token. */
export const link = linked && { id: linked[1], key: new URLSearchParams(location.hash.slice(1)).get("key")?.replace(/[^\w.]/g, "") ?? "" };

const tokenName = `slowlane token for ${base.pathname}`;
let token = "";
try {
  token = sessionStorage.getItem(tokenName) ?? localStorage.getItem(tokenName) ?? "";
} catch {
  // Storage is turned off: the token lasts as long as the page.
}

// Signing out ends every tab that shares the remembered token.
addEventListener("storage", ({ key, oldValue }) => !link && key === tokenName && oldValue === token && location.reload());

export const hasToken = () => token !== "";

/** @param {string} value "" signs out. @param {boolean} [remember] Keep it after the tab closes. */
export function setToken(value, remember = false) {
  token = value;
  if (!value) events.dispatchEvent(new Event("signedout"));
  try {
    sessionStorage.removeItem(tokenName);
    localStorage.removeItem(tokenName);
    if (value) (remember ? localStorage : sessionStorage).setItem(tokenName, value);
  } catch {
    // As above.
  }
}

export class ApiError extends Error {
  /** @param {number} status 0 if the farm did not answer. @param {{error: string, message: string, hint?: string}} body */
  constructor(status, body) {
    super(body.message);
    this.status = status;
    this.code = body.error;
    this.hint = body.hint ?? "";
  }

  /** Whether asking again may work. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** Tells the app of "unauthorized", "signedout", "lost" and "found". */
export const events = new EventTarget();

/** @typedef {{method?: string, body?: unknown, file?: File, signal?: AbortSignal, token?: string, slow?: boolean}} Options `slow` is for a read that may take long. */

/** How long the farm gets to begin its answer to a read, and to anything else. */
const [readWithinMs, workWithinMs] = [10_000, 180_000];

/** @param {string} path Relative to base. @param {Options} [options] */
export async function request(path, { method = "GET", body, file, signal, token: trial, slow } = {}) {
  const headers = new Headers({ Accept: "application/json" });
  if (link) headers.set("Slowlane-Key", link.key);
  else if (trial ?? token) headers.set("Authorization", `Bearer ${trial ?? token}`);
  if (body !== undefined) headers.set("Content-Type", "application/json");
  if (file) headers.set("Content-Type", "application/har+json");
  const [patience, silence] = [method === "GET" && !slow ? readWithinMs : workWithinMs, new AbortController()];
  const timer = setTimeout(() => silence.abort(), patience);
  let response;
  try {
    const until = AbortSignal.any([silence.signal, ...(signal ? [signal] : [])]);
    response = await fetch(new URL(path, base), { method, headers, body: file ?? JSON.stringify(body), signal: until, cache: path.startsWith("v1/") ? "no-store" : "default" });
  } catch (error) {
    if (signal?.aborted) throw error;
    const message = silence.signal.aborted ? `the farm has not answered for ${patience / 1000} s` : "the farm does not answer";
    throw new ApiError(0, { error: "unreachable", message, hint: "Check your connection, and that the farm is running." });
  } finally {
    clearTimeout(timer);
  }
  if (path.startsWith("v1/")) setClock(response.headers.get("Date"));
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  if (response.status === 401 && trial === undefined && !signal?.aborted) events.dispatchEvent(new Event("unauthorized"));
  throw new ApiError(response.status, reply?.error ? reply : { error: "unexpected_reply", message: `the answer was HTTP ${response.status}`, hint: "A proxy may be in the way." });
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export const call = async (path, options) => (await request(path, options)).json();

/** A path with its values escaped. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** Reads a route that is the same for every session; a key must name its own. @param {string} route @param {AbortSignal} signal */
const general = (route, signal) => persist(signal, () => call(link ? route + path`?session_id=${link.id}` : route, { signal }));

/** @param {AbortSignal} signal @returns {Promise<import("./types.js").Presets>} */
export const presets = (signal) => general("v1/presets", signal);

/** @param {AbortSignal} signal @returns {Promise<import("./types.js").Caller>} */
export const whoami = (signal) => general("v1/whoami", signal);

/** Waits, and then until the page is in view. @param {number} ms @param {AbortSignal} signal */
export async function pause(ms, signal) {
  do await new Promise((resolve) => setTimeout(resolve, document.hidden ? Math.max(ms, 500) : ms));
  while (document.hidden && !signal.aborted);
}

/** The polls whose last step failed. @type {Set<symbol>} */
const failing = new Set();

/**
 * Runs step again and again, until it returns false or signal aborts. It outlasts a farm that is away, and rejects on other errors.
 * @param {AbortSignal} signal @param {number} everyMs @param {() => Promise<boolean | void>} step
 */
export async function poll(signal, everyMs, step) {
  const self = Symbol();
  const recover = () => failing.delete(self) && failing.size === 0 && events.dispatchEvent(new Event("found"));
  signal.addEventListener("abort", recover);
  try {
    for (let failures = 0; !signal.aborted; await pause(Math.min(everyMs * 2 ** failures, Math.max(everyMs, 8000)), signal)) {
      try {
        if ((await step()) === false) return;
        failures = 0;
        recover();
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof ApiError && error.passing)) throw error;
        failures++;
        failing.add(self);
        events.dispatchEvent(new CustomEvent("lost", { detail: error }));
      }
    }
  } finally {
    signal.removeEventListener("abort", recover);
    recover();
  }
}

/** Reads until the farm answers, or signal aborts. @template T @param {AbortSignal} signal @param {() => Promise<T>} read @returns {Promise<T>} */
export async function persist(signal, read) {
  /** @type {T[]} */
  const got = [];
  await poll(signal, 500, async () => (got.push(await read()), false));
  signal.throwIfAborted();
  return got[0];
}

/** Loads a module. A browser remembers one that did not load, so the page is loaded anew once the farm answers. @template T @param {Promise<T>} module @param {AbortSignal} signal */
export async function lazily(module, signal) {
  try {
    return await module;
  } catch (error) {
    await call("healthz", { signal }).then(() => Promise.reject(error), () => persist(signal, () => call("healthz", { signal })));
    location.reload();
    return /** @type {Promise<T>} */ (new Promise(() => {}));
  }
}

/** Saves what a route answers. @param {string} route @param {string} name */
export const download = async (route, name) => save(await (await request(route, { slow: true })).blob(), name);

/** Saves a file. It is never opened here, where a page could act with the viewer's rights. @param {Blob | string} bytes @param {string} name */
export function save(bytes, name) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  anchor.download = name;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}
