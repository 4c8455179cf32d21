// Shows a report that the farm drew, so that the page and the HTML reports share one drawing.
// A report holds what sites wrote, and so is not trusted: only the elements and attributes below are copied out of it.

import { ApiError, path, request } from "./api.js";
import { h } from "./dom.js";
import { once, toast } from "./ui.js";

const elements = new Set(`a b caption circle code dd details div dl dt em g h1 h2 h3 h4 header i img input label li line ol p path polygon polyline
  pre q rect section small span strong summary svg table tbody td text tfoot th thead title tr ul`.split(/\s+/));
const attributes = new Set(`alt checked class colspan cx cy d data-name dx dy for height id name opacity open pathLength points preserveAspectRatio r role rowspan
  rx scope stroke-dasharray tabindex text-anchor title transform viewBox width x x1 x2 y y1 y2`.split(/\s+/));
const dropped = new Set(["script", "style", "template", "noscript"]);

/** The page's policy lets text be parsed as HTML here alone, into a document that runs and loads nothing. */
const inert = Reflect.get(window, "trustedTypes")?.createPolicy("report", { createHTML: (/** @type {string} */ html) => html });

const fitting = new CSSStyleSheet();
fitting.replaceSync(`
  :host { display: block; contain: paint; margin: -4px; padding: 4px; }
  .page, .sl-report { max-width: none; padding: 0; background: none; font-family: inherit; }
  .sl-verdict:first-child { margin-top: 0 !important; }`);

/** @param {Node} node @returns {Node[]} */
function copy(node) {
  if (node instanceof Text) return [new Text(node.data)];
  if (!(node instanceof HTMLElement || node instanceof SVGElement) || dropped.has(node.localName)) return [];
  const children = [...node.childNodes].flatMap(copy);
  if (!elements.has(node.localName) || (node.localName === "input" && node.getAttribute("type") !== "radio")) return children;
  const made = /** @type {HTMLElement} */ (document.createElementNS(node.namespaceURI, node.localName));
  for (const { name, value } of node.attributes) {
    const harmless = attributes.has(name) || name.startsWith("aria-") || (name === "type" && value === "radio") ||
      (name === "src" && value.startsWith("data:image/jpeg;base64,")) || (name === "href" && /^(#|https?:\/\/|\/)/.test(value));
    if (harmless) made.setAttribute(name, value);
    if (name === "data-style") made.style.cssText = value;
  }
  for (const child of children) made.append(child);
  return [made];
}

/** @param {(route: string) => Promise<void>} [follow] Called for a link into the API, which needs the token. */
export function reportView(follow) {
  const element = h("div", "report");
  const root = element.attachShadow({ mode: "open" });
  /** What the reader has opened or closed. Cards change places as runs come in, so each goes by its name. @type {Map<string, boolean>} */
  const toggled = new Map();
  /** @param {HTMLDetailsElement} details */
  const nameOf = (details) => details.getAttribute("data-name") ?? details.querySelector("summary")?.textContent ?? "";
  root.addEventListener("click", (event) => {
    const toggling = /** @type {Element} */ (event.target).closest("summary")?.closest("details");
    if (toggling) toggled.set(nameOf(toggling), !toggling.open);
    const href = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
    if (!href) return;
    event.preventDefault();
    const target = href.startsWith("#") ? root.getElementById(href.slice(1)) : null;
    const holder = target?.closest("details");
    if (holder) toggled.set(nameOf(holder), (holder.open = true));
    target?.setAttribute("tabindex", "-1");
    target?.focus({ preventScroll: true });
    target?.scrollIntoView({ block: "center" });
    const route = href.match(/\/(v1\/(artifacts|sweeps)\/[\w/?=&-]+)$/)?.[1];
    if (route && follow && /** @type {MouseEvent} */ (event).detail < 2) once(element, () => follow(route), toast);
  });
  let shown = "";
  return {
    element,
    /** Shown again, it keeps what the reader has chosen and opened. @param {string} html A page or a fragment. @param {string} [css] A fragment's style sheet. */
    show(html, css = "") {
      if (html === shown) return;
      shown = html;
      // Styles are set aside before parsing, as the page's policy would refuse them inline.
      const bare = html.replace(/<style>([^]*?)<\/style>/g, (_, rules) => ((css += rules), "")).replace(/<(meta|link) [^>]*>/g, "").replaceAll(' style="', ' data-style="');
      const parsed = new DOMParser().parseFromString(inert?.createHTML(bare) ?? bare, "text/html");
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(css.replaceAll(":root", ":host").replace(/(^|\s)body \{/g, "$1.page {"));
      root.adoptedStyleSheets = [sheet, fitting];
      const chosen = [...root.querySelectorAll("input:checked")].map((input) => input.id);
      const focused = root.activeElement?.id;
      root.replaceChildren(h("div", "page", [...parsed.body.childNodes].flatMap(copy)));
      for (const id of chosen) Object.assign(root.getElementById(id) ?? {}, { checked: true });
      for (const details of root.querySelectorAll("details")) details.open = toggled.get(nameOf(details)) ?? details.open;
      if (focused) root.getElementById(focused)?.focus({ preventScroll: true });
    },
  };
}

/** Shows a report that is an artifact, or gives nothing once that is gone. @param {string | undefined} id @param {AbortSignal} signal */
export async function storedReport(id, signal) {
  if (!id) return undefined;
  try {
    const view = reportView();
    view.show(await (await request(path`v1/artifacts/${id}`, { signal })).text());
    return view.element;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return undefined;
    throw error;
  }
}
