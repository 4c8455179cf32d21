// Builds and updates elements. Strings become text nodes, so nothing that a page or a user wrote is ever markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, any>} Props Attributes, on... handlers, and style as an object. */

/** @type {WeakMap<Node, string[]>} */
const handlers = new WeakMap();

/** @param {Children} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (child === false || child == null || child === "") return [];
    return [child instanceof Node ? child : new Text(String(child))];
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Props | string} [props] A string is the class. @param {Children} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof props === "string" ? { class: props || null } : props)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) {
      Reflect.set(element, name, value);
      handlers.set(element, [...(handlers.get(element) ?? []), name]);
    } else if (name === "style") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, String(setting));
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes parent hold these children, keeping the elements that are there, and so their focus and scroll position.
 * Elements with a different data-key are never taken for one another.
 * @param {Element} parent @param {Children} children
 */
export function render(parent, ...children) {
  const wanted = nodes(children);
  /** @param {Node} node */
  const key = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);
  const keys = new Set(wanted.map(key));
  for (const old of [...parent.childNodes]) if (key(old) && !keys.has(key(old))) old.remove();
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.nodeName === next.nodeName && key(old) === key(next)) update(old, next);
    else if (key(old)) old.before(next);
    else old.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value === old.getAttribute(name) || name === "open") continue;
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value ?? "";
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of [...(handlers.get(old) ?? []), ...(handlers.get(next) ?? [])]) Reflect.set(old, name, Reflect.get(next, name));
  handlers.set(old, handlers.get(next) ?? []);
  render(old, ...next.childNodes);
}

const icons = {
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  back: "M19 12H5m6-6-6 6 6 6",
  forward: "M5 12h14m-6-6 6 6-6 6",
  reload: "M19 12a7 7 0 1 1-2.3-5.2L19 9m0-5v5h-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  share: "M12 15V4M8 8l4-4 4 4M5 13v7h14v-7",
  eye: "M2 12q4-7 10-7t10 7q-4 7-10 7T2 12m10-3a3 3 0 1 0 .01 0",
  clock: "M12 3a9 9 0 1 0 .01 0M12 7v5l3 2",
  gauge: "M5 19a9 9 0 1 1 14 0M12 14l4-5",
  phone: "M8 3h8q1 0 1 1v16q0 1-1 1H8q-1 0-1-1V4q0-1 1-1m3 15h2",
  screen: "M3 5h18v12H3zM9 21h6m-3-4v4",
  cpu: "M6 6h12v12H6zM10 10h4v4h-4zM9 3v3m6-3v3M9 18v3m6-3v3M3 9h3m-3 6h3m12-6h3m-3 6h3",
  signal: "M5 20v-3m5 3v-7m5 7V9m5 11V4",
  keyboard: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  download: "M12 4v11m-4-4 4 4 4-4M5 20h14",
  play: "M8 5v14l11-7z",
  pause: "M9 5v14m6-14v14",
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  alert: "M12 4 3 20h18zM12 10v4m0 3h.01",
  trend: "M3 17l6-6 4 4 8-9",
  flask: "M9 3h6M10 3v6l-5 10q-.7 2 1.5 2h11q2.2 0 1.5-2L14 9V3M7.5 15h9",
  record: "M12 3a9 9 0 1 0 .01 0M12 10a2 2 0 1 0 .01 0",
  fork: "M12 3v8M5 21v-5q0-5 7-5t7 5v5M12 11v10",
};
/** @typedef {keyof typeof icons} IconName */

/** @param {string} tag @param {Record<string, string>} attributes @param {Node[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {IconName} name */
export const icon = (name) => svg("svg", { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/** An element of index.html. @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
