// The driver's helpers. They run in an isolated world, so the page can neither
// see them nor change the built-ins they use. The script's value is the object
// at the end. A helper that cannot go on returns {code, message}.
(() => {
  /** @typedef {{code: string, message: string, retry?: boolean}} Problem */
  /** @typedef {{css: string, text?: string, near?: string, index?: number, of?: number}} Hop */
  /** @typedef {{x: number, y: number}} Point */
  /** @typedef {Document | ShadowRoot} Root */

  const squeeze = (/** @type {string | null} */ s) => (s ?? "").replace(/\s+/g, " ").trim();
  const rootOf = (/** @type {Node} */ node) => /** @type {Root} */ (node.getRootNode());
  const notYet = (/** @type {string} */ code, /** @type {string} */ message) => ({ code, message, retry: true });
  const unfit = (/** @type {string} */ message) => ({ code: "wrong_element", message });
  const gone = { code: "stale_ref", message: "is no longer in the page" };

  const secretFields = "input:is([type=password], [autocomplete*=password], [autocomplete*=one-time-code], [name*=passw i], [id*=passw i], [name*=pwd i])";
  /** @type {WeakSet<Element>} the fields for a secret. One stays so when its page shows the password. */
  const hiding = new WeakSet();

  /** A frame, or a short time in a tab that draws none. */
  const nextFrame = () => new Promise((done) => {
    requestAnimationFrame(done);
    setTimeout(done, 100);
  });

  /** @param {Element} el @returns {Element | null} the parent as rendered */
  const parentOf = (el) => el.assignedSlot ?? el.parentElement ?? /** @type {ShadowRoot} */ (el.parentNode)?.host ?? null;

  /** @param {Element} el @param {Element | null} inner */
  function holds(el, inner) {
    while (inner && inner !== el) inner = parentOf(inner);
    return inner === el;
  }

  /** @param {Root | Element} root @returns {(Root | Element)[]} root and the open shadow roots in it */
  function roots(root) {
    const all = [root];
    if (root instanceof Element && root.shadowRoot) all.push(root.shadowRoot);
    for (const r of all) for (const el of r.querySelectorAll("*")) if (el.shadowRoot) all.push(el.shadowRoot);
    return all;
  }

  /** @param {Element} el What a person would call it; never what was typed into it. */
  function label(el) {
    const field = /** @type {HTMLInputElement} */ (el);
    const typed = el.matches("textarea, select") || field.isContentEditable;
    const caption = el.matches("input[type=submit], input[type=button], input[type=reset]") ? field.value : "";
    const own = el.getAttribute("aria-label") || caption || field.labels?.[0]?.firstChild?.textContent?.trim() || (typed ? "" : el.textContent?.slice(0, 2000).trim());
    return squeeze(own || el.getAttribute("placeholder") || el.getAttribute("title") || el.getAttribute("alt")).slice(0, 80).toWellFormed();
  }

  /** @param {Element} el */
  function describe(el) {
    const name = el.id ? `#${el.id}` : [...el.classList].slice(0, 2).map((c) => `.${c}`).join("");
    return `${el.localName}${name.slice(0, 60)} ${label(el) && JSON.stringify(label(el))}`.trim();
  }

  /** @param {Element} el @returns {DOMRect[]} its boxes; for `display: contents`, those of what it holds */
  function boxes(el) {
    const style = getComputedStyle(el);
    if (style.visibility !== "visible") return [];
    if (style.display === "contents") return [...el.children].flatMap(boxes);
    if (!el.checkVisibility()) return [];
    const own = [...el.getClientRects()].filter((r) => r.width > 0 && r.height > 0);
    return own.length || style.overflow !== "visible" ? own : [...el.children].flatMap(boxes);
  }

  /** @param {Element} el */
  const disabled = (el) => el.matches(":disabled") || el.closest("[aria-disabled=true]") !== null;

  /** @param {Element} el @returns {Element} the field that a label stands for */
  const control = (el) => (el instanceof HTMLLabelElement && el.control) || el;

  /** @param {Element} el @param {number} x @param {number} y @returns {Element | null} what takes a click meant for el */
  function cover(el, x, y) {
    const hit = (el.isConnected ? rootOf(el) : document).elementFromPoint(x, y) ?? document.documentElement;
    // Over slotted text, the hit is the host, with el right below it.
    const slotted = hit === /** @type {ShadowRoot} */ (rootOf(el)).host && el.querySelector("slot");
    return holds(el, hit) || slotted || hit.closest("label")?.control === el ? null : hit;
  }

  /** @param {number} x @param {number} y Whether a point is on the screen, which after a pinch shows only part of the layout. */
  function inView(x, y) {
    const view = /** @type {VisualViewport} */ (visualViewport);
    return x >= view.offsetLeft && y >= view.offsetTop && x < view.offsetLeft + view.width && y < view.offsetTop + view.height;
  }

  /** @param {Element} el @returns {{x: number, y: number} | Problem} a point at which el takes the pointer */
  function freePoint(el) {
    const view = /** @type {VisualViewport} */ (visualViewport);
    let covering = null;
    for (const [fx, fy] of [[0.5, 0.5], [0.15, 0.5], [0.85, 0.5], [0.5, 0.15], [0.5, 0.85]]) {
      for (const r of boxes(el).slice(0, 10)) {
        const left = Math.max(r.left, view.offsetLeft), right = Math.min(r.right, view.offsetLeft + view.width);
        const top = Math.max(r.top, view.offsetTop), bottom = Math.min(r.bottom, view.offsetTop + view.height);
        if (right <= left || bottom <= top) continue;
        const x = left + (right - left) * fx, y = top + (bottom - top) * fy;
        const hit = cover(el, x, y);
        if (!hit) return { x: x - view.offsetLeft, y: y - view.offsetTop };
        covering ??= hit;
      }
    }
    // The middle of a line's box is seldom on the line.
    const toScreen = el instanceof SVGGeometryElement && covering && el.getScreenCTM();
    for (const share of toScreen ? [0.5, 0.25, 0.75, 0.1, 0.9] : []) {
      const line = /** @type {SVGGeometryElement} */ (el), { x, y } = line.getPointAtLength(line.getTotalLength() * share).matrixTransform(toScreen || undefined);
      if (inView(x, y) && !cover(el, x, y)) return { x: x - view.offsetLeft, y: y - view.offsetTop };
    }
    return covering ? notYet("covered", `is covered by ${describe(covering)}`) : notYet("not_visible", "cannot be scrolled into view");
  }

  /** @param {Element} el @param {Point} at from el's corner @returns {Point | Problem} that point, if el takes the pointer there */
  function givenPoint(el, at) {
    const view = /** @type {VisualViewport} */ (visualViewport), box = el.getBoundingClientRect();
    // The far edges belong to the neighbours.
    const x = box.left + Math.min(at.x, box.width - 1), y = box.top + Math.min(at.y, box.height - 1);
    if (!inView(x, y)) return notYet("not_visible", "cannot be scrolled into view at that position");
    const hit = cover(el, x, y);
    return hit ? notYet("covered", `is covered at that position by ${describe(hit)}`) : { x: x - view.offsetLeft, y: y - view.offsetTop };
  }

  /** Gets a point of el out from under a sticky bar, by scrolling it to the middle of each box. @param {Element} el @param {Point} at */
  function revealPoint(el, at) {
    for (let up = parentOf(el); up && "code" in givenPoint(el, at); up = parentOf(up)) {
      const box = el.getBoundingClientRect(), frame = up === document.scrollingElement ? new DOMRect(0, 0, innerWidth, innerHeight) : up.getBoundingClientRect();
      up.scrollBy({ left: box.left + at.x - frame.left - frame.width / 2, top: box.top + at.y - frame.top - frame.height / 2, behavior: "instant" });
    }
  }

  /** @param {Element} el @returns {{x: number, y: number, width: number, height: number} | Problem} where it lies in the viewport */
  function bounds(el) {
    if (!el.isConnected) return gone;
    if (!boxes(el).length) return notYet("not_visible", "is not visible");
    const own = el.getBoundingClientRect(), { x, y, width, height } = own.width && own.height ? own : boxes(el)[0];
    return { x: x - (visualViewport?.offsetLeft ?? 0), y: y - (visualViewport?.offsetTop ?? 0), width, height };
  }

  /** @param {Element} el @param {number} attempt Later attempts align differently, to get out from under sticky bars. */
  function reveal(el, attempt) {
    const block = /** @type {const} */ (["center", "end", "start"])[(attempt + 2) % 3];
    // What is free already stays put: a page may undo a needless scroll just as we click.
    const hidden = "code" in freePoint(el);
    if (attempt > 0 && (hidden || window !== window.top)) el.scrollIntoView({ block, inline: "center", behavior: "instant" });
    else if (hidden) el.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
    else if (window !== window.top) el.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  }

  /** @param {Element} el @returns {Problem | undefined} why the keyboard cannot be used on el */
  function unusable(el) {
    if (!el.isConnected) return gone;
    if (!boxes(el).length) return notYet("not_visible", "is not visible");
    return disabled(el) ? notYet("disabled", "is disabled") : undefined;
  }

  /** @param {Element} el @returns {Problem | undefined} */
  function focus(el) {
    let host = /** @type {HTMLElement} */ (el);
    while (host.isContentEditable && host.parentElement?.isContentEditable) host = host.parentElement;
    host.focus();
    if (holds(host, rootOf(host).activeElement)) return undefined;
    const problem = freePoint(el);
    return "code" in problem ? problem : unfit("cannot take the keyboard focus");
  }

  /** @param {Element} el */
  function announce(el) {
    el.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    el.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {Element} el @returns {string} a selector from the attributes that outlive a reload */
  function stableSelector(el) {
    let css = CSS.escape(el.localName);
    if (el.id && !/\d{3}|[:«_]r\w*[:»_]|[-_]\d+$|[0-9a-f]{8}/i.test(el.id)) return `${css}#${CSS.escape(el.id)}`;
    for (const name of ["data-testid", "data-test", "data-cy", "name", "role", ...(el.matches("[type=radio], [type=checkbox]") ? ["type", "value"] : [])]) {
      const value = el.getAttribute(name);
      if (value && value.length < 100) css += `[${name}="${CSS.escape(value)}"]`;
    }
    return css;
  }

  /** @param {Element} el The text of the nearest ancestor that says more than el does. */
  function nearText(el) {
    const own = squeeze(el.textContent);
    const row = el.parentElement?.closest("tr, li, [role=row], [role=listitem]");
    for (let up = row ?? el.parentElement; up; up = up.parentElement) {
      const text = squeeze(up.textContent.slice(0, 2000));
      if (text !== own) return text.slice(0, 80).toWellFormed();
    }
    return "";
  }

  /** @param {Root} root @param {Hop} hop */
  const candidates = (root, hop) => [...root.querySelectorAll(hop.css)].filter((el) => (!hop.text || label(el) === hop.text) && (!hop.near || nearText(el) === hop.near));

  /** @param {Element} el @returns {Hop} the least that singles el out within its root */
  function hop(el) {
    /** @type {Hop} */
    const h = { css: stableSelector(el) };
    const rivals = () => candidates(rootOf(el), h);
    const container = el.shadowRoot || el.matches("iframe, frame");
    if (!container && (!/#|\[(data-|name)/.test(h.css) || rivals().length > 1)) h.text = label(el);
    if (rivals().length > 1) h.near = nearText(el);
    const same = rivals();
    return same.length > 1 ? { ...h, index: same.indexOf(el), of: same.length } : h;
  }

  /** @param {Element} el Whether it is transparent in the first screen. Further down it may fade in as one scrolls. */
  const faded = (el) => !el.checkVisibility({ opacityProperty: true }) && el.checkVisibility() && el.getBoundingClientRect().top < innerHeight;

  /**
   * @param {Node} node
   * @param {Element[]} without elements whose text is left out
   * @returns {string} rendered text, through open shadow roots and slots
   */
  function textOf(node, without) {
    if (!(node instanceof Element)) return node instanceof Text ? node.data.replace(/\s+/g, " ") : "";
    const display = getComputedStyle(node).display;
    if ((display !== "contents" && !node.checkVisibility()) || without.includes(node)) return "";
    const composed = node instanceof HTMLSlotElement || node.querySelector("slot") || roots(node).length > 1 || without.some((el) => node.contains(el));
    const assigned = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
    const children = assigned.length ? assigned : [...(node.shadowRoot ?? node).childNodes];
    const text = node instanceof HTMLElement && !composed ? node.innerText : children.map((child) => textOf(child, without)).join("");
    return display.startsWith("inline") || display === "contents" ? text : `\n${text}\n`;
  }

  /** @param {Element} el A measure of what describing el costs. */
  const weight = (el) => 1 + el.getElementsByTagName("*").length;

  return {
    describe,
    link: (/** @type {Element} */ el) => /** @type {HTMLAnchorElement | null} */ (el.closest("a[href]:not([download])"))?.href.toString() ?? "",
    connected: (/** @type {Element} */ el) => el.isConnected,
    visible: (/** @type {Element} */ el) => el.isConnected && boxes(el).length > 0,

    /** @param {Element | null} el @param {number} limit @param {boolean} opaque whether to leave out what is transparent */
    text(el, limit, opaque) {
      const without = opaque ? roots(document).flatMap((root) => [...root.querySelectorAll("*")].filter(faded)) : [];
      return textOf(el ?? document.body ?? document.documentElement, without).slice(0, limit).toWellFormed();
    },

    /** @param {string} css @param {boolean} opaque */
    anyVisible: (css, opaque) => roots(document).some((root) => [...root.querySelectorAll(css)].some((el) => boxes(el).length && !(opaque && faded(el)))),

    bounds,
    isDraggable: (/** @type {Element} */ el) => el.closest("[draggable=true], a[href]:not([draggable=false]), img:not([draggable=false])") !== null && !el.closest("[draggable=false]"),

    shown: freePoint,
    scrolls: (/** @type {Element} */ el) => /auto|scroll/.test(getComputedStyle(el).overflow) && el.scrollWidth + el.scrollHeight > el.clientWidth + el.clientHeight,
    elementAt: (/** @type {Point} */ { x, y }) => document.elementFromPoint(x + (visualViewport?.offsetLeft ?? 0), y + (visualViewport?.offsetTop ?? 0)),

    /** @param {Element} el Scrolls to it, unless it is well in view: near an edge, lists scroll on by themselves. */
    async showDestination(el) {
      const box = el.getBoundingClientRect(), x = box.left + box.width / 2, y = box.top + box.height / 2;
      const shows = (/** @type {number} */ at) => inView(x, at) && rootOf(el).elementsFromPoint(x, at).some((hit) => holds(el.parentElement ?? el, hit));
      const MARGIN = 50;
      if (window === window.top && [y - MARGIN, y, y + MARGIN].every(shows)) return {};
      el.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
      await nextFrame();
      return {};
    },

    ...Reflect.get(globalThis, "slowlaneHands")({ cover, describe, boxes, unusable, control, nextFrame }),
    ...Reflect.get(globalThis, "slowlaneNaming")({ stableSelector, roots, parentOf }),

    /** @param {Element} el @param {number} count */
    takesFiles(el, count) {
      if (!el.matches("input[type=file]")) return false;
      if (disabled(el)) return notYet("disabled", "is disabled");
      return count === 1 || el.hasAttribute("multiple") || unfit("takes one file");
    },

    ...Reflect.get(globalThis, "slowlaneStopwatch"),

    state: () => ({
      title: document.title.slice(0, 300).toWellFormed(),
      scroll: Math.round(scrollY) + Math.round(scrollX) / 1e5,
      weight: document.documentElement ? weight(document.documentElement) + Math.floor((document.body?.textContent.length ?? 0) / 200) : 0,
    }),

    /** @param {string} css @returns {Element[] | Problem} */
    query(css) {
      try {
        return roots(document).flatMap((root) => [...root.querySelectorAll(css)]);
      } catch {
        return { code: "invalid_selector", message: "is neither a ref nor a valid CSS selector" };
      }
    },
    count: (/** @type {Element[] | Problem} */ list) => (Array.isArray(list) ? { count: list.length } : list),
    item: (/** @type {Element[]} */ list, /** @type {number} */ i) => list[i],

    /** Picks subtrees of a page too large to describe whole: those that match the terms, else those from the screen on.
     * @param {Element | null} root @param {string[] | null} terms @param {number} maxParts @param {number} budget */
    parts(root, terms, maxParts, budget) {
      /** @type {Element[]} */
      const parts = [];
      const visit = (/** @type {Element} */ el) => {
        if (parts.length >= maxParts || budget <= 0 || el.matches("script, style")) return;
        const box = el.getBoundingClientRect();
        if (!terms?.length && !root && box.height > 0 && box.bottom < 0) return;
        const text = el.textContent;
        if (terms?.length && !terms.some((t) => text.toLowerCase().includes(t) || el.outerHTML.toLowerCase().includes(t))) return;
        const cost = weight(el) + text.length / 200;
        if (cost > 200) {
          for (const child of el.children) visit(child);
        } else if (el.checkVisibility()) {
          parts.push(el);
          budget -= cost;
        }
      };
      visit(root ?? document.body ?? document.documentElement);
      return parts;
    },

    /** Scrolls el into view, waits until it rests, and finds where to point at it.
     * @param {Element} el @param {Point | null} at @param {boolean} mustBeEnabled @param {number} attempt */
    async aim(el, at, mustBeEnabled, attempt) {
      if (!el.isConnected) return gone;
      if (mustBeEnabled && disabled(el)) return notYet("disabled", "is disabled");
      // A styled checkbox hides its input and is worked through its label.
      const labels = [...(/** @type {HTMLInputElement} */ (el).labels ?? [])];
      const shown = [el, ...labels].filter((e) => boxes(e).length);
      if (!shown.length) return notYet("not_visible", "is not visible");
      const tiny = shown.length > 1 && (boxes(shown[0])[0].width <= 1 || attempt % 2 === 1);
      const subject = at ? el : shown[tiny ? 1 : 0];
      const { width, height } = subject.getBoundingClientRect();
      if (at && (at.x < 0 || at.y < 0 || at.x > Math.ceil(width) || at.y > Math.ceil(height))) {
        return { code: "out_of_bounds", message: `is ${Math.round(width)} by ${Math.round(height)} CSS pixels, and has no point ${at.x},${at.y}` };
      }
      if (at) revealPoint(subject, at);
      else reveal(subject, attempt);
      const place = () => JSON.stringify(subject.getBoundingClientRect());
      await nextFrame();
      const before = place();
      await nextFrame();
      if (!el.isConnected) return gone;
      if (place() !== before) return notYet("not_stable", "keeps moving");
      return at ? givenPoint(subject, at) : freePoint(subject);
    },

    /** Maps a point in a frame to the document that holds the frame.
     * @param {HTMLElement} frame @param {number} x @param {number} y @param {boolean} mustBeFree */
    fromFrame(frame, x, y, mustBeFree) {
      const box = frame.getBoundingClientRect(), style = getComputedStyle(frame);
      const view = /** @type {VisualViewport} */ (visualViewport);
      const scale = box.width / frame.offsetWidth;
      x = box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + x) * scale;
      y = box.top + (frame.clientTop + parseFloat(style.paddingTop) + y) * scale;
      if (mustBeFree && !inView(x, y)) return notYet("not_visible", "cannot be scrolled into view");
      const hit = mustBeFree && cover(frame, x, y);
      return hit ? notYet("covered", `is covered by ${describe(hit)}`) : { x: x - view.offsetLeft, y: y - view.offsetTop };
    },

    /** @param {Element} el */
    async box(el) {
      if (!el.isConnected) return gone;
      if (!boxes(el).length) return notYet("not_visible", "is not visible");
      reveal(el, 0);
      await nextFrame();
      return bounds(el);
    },

    viewport: () => ({ x: visualViewport?.pageLeft, y: visualViewport?.pageTop, width: visualViewport?.width, height: visualViewport?.height }),

    /** @param {Element} el Focuses el; a field that was not focused gets the caret at its end. */
    focus(el) {
      el = control(el);
      const had = rootOf(el).activeElement === el;
      const problem = unusable(el) ?? (el === document.body ? undefined : focus(el));
      if (!problem && !had && el.matches(":read-write")) getSelection()?.modify("move", "forward", "documentboundary");
      return problem ?? {};
    },

    focused: (/** @type {Root | undefined} */ root) => (root ?? document).activeElement,

    /** Selects a field's text so that typing replaces it. Fields with a picker take the value at once.
     * @param {Element} el @param {string} value */
    beginFill(el, value) {
      el = control(el);
      const field = /** @type {HTMLInputElement} */ (el);
      const isField = el.matches("input, textarea");
      if (el.matches("select")) return this.select(el, value);
      if (isField ? /^(checkbox|radio|file|button|submit|reset|image)$/.test(field.type) : !field.isContentEditable) return unfit("takes no text");
      if (field.type === "number" && Number.isNaN(Number(value))) return unfit("takes only a number");
      const problem = unusable(el) ?? (field.readOnly ? notYet("disabled", "is read-only") : focus(el));
      if (problem) return problem;
      if (/^(date|time|datetime-local|month|week|color|range)$/.test(field.type)) {
        const before = field.value;
        field.value = value;
        if (field.value.toLowerCase() !== value.toLowerCase()) {
          field.value = before;
          return unfit(`does not take this value: it is an input of type ${field.type}`);
        }
        announce(el);
        return {};
      }
      if (isField) field.select();
      else getSelection()?.selectAllChildren(el);
      return { type: true };
    },

    /** @param {Element} el @param {string} value */
    select(el, value) {
      el = control(el);
      if (!(el instanceof HTMLSelectElement)) return unfit("is not a <select>; click it, then click an option");
      const problem = unusable(el) ?? focus(el);
      if (problem) return problem;
      const options = [...el.options];
      const find = (/** @type {string} */ v) => options.find((o) => squeeze(o.label) === squeeze(v)) ?? options.find((o) => o.value === v);
      const chosen = (el.multiple && !find(value) ? value.split("|").filter(Boolean) : [value]).map(find);
      if (chosen.includes(undefined)) return notYet("no_option", `has no such option; it has ${options.slice(0, 20).map((o) => JSON.stringify(o.label)).join(", ")}`);
      if (chosen.some((o) => o?.matches(":disabled"))) return notYet("disabled", "has that option disabled");
      for (const option of options) option.selected = chosen.includes(option);
      announce(el);
      return {};
    },

    /** @param {Element} el */
    checked(el) {
      el = control(el);
      if (el.matches("input[type=checkbox], input[type=radio]")) return { checked: /** @type {HTMLInputElement} */ (el).checked };
      return el.hasAttribute("aria-checked") ? { checked: el.ariaChecked === "true" } : unfit("is not a checkbox, radio button or switch");
    },

    /** @param {Element} el The hops from this document to el, and what the log says about it. */
    locate(el) {
      const hops = [];
      for (let at = el; at; at = /** @type {ShadowRoot} */ (rootOf(at)).host) hops.unshift(hop(at));
      const field = control(el);
      if (field.matches(secretFields) || !/^(none|)$/.test(getComputedStyle(field).getPropertyValue("-webkit-text-security"))) hiding.add(field);
      return { hops, secret: hiding.has(field), label: describe(el) };
    },

    /** @param {Root | null} root @param {Hop} h @returns {Element[]} one element, unless the page differs too much to tell */
    follow(root, h) {
      const found = candidates(root ?? document, h);
      if (!h.of) return found;
      return found.length === h.of ? [found[h.index ?? 0]] : found.length > 1 ? found : [];
    },

    /** Resolves once nothing has changed or scrolled for quietMs (true), or after limitMs (false).
     * @param {number} quietMs @param {number} limitMs */
    async quiet(quietMs, limitMs) {
      const start = performance.now();
      let last = start;
      const touch = () => { last = performance.now(); };
      const observer = new MutationObserver(touch);
      observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
      addEventListener("scroll", touch, true);
      let now;
      do {
        await nextFrame();
        // A timer lets the page's own overdue timers go first.
        await new Promise((done) => setTimeout(done));
        now = performance.now();
      } while (now - last < quietMs && now - start < limitMs);
      observer.disconnect();
      removeEventListener("scroll", touch, true);
      return now - last >= quietMs;
    },
  };
})();
