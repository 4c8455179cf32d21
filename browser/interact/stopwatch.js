// Times the changes of a document, in the driver's isolated world. A lap is the time from one step's input to
// the next one's. Moments leave here on the wall clock, in milliseconds, and 0 means never.
//
// The hard part is to tell what a step caused. Two kinds of change are left out:
//   - those of an element that was changing in a rhythm anyway, such as a clock;
//   - those that come long after any input, answer or long task and leave nothing to see, such as a toast's end.
Reflect.get(globalThis, "slowlaneStopwatch") ?? Reflect.set(globalThis, "slowlaneStopwatch", (() => {
  const PROMPT_MS = 1000;
  const EARLY_MS = 100; // An unread answer ends after its effect.
  const IDLE_MS = 30_000;
  const MAX_RECORDS = 500; // of one batch
  const MAX_TRACKS = 2000;
  const MAX_RECENT = 20; // changes of one track; ten times as many causes
  const MAX_LOOKS = 3000; // at nodes, for a largest paint or for shadow roots

  /**
   * The changes of one attribute of an element, or of its content.
   * @typedef {object} Track
   * @property {Element} el
   * @property {number} first when it first changed in this lap, or since the last one
   * @property {number} last
   * @property {number} count
   * @property {number} gap the mean time between its changes
   * @property {number[]} recent its latest changes
   * @property {number} shown its last change after which it could be seen
   * @property {boolean} shrank something was taken out of it or replaced
   * @property {boolean} background
   */
  /** @type {Map<Element, Map<string, Track>>} */
  const tracks = new Map();
  /** @type {MutationRecord[]} the changes that the next frame will show */
  let pending = [];
  /** @type {Map<Node, {at: number, track?: Track}>} when what was added in this lap was first painted */
  const added = new Map();
  let [lapOpen, watching, frameAsked, inputPending] = [false, false, false, false];
  // When the lap's last input was answered by a frame, an image was, and a long task ended.
  let [answered, loaded, busy] = [0, 0, 0];
  /** @type {number[]} when inputs and answers came, and long tasks ended. An answer is heard of only after its effect. */
  let causes = [];
  const addCause = (/** @type {number} */ at) => (causes = [...causes.slice(-10 * MAX_RECENT), at]);
  let idleTimer = 0;

  const wall = (/** @type {number} */ at) => at && Date.now() + 0.5 - performance.now() + at;
  const allTracks = () => [...tracks.values()].flatMap((kinds) => [...kinds.values()]);
  const inRhythm = (/** @type {Track} */ t) => performance.now() - t.last < 2 * t.gap + 10;
  const isTicking = (/** @type {Track} */ t) => !t.background && t.shrank && t.count >= 3 && inRhythm(t);

  /** @param {Node | null} node @returns {Element | null} */
  const elementOf = (node) => node instanceof Element ? node : node instanceof ShadowRoot ? node.host : node && elementOf(node.parentNode);

  /** @param {Element | null} el @returns {boolean} */
  function isVisible(el, opacityProperty = false) {
    if (!el?.isConnected) return false;
    return el.checkVisibility({ visibilityProperty: true, opacityProperty }) ||
      (el.hasChildNodes() && getComputedStyle(el).display === "contents" && isVisible(elementOf(el.parentNode), opacityProperty));
  }

  /** @param {Node} node */
  const isContent = (node) => node instanceof Element ? isVisible(node) : node instanceof Text && node.data.trim() !== "";

  /** @param {Element} el @param {string} kind */
  function trackOf(el, kind) {
    if (!tracks.has(el) && tracks.size >= MAX_TRACKS) [el, kind] = [document.documentElement, "the rest"];
    const kinds = tracks.get(el) ?? new Map();
    if (!kinds.has(kind)) kinds.set(kind, { el, first: 0, last: 0, count: 0, gap: 0, recent: [], shown: 0, shrank: false, background: false });
    tracks.set(el, kinds);
    return /** @type {Track} */ (kinds.get(kind));
  }

  /** @param {MutationRecord} record @param {number} now */
  function note({ type, target, attributeName, addedNodes, removedNodes }, now) {
    const el = elementOf(target);
    if (!el) return;
    const content = [...addedNodes].slice(0, 50).filter(isContent);
    const visible = isVisible(el);
    const shows = visible && (type !== "childList" || content.length > 0);
    const hides = visible ? [...removedNodes].some((node) => !/^(SCRIPT|LINK|STYLE|#comment)$/.test(node.nodeName)) :
      /^(class|style|hidden|open)$/.test(attributeName ?? "") && isVisible(elementOf(el.parentNode));
    if (!shows && !hides) return;
    const t = trackOf(el, attributeName ?? "");
    if (t.last !== now) {
      if (t.count++ === 0) t.first = now;
      else t.gap = (now - t.first) / (t.count - 1);
      [t.last, t.recent] = [now, [...t.recent.slice(-MAX_RECENT), now]];
    }
    t.shrank ||= type !== "childList" || removedNodes.length > 0;
    if (!shows) return;
    t.shown = now;
    for (const node of type === "childList" ? content : type === "characterData" || /^(hidden|open)$/.test(attributeName ?? "") ? [target] : []) {
      if (added.size < MAX_TRACKS && !t.background) added.set(node, { at: now, track: t });
      if (node instanceof Element) observeRootsIn(node, 200);
    }
  }

  /** Leaves out the attributes that end as they began, as React's do on every render. @param {MutationRecord[]} records */
  function lasting(records) {
    return records.filter(({ target, attributeName }) => !attributeName || !(target instanceof Element) ||
      records.find((first) => first.target === target && first.attributeName === attributeName)?.oldValue !== target.getAttribute(attributeName));
  }

  function afterFrame(/** @type {MutationRecord[]} */ records, /** @type {boolean} */ hadInput, /** @type {EventTarget[]} */ files) {
    const now = performance.now();
    noteEntries(entries.takeRecords());
    if (hadInput) addCause(answered = now);
    for (const record of lasting(records)) note(record, now);
    for (const el of files) {
      if (el instanceof Element && isVisible(el) && areaOf(el.getBoundingClientRect()) > 100) added.set(el, { at: loaded = now });
    }
  }

  /** @type {EventTarget[]} */
  let pendingFiles = [];
  function askFrame() {
    if (frameAsked) return;
    frameAsked = true;
    requestAnimationFrame(() => {
      const shown = /** @type {const} */ ([pending, inputPending, pendingFiles]);
      [pending, pendingFiles, inputPending, frameAsked] = [[], [], false, false];
      // This task comes first after the frame, before the page's own.
      Reflect.get(globalThis, "scheduler").postTask(() => afterFrame(...shown), { priority: "user-blocking" });
    });
  }

  const mutations = new MutationObserver((records) => {
    pending = [...pending, ...records.slice(0, MAX_RECORDS / 2), ...records.slice(MAX_RECORDS / 2).slice(-MAX_RECORDS / 2)].slice(-2 * MAX_RECORDS);
    askFrame();
  });

  /** @param {Document | ShadowRoot} root */
  function observe(root) {
    mutations.observe(root, { subtree: true, childList: true, attributes: true, attributeOldValue: true, characterData: true });
    root.addEventListener("load", onLoad, true);
    observeRootsIn(root, MAX_LOOKS);
  }

  /** @param {Node} node @param {number} looks */
  function observeRootsIn(node, looks) {
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_ELEMENT);
    for (let /** @type {Node | null} */ el = node; el && looks-- > 0; el = walker.nextNode()) {
      if (el instanceof Element && el.shadowRoot) observe(el.shadowRoot);
    }
  }

  /** @param {Event} event */
  function onLoad({ target }) {
    if (!watching || !target || pendingFiles.length >= MAX_RECORDS) return;
    pendingFiles.push(target);
    askFrame();
  }

  function onInput() {
    inputPending = watching;
    if (watching) askFrame();
  }

  /** @param {PerformanceEntry[]} list */
  function noteEntries(list) {
    for (const entry of list) {
      const end = entry.startTime + entry.duration;
      addCause(end);
      if (entry instanceof PerformanceResourceTiming) addCause(entry.responseStart);
      else busy = Math.max(busy, end);
    }
  }
  const entries = new PerformanceObserver((list) => noteEntries(list.getEntries()));

  /** Watches until nobody has asked for a while. */
  function watch() {
    clearTimeout(idleTimer);
    idleTimer = window.setTimeout(() => {
      [watching, lapOpen] = [false, false];
      for (const kept of [tracks, added]) kept.clear();
      for (const observer of [mutations, entries]) observer.disconnect();
    }, IDLE_MS);
    if (watching) return;
    watching = true;
    observe(document);
    entries.observe({ entryTypes: ["longtask", "resource"] });
    for (const type of ["pointerdown", "pointerup", "keydown", "input", "change", "wheel", "drop", "click"]) addEventListener(type, onInput, { capture: true, passive: true });
  }

  /** Begins to count anew. What is in the background stays there for as long as it keeps its rhythm. */
  function reset() {
    for (const [el, kinds] of tracks) {
      for (const [kind, t] of kinds) {
        if ((t.background || (!lapOpen && t.count >= 2)) && inRhythm(t)) t.background = true;
        else kinds.delete(kind);
      }
      if (kinds.size === 0) tracks.delete(el);
    }
    added.clear();
    [answered, loaded, busy, causes] = [0, 0, 0, [performance.now()]];
  }

  /** @param {DOMRect} box */
  const areaOf = (box) => Math.max(0, Math.min(box.right, innerWidth) - Math.max(box.left, 0)) * Math.max(0, Math.min(box.bottom, innerHeight) - Math.max(box.top, 0));

  /** When a track last changed soon after a cause, or into something that is still to be seen. @param {Track} t */
  function lastOf(t) {
    const prompt = t.recent.findLast((at) => causes.some((cause) => cause <= at + EARLY_MS && at - cause < PROMPT_MS)) ?? 0;
    return t.shown > prompt && isVisible(t.el, true) ? t.shown : prompt;
  }

  /** @type {PerformanceObserver | undefined} */
  let paints;
  let largest = 0;
  function largestContentfulPaint() {
    const take = (/** @type {PerformanceEntry[]} */ list) => (largest = list.at(-1)?.startTime ?? largest);
    if (!paints) (paints = new PerformanceObserver((list) => take(list.getEntries()))).observe({ type: "largest-contentful-paint", buffered: true });
    return take(paints.takeRecords());
  }

  /** The first paint of this lap's new content, and that of its largest text or image on the screen. */
  function routePaints() {
    let [best, looks] = [{ area: 0, at: 0 }, MAX_LOOKS];
    const range = document.createRange();
    const newestFirst = [...added].filter(([, { track }]) => !track?.background).sort(([, a], [, b]) => b.at - a.at);
    for (const [root, { at }] of newestFirst) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
      for (let /** @type {Node | null} */ node = root; node && root.isConnected && looks-- > 0; node = walker.nextNode()) {
        if (!node.parentNode || !(node instanceof Text || /^(IMG|VIDEO)$/.test(node.nodeName))) continue;
        range.selectNode(node);
        const area = areaOf(range.getBoundingClientRect());
        if (area > best.area) best = { area, at };
      }
    }
    return { fcp: wall(newestFirst.at(-1)?.[1].at ?? 0), lcp: wall(best.at) };
  }

  /** Whether a ticking element counts towards an end. @param {Element} el */
  const isProgress = (el) => el.closest("progress, [role=progressbar], [aria-busy=true]") !== null || /^.{0,60}\d ?%.{0,20}$/.test(el.textContent ?? "");

  /** Whether the lap has put up a notice with a control, which may go before long. */
  function hasOffer() {
    const CONTROL = "button, a[href], [role=button]";
    /** @param {Element | null} el @returns {boolean} */
    const inNotice = (el) => el !== null && (el.matches("[role=alert], [role=status], [aria-live]") || getComputedStyle(el).position === "fixed" || inNotice(el.parentElement));
    return [...added.keys()].slice(-50).some((node) => node instanceof Element && isVisible(node) && inNotice(node.matches(CONTROL) ? node : node.querySelector(CONTROL)));
  }

  /**
   * Says how the lap stands.
   * @param {"" | "route" | "close" | "dismiss"} also adds a route's paints, ends the lap, or gives up on what ticks
   */
  function read(also) {
    watch();
    noteEntries(entries.takeRecords());
    const own = allTracks().filter((t) => !t.background);
    const ticking = own.filter(isTicking).sort((a, b) => b.count - a.count);
    const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
    const load = { fcp: performance.getEntriesByName("first-contentful-paint", "paint")[0]?.startTime ?? 0, lcp: largestContentfulPaint() };
    // What a canvas shows cannot be watched, so any work may have drawn on it.
    const drawn = [...document.getElementsByTagName("canvas")].slice(0, 20).some((canvas) => areaOf(canvas.getBoundingClientRect()) > 10_000) ? Math.max(0, ...causes) : 0;
    const calm = Math.max(answered, loaded, drawn, load.fcp, load.lcp, navigation?.domInteractive ?? 0, ...own.filter((t) => !ticking.includes(t)).map(lastOf));
    const reading = {
      origin: wall(1) - 1, url: location.href.slice(0, 2000), busy: wall(busy),
      calm: wall(calm), paint: wall(Math.max(calm, ...ticking.map(lastOf))),
      progress: ticking.some((t) => isProgress(t.el)), offer: hasOffer(),
      ticks: ticking[0]?.count ?? 0, ticker: also === "dismiss" && ticking.length > 0 ? selectorOf(ticking[0].el) : "",
      load: { fcp: wall(load.fcp), lcp: wall(load.lcp) }, route: also === "route" ? routePaints() : undefined,
    };
    if (also === "dismiss") for (const t of ticking) t.background = true;
    if (also === "close") {
      reset();
      lapOpen = false;
    }
    return reading;
  }

  /**
   * A CSS selector that matches an element and no other. Each >>> leads into a shadow root.
   * @param {Element} el @returns {string}
   */
  function selectorOf(el) {
    const root = /** @type {Document | ShadowRoot} */ (el.getRootNode());
    const isUnique = (/** @type {string} */ css) => root.querySelectorAll(css).length === 1;
    let path = "";
    for (let /** @type {Element | null} */ up = el; up && !(path && isUnique(path)); up = up.parentElement) {
      const tag = CSS.escape(up.localName);
      const [id, testID] = ["id", "data-testid"].map((name) => up?.getAttribute(name));
      const siblings = [...up.parentNode?.children ?? []];
      const names = [id && `#${CSS.escape(id)}`, testID && `[data-testid="${CSS.escape(testID)}"]`, ...[...up.classList].slice(0, 3).map((name) => `${tag}.${CSS.escape(name)}`), tag];
      const part = names.find((css) => css && siblings.filter((other) => other.matches(css)).length === 1) ?? `${tag}:nth-child(${siblings.indexOf(up) + 1})`;
      path = path ? `${part} > ${path}` : part;
    }
    return root instanceof ShadowRoot ? `${selectorOf(root.host)} >>> ${path}` : path;
  }

  return {
    readLap: read,
    selectorOf,
    /** Ends the last lap, of which it returns the reading, and begins one. */
    startLap() {
      const last = read("");
      reset();
      lapOpen = true;
      return last;
    },
    /** Times a document that a step has led to. Watching the parser at work would slow it. */
    followLoad() {
      if (self !== top) return;
      document.addEventListener("readystatechange", () => {
        [lapOpen, causes] = [true, [performance.now()]];
        watch();
      }, { once: true });
    },
  };
})());
