// The driver's helpers that watch a press or a pinch, and select text. page.js adds them to its own.
/**
 * @typedef {object} PageHelpers
 * @property {(el: Element, x: number, y: number) => Element | null} cover
 * @property {(el: Element) => string} describe
 * @property {(el: Element) => DOMRect[]} boxes
 * @property {(el: Element) => object | undefined} unusable
 * @property {(el: Element) => Element} control
 * @property {() => Promise<unknown>} nextFrame
 */
Reflect.set(globalThis, "slowlaneHands", (/** @type {PageHelpers} */ { cover, describe, boxes, unusable, control, nextFrame }) => {
  /** @typedef {{x: number, y: number}} Point */
  const PRESS_EVENTS = ["pointerdown", "touchstart", "mousedown", "pointerup", "touchend", "mouseup", "click", "auxclick", "dblclick", "contextmenu"];
  // Chrome makes a click of a tap a moment after the finger has lifted.
  const CLICK_WITHIN_MS = 300;
  // The driver lifts a pointer that has gone astray, which must not become a click either.
  const LIFT_WITHIN_MS = 500;
  // From then on a phone takes a touch for a long press.
  const LONG_PRESS_MS = 500;
  const FORGET_AFTER_MS = 10_000;

  /**
   * The press that is being watched. `problem` is set once it has gone astray; the page then hears no more of it.
   * @type {{el: Element, seen: boolean, problem?: object, note?: string, clicked?: Promise<unknown>, end: () => void} | undefined}
   */
  let press;

  /** @type {{events: TouchEvent[], el?: Element, listening: AbortController} | undefined} */
  let pinch;

  /** @param {EventTarget} target */
  const forbidsZoom = (target) => target instanceof Element && !/auto|manipulation|pinch-zoom/.test(getComputedStyle(target).touchAction);

  /** @param {Element} el @param {Point} at */
  function coverAt(el, at) {
    const hit = cover(el, at.x + (visualViewport?.offsetLeft ?? 0), at.y + (visualViewport?.offsetTop ?? 0));
    return hit && { code: "covered", message: `is covered by ${describe(hit)}`, retry: true };
  }

  /** @param {Element} el @param {MouseEvent} e Whether el has moved from under the pointer, as opposed to having been covered or hidden. */
  function hasLeft(el, { clientX: x, clientY: y }) {
    const all = [el, ...(/** @type {HTMLInputElement} */ (el).labels ?? [])].flatMap(boxes);
    return el.isConnected && all.length > 0 && !all.some((r) => x >= r.left - 1 && x <= r.right + 1 && y >= r.top - 1 && y <= r.bottom + 1);
  }

  /** @param {Element} el @returns {{text: string, at: (i: number) => [Text, number]}} its rendered text with single spaces, and where each character is */
  function textMap(el) {
    /** @type {[Text, number][]} */
    const places = [];
    let text = "", lastBlock = null;
    const walker = document.createTreeWalker(el, NodeFilter.SHOW_TEXT);
    for (let node; (node = /** @type {Text} */ (walker.nextNode())) && text.length < 1e6;) {
      let block = node.parentElement;
      if (!block?.checkVisibility()) continue;
      while (block.parentElement && getComputedStyle(block).display.startsWith("inline")) block = block.parentElement;
      const apart = block !== lastBlock || node.previousSibling?.nodeName === "BR";
      lastBlock = block;
      for (let i = apart ? -1 : 0; i < node.length; i++) {
        const character = i < 0 || /\s/.test(node.data[i]) ? " " : node.data[i];
        if (character === " " && (text === "" || text.endsWith(" "))) continue;
        text += character;
        places.push([node, Math.max(i, 0)]);
      }
    }
    return { text: text.trimEnd(), at: (i) => places[i] };
  }

  /** @param {string} text @param {string} wanted all of it if empty; "first…last" for a stretch @returns {[number, number] | {code: string, message: string, retry?: boolean}} */
  function findRange(text, wanted) {
    const [first, last = ""] = text.includes(wanted) ? [wanted] : wanted.split(/\s*(?:…|\.\.\.)\s*/);
    const start = text.indexOf(first), end = text.indexOf(last, start + first.length);
    if (!text || start < 0 || end < 0) return { code: "no_match", message: "does not hold that text", retry: true };
    if (first && text.includes(first, start + 1)) return { code: "ambiguous_target", message: "holds that text more than once; give more of it, or a smaller target" };
    return [start, wanted ? end + last.length : text.length];
  }

  return {
    /** Readies the check of a press on el, for which a mouse has to be over it already.
     * @param {Element} el @param {Point} at where it is to land, in the viewport @param {boolean} touch @param {"click" | "hold" | "drag"} purpose */
    async watchPress(el, at, touch, purpose) {
      press?.end();
      if (!el.isConnected) return { code: "stale_ref", message: "is no longer in the page" };
      // Chrome routes input to frames by a layout that can lag behind a scroll.
      if (window !== window.top && touch) await nextFrame().then(nextFrame);
      else if (window !== window.top && !document.documentElement.matches(":hover")) return { code: "covered", message: "does not get the pointer", retry: true };
      const covered = coverAt(el, at); // The mouse may have brought it up.
      if (covered) return covered;

      const listening = new AbortController();
      /** @type {NonNullable<typeof press>} */
      const own = press = { el, seen: false, end: () => listening.abort() };
      /** @type {(value?: unknown) => void} */
      let clicked = () => {};
      if (touch && purpose !== "drag") own.clicked = new Promise((done) => { clicked = done; });
      const name = describe(el);
      let ended = purpose !== "click", noClick = false, holding = 0;

      /** Chrome's emulated screen knows no long press. @param {PointerEvent} down */
      const hold = ({ target, clientX, clientY }) => window.setTimeout(() => {
        noClick = true;
        (target instanceof Node && el.contains(target) ? target : el)
          .dispatchEvent(new PointerEvent("contextmenu", { bubbles: true, cancelable: true, composed: true, pointerType: "touch", clientX, clientY }));
      }, LONG_PRESS_MS);

      /** @param {MouseEvent} e */
      const locate = (e) => {
        const hit = cover(el, e.clientX, e.clientY);
        if (!own.seen && hit) {
          own.problem = { code: "missed", message: `moved or was covered as it was pressed, and ${describe(hit)} was there`, retry: true };
        } else if (!ended && hit && hasLeft(el, e)) {
          own.problem = { code: "missed", message: `moved away while it was pressed, and ${describe(hit)} was there; nothing was clicked` };
        } else if (!ended && hit && (touch ? describe(hit) !== name : !el.isConnected)) {
          // The press has had its effect. The click that follows a tap would go to whatever is there now.
          own.note = `was ${el.isConnected ? "covered" : "removed"} by its own press, and so got no click`;
          noClick = touch;
        }
        own.seen = true;
      };

      const judge = (/** @type {Event} */ e) => {
        if (!e.isTrusted) return;
        if (e instanceof MouseEvent && !own.problem) locate(e);
        if (e.type === "pointerdown" && touch && purpose === "hold" && !own.problem) holding = hold(/** @type {PointerEvent} */ (e));
        if (e.type === "pointerup") clearTimeout(holding);
        if (e.type === "click") clicked(ended = true);
        if (e instanceof TouchEvent) setTimeout(() => e.defaultPrevented && clicked());
        if (!own.problem && !(noClick && /mouse|click/.test(e.type))) return;
        e.stopImmediatePropagation();
        if (!(e instanceof TouchEvent)) e.preventDefault();
      };
      for (const type of PRESS_EVENTS) addEventListener(type, judge, { capture: true, signal: listening.signal });
      setTimeout(own.end, FORGET_AFTER_MS);
      return {};
    },

    /** Ends the watch. Returns what went wrong, or else whether the press came to this document.
     * @param {Point} at where it was meant to land, in the viewport */
    async pressSeen(at) {
      const own = press;
      if (!own) return { seen: true };
      if (own.clicked) await Promise.race([own.clicked, new Promise((done) => setTimeout(done, CLICK_WITHIN_MS))]);
      if (own.problem) setTimeout(own.end, LIFT_WITHIN_MS);
      else own.end();
      return own.problem ?? ((!own.seen && coverAt(own.el, at)) || { seen: own.seen, note: own.note });
    },

    /** @param {Element | undefined} el */
    watchPinch(el) {
      const own = pinch = { events: /** @type {TouchEvent[]} */ ([]), el, listening: new AbortController() };
      for (const type of /** @type {const} */ (["touchstart", "touchmove"])) {
        addEventListener(type, (e) => own.events.push(e), { capture: true, passive: true, signal: own.listening.signal });
      }
      return {};
    },

    /** Ends the watch, and says whether the page has taken the pinch for itself. */
    pinchSeen() {
      const { events = [], el, listening } = pinch ?? {};
      listening?.abort();
      const touched = events.filter((e) => e.type === "touchstart").flatMap((e) => [...e.changedTouches]);
      /** @type {(node: Node | null) => boolean} */
      const isHeld = (node) => node !== null && (forbidsZoom(node) || isHeld(node.parentNode));
      return {
        taken: events.some((e) => e.defaultPrevented) || touched.some(({ target }) => isHeld(/** @type {Node} */ (target))),
        beside: el !== undefined && touched.some(({ clientX, clientY }) => cover(el, clientX, clientY)),
      };
    },

    /** @param {Element} el @param {string} wanted */
    selectText(el, wanted) {
      el = control(el);
      const problem = unusable(el);
      if (problem) return problem;
      const field = el instanceof HTMLInputElement || el instanceof HTMLTextAreaElement ? el : null;
      if (field?.selectionStart === null) return { code: "wrong_element", message: "is a kind of field in which Chrome selects no range" };
      const { text, at } = textMap(el);
      const range = field ? findRange(field.value, wanted) : findRange(text, wanted.replace(/\s+/g, " ").trim());
      if ("code" in range) return range;
      if (field) {
        field.focus();
        field.setSelectionRange(...range);
      } else {
        const [from, start] = at(range[0]), [to, end] = at(range[1] - 1);
        /** @type {HTMLElement | null | undefined} */ (from.parentElement?.closest("[contenteditable]"))?.focus();
        from.parentElement?.scrollIntoView({ block: "nearest", behavior: "instant" });
        getSelection()?.setBaseAndExtent(from, start, to, end + 1);
      }
      // Pages offer their tools for a selection when the pointer lifts.
      el.dispatchEvent(new PointerEvent("pointerup", { bubbles: true, composed: true }));
      el.dispatchEvent(new MouseEvent("mouseup", { bubbles: true, composed: true }));
      return {};
    },
  };
});
