// Copies what a page shows, and what was entered into it, to another load of
// it. It runs in an isolated world, and its value is its API. It reaches into
// open shadow roots and same-origin frames.
(() => {
  /** @typedef {{value?: string, checked?: boolean, selected?: string[], html?: string, open?: boolean, files?: number}} Entry */
  /** @typedef {{key: string, secret?: boolean} & Entry} Field */
  /** @typedef {{fields: Field[], scrolls: [string, number, number][], focus?: string}} Entered */

  const maxElements = 100000, maxLines = 5000, maxLine = 200, maxFieldChars = 4 << 20;

  /** @returns {{elements: Map<string, Element>, roots: (Document | ShadowRoot)[]}} elements by a key that outlives a reload */
  function survey() {
    const elements = new Map(), counts = new Map();
    /** @type {(Document | ShadowRoot)[]} */
    const roots = [document];
    for (const root of roots) {
      for (const el of root.querySelectorAll("*")) {
        if (elements.size === maxElements) return { elements, roots };
        // Ids with numbers or colons are mostly made anew at each load.
        const id = el.getAttribute("id") ?? "", name = el.getAttribute("name");
        const choice = el.matches("[type=radio], [type=checkbox]") ? el.getAttribute("value") : null;
        const kind = el.localName + (name ? `[name=${name}]` : /^[^:«]+$/.test(id) && !/\d{3}/.test(id) ? `#${id}` : "") + (choice ? `[value=${choice}]` : "");
        const nth = (counts.get(kind) ?? 0) + 1;
        counts.set(kind, nth);
        elements.set(nth > 1 ? `${kind} (${nth})` : kind, el);
        const inner = el.shadowRoot ?? (el.matches("iframe, frame") ? /** @type {HTMLIFrameElement} */ (el).contentDocument : null);
        if (inner) roots.push(inner);
      }
    }
    return { elements, roots };
  }

  /** @param {Element} el @returns {Entry | undefined} */
  function entryOf(el) {
    const input = /** @type {HTMLInputElement} */ (el);
    if (el.localName === "select") return { selected: [...(/** @type {HTMLSelectElement} */ (el)).selectedOptions].map((o) => o.value) };
    if (el.localName === "details") return { open: /** @type {HTMLDetailsElement} */ (el).open };
    if (el.localName === "textarea") return { value: input.value };
    if (el.localName !== "input") return el.hasAttribute("contenteditable") && input.isContentEditable ? { html: el.innerHTML } : undefined;
    if (input.type === "checkbox" || input.type === "radio") return { checked: input.checked };
    if (input.type === "file") return { files: input.files?.length };
    // Hidden fields hold the tokens of their own load.
    return /^(hidden|submit|button|reset|image)$/.test(input.type) ? undefined : { value: input.value };
  }

  /** @param {Element} el @param {Entry} entry */
  const holds = (el, entry) => JSON.stringify(entryOf(el)) === JSON.stringify(entry);

  /** Enters a value with the events that a user's would cause, so that the page's scripts learn of it.
   * @param {Element} el @param {Entry} entry */
  function enter(el, { value, checked, selected, html, open }) {
    const input = /** @type {HTMLInputElement} */ (el);
    if (open !== undefined) {
      el.toggleAttribute("open", open);
      return;
    }
    if (checked !== undefined) {
      if (checked || input.type === "checkbox") input.click();
      input.checked = checked;
      return;
    }
    if (selected) for (const o of /** @type {HTMLSelectElement} */ (el).options) o.selected = selected.includes(o.value);
    else if (html !== undefined) el.innerHTML = html;
    else if (value !== undefined) input.value = value;
    else return;
    el.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    el.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {(Document | ShadowRoot)[]} roots The rendered text, line by line. */
  function linesOf(roots) {
    const tops = roots.flatMap((root) => ("body" in root ? [root.body] : [...root.children].filter((el) => el.checkVisibility())));
    const lines = tops.flatMap((el) => (/** @type {HTMLElement | null} */ (el)?.innerText ?? "").split("\n"));
    return lines.map((line) => line.replace(/\s+/g, " ").trim()).filter(Boolean).slice(0, maxLines).map((line) => line.slice(0, maxLine).toWellFormed());
  }

  return {
    /** @param {string} css */
    parses(css) {
      try {
        document.createDocumentFragment().querySelector(css);
        return true;
      } catch {
        return false;
      }
    },

    capture() {
      const { elements, roots } = survey();
      /** @type {Entered} */
      const entered = { fields: [], scrolls: [] };
      let room = maxFieldChars, leftOut = 0;
      for (const [key, el] of elements) {
        const entry = entryOf(el);
        const size = entry ? key.length + JSON.stringify(entry).length : 0;
        if (size > room) leftOut++;
        else if (entry) entered.fields.push({ key, secret: el.matches("[type=password]"), ...entry });
        if (size <= room) room -= size;
        if (el.scrollTop || el.scrollLeft) entered.scrolls.push([key, el.scrollLeft, el.scrollTop]);
        if (/** @type {Document} */ (el.getRootNode()).activeElement === el && el.localName !== "body") entered.focus = key;
      }
      // As JSON text, which alone carries lone surrogates unharmed.
      return { entered: JSON.stringify(entered), leftOut, lines: linesOf(roots), charset: document.characterSet };
    },

    /** Makes one pass. A field may appear, or get its options, only after another has changed.
     * @param {{entered: string, secrets: boolean, write: boolean}} request */
    restore({ entered, secrets, write }) {
      const saved = /** @type {Entered} */ (JSON.parse(entered));
      const { elements, roots } = survey();
      const missed = [];
      let changed = 0;
      for (const { key, secret, ...entry } of saved.fields) {
        const el = elements.get(key);
        if ((secret && !secrets) || (el && holds(el, entry))) continue;
        try {
          if (el && write) enter(el, entry);
        } catch {
          // It shows as missed: a page's policy may forbid setting HTML.
        }
        if (el && holds(el, entry)) changed++;
        else missed.push(key.slice(0, 80).toWellFormed());
      }
      /** @type {HTMLElement | undefined} */ (elements.get(saved.focus ?? ""))?.focus({ preventScroll: true });
      let scrolled = false, short = false;
      for (const [key, left, top] of saved.scrolls) {
        const el = elements.get(key);
        const there = () => el !== undefined && Math.abs(el.scrollLeft - left) + Math.abs(el.scrollTop - top) <= 2;
        if (there()) continue;
        if (write) el?.scrollTo({ left, top, behavior: "instant" });
        scrolled ||= write;
        short ||= !there();
      }
      return { changed, scrolled, short, missed, lines: linesOf(roots), url: location.href };
    },
  };
})();
