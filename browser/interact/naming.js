// The driver's helpers that name what a person touches, so that a step can find it in another load. page.js adds them to its own.
Reflect.set(globalThis, "slowlaneNaming", (/** @type {{stableSelector: (el: Element) => string, roots: (root: Document) => ParentNode[], parentOf: (el: Element) => Element | null}} */ page) => {
  const controls = "a[href], button, input, select, textarea, label, summary, [role], [onclick], [contenteditable=''], [contenteditable=true]";
  const surfaces = "canvas, video, input[type=range], body, html";
  const typedInto = "textarea, input:not([type=checkbox], [type=radio], [type=submit], [type=button], [type=reset], [type=image], [type=file])";

  /** @param {string} css */
  const isUnique = (css) => page.roots(document).flatMap((root) => [...root.querySelectorAll(css)]).length === 1;

  /** @param {Element} el @returns {string | undefined} a selector by what el says of itself */
  function ownSelector(el) {
    const tag = CSS.escape(el.localName);
    const byAttribute = ["aria-label", "placeholder"].flatMap((name) => (el.getAttribute(name) ? [`${tag}[${name}=${JSON.stringify(el.getAttribute(name))}]`] : []));
    return [page.stableSelector(el), ...byAttribute].find((css) => css !== tag && css.length < 200 && isUnique(css));
  }

  /** @param {Element} el @returns {string} a selector by its place under the nearest ancestor that has one of its own */
  function placeSelector(el) {
    const [parent, tag] = [el.parentElement, CSS.escape(el.localName)];
    if (!parent || isUnique(tag)) return tag;
    const alike = [...parent.children].filter((sibling) => sibling.localName === el.localName);
    return `${ownSelector(parent) ?? placeSelector(parent)} > ${tag}${alike.length > 1 ? `:nth-of-type(${alike.indexOf(el) + 1})` : ""}`;
  }

  return {
    /** The control at a point of the screen, or without one that which has the focus. @param {{x: number, y: number} | null} at */
    touched(at) {
      /** @param {Document | ShadowRoot} root */
      const pick = (root) => (at ? root.elementFromPoint(at.x + (visualViewport?.offsetLeft ?? 0), at.y + (visualViewport?.offsetTop ?? 0)) : root.activeElement);
      let el = pick(document) ?? document.documentElement;
      for (let inner; el.shadowRoot && (inner = pick(el.shadowRoot)) && inner !== el; ) el = inner;
      if (el.matches("iframe, frame, canvas, video")) return el;
      // A landmark has a role too, and a click in its middle would be another.
      for (let up = /** @type {Element | null} */ (el), depth = 0; up && depth < 5; up = page.parentOf(up), depth++) {
        if (up.matches(controls) && (!up.matches("div, section, nav, ul, main") || /button|link|tab$|item|option|box|switch|radio/.test(up.role ?? "button"))) return up;
      }
      return el;
    },

    /** @param {Element} el */
    naming(el) {
      const [own, box] = [ownSelector(el), el.getBoundingClientRect()];
      const editable = el instanceof HTMLElement && el.isContentEditable;
      const kind = el.matches("iframe, frame") ? "frame" : el.matches("select") ? "select" : el.matches(surfaces) ? "surface" : editable || el.matches(typedInto) ? "field" : "";
      const corner = { x: box.left + (kind === "frame" ? el.clientLeft : 0) - (visualViewport?.offsetLeft ?? 0), y: box.top + (kind === "frame" ? el.clientTop : 0) - (visualViewport?.offsetTop ?? 0) };
      return { css: own ?? placeSelector(el), byPlace: !own, kind, multiline: editable || el.matches("textarea"), corner };
    },

    /** @param {HTMLElement} el */
    entered: (el) => String(Reflect.get(el, "value") ?? el.innerText).toWellFormed(),
  };
});
