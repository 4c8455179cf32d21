// What forms share: they are kept while the user is elsewhere, and can be filled from a request.

import { events } from "./api.js";
import { h, icon, render } from "./dom.js";
import { address } from "./format.js";
import { button, iconButton } from "./ui.js";

/** @typedef {Record<string, any>} Request As the API takes it. */
/** @typedef {{element: HTMLElement, fill: (request: Request) => void}} Form */
/** @typedef {[value: string, label: string]} Choice */

// These hold passwords, so they are in memory only, and go with the token.
/** @type {Map<string, Form>} */
const forms = new Map();
/** What each form is to show next. @type {Map<string, Request>} */
const offers = new Map();
/** The requests that were sent from here, by the id of what they started. The farm forgets their secrets. @type {Map<string, Request>} */
export const sent = new Map();
events.addEventListener("signedout", () => [forms, offers, sent].forEach((all) => all.clear()));

/** The form of this name as the user left it, or as offer has asked. @param {string} name @param {() => Form} build */
export function kept(name, build) {
  const form = forms.get(name) ?? build();
  forms.set(name, form);
  const request = offers.get(name);
  if (request) form.fill(request);
  offers.delete(name);
  form.element.querySelectorAll(".errors").forEach((errors) => errors.replaceChildren());
  if (request?.rebuilt) {
    form.element.querySelector(".errors")?.append(h("p", "notice", "The farm keeps no passwords, headers, rules or steps of finished work. If it had any, give them again."));
  }
  return form.element;
}

/** Goes to a section, whose form then shows a request. @param {string} section @param {Request} request `rebuilt` says that it comes from the results. */
export function offer(section, request) {
  offers.set(section, request);
  location.hash = `#/${section}`;
}

/** @param {string} section */
export const isOffered = (section) => offers.has(section);

/** Drops the fields that are not given. @param {Request} request @returns {Request} */
export const given = (request) => Object.fromEntries(Object.entries(request).filter(([, v]) => v !== undefined && v !== "" && v !== false && v?.length !== 0));

/** @param {string} name @param {Choice[]} choices @param {string} [value] */
export function select(name, choices, value) {
  const control = h("select", { name }, choices.map(([v, label]) => h("option", { value: v }, label)));
  if (choices.some(([v]) => v === value)) control.value = value ?? "";
  return control;
}

/** Sets a select to a value that it may not offer. @param {HTMLSelectElement} control @param {string} value @param {string} [label] */
export function choose(control, value, label = value) {
  control.querySelector("[data-extra]")?.remove();
  if (![...control.options].some((option) => option.value === value)) control.prepend(h("option", { value, "data-extra": true }, label));
  control.value = value;
}

/** @param {string} name @param {string} [placeholder] @param {import("./dom.js").Props} [props] */
export const textInput = (name, placeholder, props) => h("input", { name, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });

/** @param {string} name @param {string} placeholder @param {import("./dom.js").Props} [props] */
export const textArea = (name, placeholder, props) => h("textarea", { name, placeholder, rows: 2, spellcheck: "false", ...props });

export const urlInput = (name = "url", required = true, placeholder = "https://example.com/") => textInput(name, placeholder, { required, inputmode: "url", autocomplete: "url" });

/** @param {string} name @param {string} label */
export function checkbox(name, label) {
  const box = h("input", { type: "checkbox", name });
  return { box, element: h("label", "check", box, label) };
}

/** A part of a form that is closed until it is wanted. @param {string} title @param {import("./dom.js").Child[]} content */
export const folded = (title, ...content) => h("details", "more", h("summary", "", title), h("div", "form", content));

/** @param {HTMLTextAreaElement} area */
export const linesOf = (area) => area.value.split("\n").map((line) => line.trim()).filter(Boolean);

/** @param {HTMLTextAreaElement} area */
export const addressesOf = (area) => linesOf(area).map(address);

/**
 * A list whose rows are added and removed.
 * @template T
 * @param {string} noun @param {(item: T | undefined) => {fields: import("./dom.js").Child, read: () => T}} build
 */
export function rowList(noun, build) {
  const list = h("div", "lanes");
  /** @type {Map<HTMLElement, () => T>} */
  const rows = new Map();
  const number = () => [...rows.keys()].forEach((row, i) => (row.ariaLabel = `${noun} ${i + 1}`));
  /** @param {T} [item] */
  function add(item) {
    const { fields, read } = build(item);
    const row = h("fieldset", "lane", h("div", "fields", fields), iconButton("close", `Remove this ${noun.toLowerCase()}`, () => {
      rows.delete(row);
      row.remove();
      number();
      more.focus();
    }));
    rows.set(list.appendChild(row), read);
    number();
    return row;
  }
  const more = button([icon("plus"), `Add a ${noun.toLowerCase()}`], () => add().querySelector("input")?.focus(), "small", { repeats: true });
  return {
    element: [list, h("div", "actions", more)],
    read: () => [...rows.values()].map((read) => read()),
    /** @param {T[]} [items] */
    write(items = []) {
      rows.clear();
      render(list);
      items.forEach(add);
      if (items.length) list.closest("details")?.setAttribute("open", "");
    },
  };
}
