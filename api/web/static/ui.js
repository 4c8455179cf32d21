// The pieces that views are made of.

import { ApiError } from "./api.js";
import { h, icon, part, render } from "./dom.js";
import { brief, inOwnWords, sentence } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./dom.js").IconName} IconName */

/** The top of a view, which also names the browser's tab. @param {string} title @param {Child} lede @param {Child[]} actions */
export function heading(title, lede, ...actions) {
  document.title = `${title} · Slowlane`;
  return h("div", "heading", h("div", "", h("h1", "", title), lede && h("p", "lede", lede)), actions.length > 0 && h("div", "actions", actions));
}

/** @param {string} title @param {Child} content @param {Child[]} aside */
export const card = (title, content, ...aside) => h("section", "card", h("div", "card-head", h("h2", "", title), aside), content);

/** @param {string} tone good, fair, poor, busy or "". @param {Child} text @param {string} [title] */
export const pill = (tone, text, title) => h("span", { class: `pill ${tone}`, title }, text);

/** @param {IconName} name @param {string} title @param {Child} text @param {Child[]} actions */
export const empty = (name, title, text, ...actions) => h("div", "empty", icon(name), h("p", "empty-title", title), h("p", "", text), actions);

export const loading = () => h("div", { class: "loading", role: "img", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

/** An error of the API, or any other. @param {unknown} error */
export function problem(error) {
  const { message = String(error), hint = "" } = /** @type {{message?: string, hint?: string}} */ (error);
  return h("div", { class: "notice poor", role: "alert" }, icon("alert"), h("p", "", h("b", "", sentence(inOwnWords(message))), " ", hint));
}

/** @param {Child} text */
export const warning = (text) => h("div", "notice fair", icon("alert"), h("p", "", text));

/** Shows a text, or an error, for a few seconds. @param {unknown} what */
export function toast(what) {
  if (what instanceof DOMException && what.name === "AbortError") return;
  const shown = typeof what === "string" ? h("div", "notice", h("p", "", what)) : problem(what);
  const all = part("toasts");
  all.append(shown);
  if (all.childElementCount > 3) all.firstElementChild?.remove();
  setTimeout(() => shown.remove(), typeof what === "string" ? 4000 : 9000);
}

/** The elements whose work is going on. A class would not do, as drawing a view again takes it away. @type {WeakSet<Element>} */
const working = new WeakSet();

/** Runs work unless element's last is still going on. @template {Element} T @param {T} element @param {(element: T) => unknown} work @param {(error: unknown) => void} fail */
export async function once(element, work, fail) {
  if (working.has(element)) return;
  working.add(element);
  element.classList.add("working");
  try {
    await work(element);
  } catch (error) {
    fail(error);
  } finally {
    working.delete(element);
    element.classList.remove("working");
  }
}

/** A double click acts once, unless props has `repeats`. @param {Child} content @param {(pressed: HTMLElement) => unknown} act @param {string} [kind] @param {import("./dom.js").Props} [props] */
export function button(content, act, kind = "", { repeats, ...props } = {}) {
  const onclick = (/** @type {MouseEvent} */ e) => void ((repeats || e.detail < 2) && once(/** @type {HTMLElement} */ (e.currentTarget), act, toast));
  return h("button", { type: "button", class: `button ${kind}`, onclick, ...props }, content);
}

/** @param {IconName} name @param {string} label @param {() => unknown} act */
export const iconButton = (name, label, act) => button(icon(name), act, "plain square", { "aria-label": label, title: label, repeats: true });

/** @param {string} label @param {HTMLElement} control @param {string} [kind] */
export const field = (label, control, kind = "") => h("label", `field ${kind}`, h("span", "", label), control);

/** A form that shows its own errors. @param {Child} content @param {string} action @param {() => Promise<unknown>} submit @param {Child[]} beside */
export function form(content, action, submit, ...beside) {
  const errors = h("div", "errors");
  const go = h("button", "button primary", action);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    errors.replaceChildren();
    once(go, submit, (error) => {
      errors.replaceChildren(problem(error));
      go.scrollIntoView({ block: "nearest" });
    });
  };
  const element = h("form", { class: "form", onsubmit, oninput: () => errors.replaceChildren() }, content, errors, h("div", "actions", go, beside));
  // The browser says what is wrong with a field only if it can show that field.
  element.addEventListener("invalid", ({ target }) => /** @type {Element} */ (target).closest("details")?.setAttribute("open", ""), true);
  return element;
}

/** @param {string} title @param {Child} content */
export function modal(title, content) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("div", "card-head", h("h2", "", title), iconButton("close", "Close", () => dialog.close())), h("div", "card-body", content));
  part("main").append(dialog);
  dialog.showModal();
  dialog.querySelector("input")?.focus();
  return dialog;
}

/** Asks before something that cannot be undone. @param {string} title @param {string} text @param {string} action @param {() => Promise<unknown>} act */
export function confirmed(title, text, action, act) {
  const dialog = modal(title, form(h("p", "", text), action, () => act().then(() => dialog.close()), button("Keep it", () => dialog.close())));
}

/** @param {() => string} text @param {string} label */
export function copyButton(text, label) {
  return button([icon("copy"), "Copy"], async (pressed) => {
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text());
    } else { // A farm on plain HTTP has no clipboard API.
      document.addEventListener("copy", (e) => (e.clipboardData?.setData("text/plain", text()), e.preventDefault()), { once: true });
      if (!document.execCommand("copy")) throw new ApiError(0, { error: "no_clipboard", message: "this browser did not copy it", hint: "Select the text and copy it yourself." });
    }
    render(pressed, icon("copy"), "Copied");
    setTimeout(() => render(pressed, icon("copy"), "Copy"), 2000);
  }, "small", { "aria-label": `Copy ${label}` });
}

/** @typedef {[label: string, kind?: string]} Column A label that starts with a space is only read aloud. */
/** @param {Column[]} columns @param {{key: string, cells: Child[]}[]} rows */
export const table = (columns, rows) =>
  h("table", "table",
    h("thead", "", h("tr", "", columns.map(([label, kind]) => h("th", { scope: "col", class: kind }, label.startsWith(" ") ? h("span", "unseen", label) : label)))),
    h("tbody", "", rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { class: columns[i][1] }, cell))))));

/** @param {string} label @param {number | null} share From 0 to 1; null if it is not known. */
export const progress = (label, share) =>
  h("div", { class: share === null ? "bar endless" : "bar", role: "progressbar", "aria-label": label, "aria-valuenow": share === null ? null : Math.round(share * 100) },
    h("i", { style: { width: `${(share ?? 0.3) * 100}%` } }));

/** Work that is going on. @param {import("./types.js").Progress} p @param {string} [unit] What it counts. */
export const underWay = ({ done, total = 0, message = "starting" }, unit) =>
  h("div", { class: "empty", role: "status" },
    h("p", "empty-title", unit && total > 1 ? `${unit} ${Math.min(done + 1, total)} of ${total}` : "Measuring"), h("p", "", sentence(message)),
    progress("Progress", total > 1 && done > 0 ? done / total : null));

/** Why a number cannot be taken as it is. @param {string} mark @param {string} [reason] */
export const markPill = (mark, reason) => pill(["partial", "contended", "cancelled", "doubtful"].includes(mark) ? "fair" : "poor", mark === "partial" ? "cut off" : mark.replace("_", " "), reason);

/**
 * An audit's score. A problem voids it, and any other mark stands beside it and takes its colour.
 * @param {{score?: number | null, partial?: string, problems?: import("./types.js").Problem[]} | undefined} audit @param {import("./types.js").Fidelity} [fidelity]
 */
export function outcome(audit, fidelity) {
  const { score, partial, problems = [] } = audit ?? {};
  if (problems.length) return markPill(problems[0].code, problems[0].message);
  const marks = [
    partial && markPill("partial", "The load ran out of time, so its figures are lower bounds"),
    fidelity?.status === "contended" && markPill("contended", `Its timings are too slow: ${fidelity.reason}`),
  ].filter(Boolean);
  const tone = score == null || marks.length ? "" : score >= 90 ? "good" : score >= 50 ? "fair" : "poor";
  return h("span", "outcome", marks, h("span", `score ${tone}`, score ?? "–"));
}

/** Conditions at a glance. @param {import("./types.js").Emulation} e */
export function chips(e) {
  /** @param {IconName} name @param {string} text @param {string} [title] */
  const chip = (name, text, title) => h("span", { class: "chip", title }, icon(name), text);
  const all = [
    e.viewport && chip(e.viewport.mobile ? "phone" : "screen", e.device ?? `${e.viewport.width}×${e.viewport.height}`),
    e.network.profile && e.network.profile !== "No Throttle" && chip("signal", e.network.profile + (e.network.engine === "link" ? ", link" : ""), `${e.network.engine} engine`),
    (e.cpu.rate > 1 || e.cpu.tier) && chip("cpu", e.cpu.tier ?? `${brief(e.cpu.rate)}× CPU`, `${e.cpu.engine} engine`),
  ].filter(Boolean);
  return h("span", "chips", all.length ? all : h("span", "chip", "Unthrottled"));
}

/** Tabs that arrow keys move through. @param {string} label @param {string[]} names @param {(name: string, panel: HTMLElement) => void} show */
export function tabs(label, names, show) {
  const panel = h("div", { role: "tabpanel", tabindex: 0 });
  const list = h("div", { class: "tabs", role: "tablist", "aria-label": label });
  /** @param {number} chosen */
  const choose = (chosen) => {
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const next = { ArrowRight: chosen + 1, ArrowLeft: chosen + names.length - 1, Home: 0, End: names.length - 1 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      choose(next % names.length);
      /** @type {HTMLElement} */ (list.children[next % names.length]).focus();
    };
    render(list, names.map((name, i) =>
      h("button", { type: "button", role: "tab", "aria-selected": String(i === chosen), tabindex: i === chosen ? 0 : -1, onclick: () => choose(i), onkeydown }, name)));
    panel.setAttribute("aria-label", names[chosen]);
    panel.replaceChildren();
    show(names[chosen], panel);
  };
  choose(0);
  return [list, panel];
}
