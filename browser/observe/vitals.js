// Runs first in each document, in an isolated world: the page can neither see
// nor change it. It keeps a few entries as they come and computes nothing until
// it is asked, through globalThis.slowlaneTimings.
(() => {
  if (self !== top || Object.hasOwn(globalThis, "slowlaneTimings")) return;

  const SHIFT_GAP_MS = 1000;
  const SHIFT_WINDOW_MS = 5000;
  const INPUT_EXCUSES_MS = 500;
  const FRAME_MS = 50;
  const KEPT = 10;

  /** @typedef {{selector?: string, url?: string, content?: string}} Described */
  const fresh = () => ({
    /** @type {(Described & {value: number}) | undefined} */
    lcp: undefined,
    /** @type {{value: number, first: number, last: number, largest: number, selector?: string}} */
    shifts: { value: 0, first: -Infinity, last: -Infinity, largest: 0 },
    /** @type {Described & {value: number}} */
    cls: { value: 0 },
    /** @type {(Described & {id: number, value: number})[]} */
    interactions: [],
    interactionsBefore: /** @type {any} */ (performance).interactionCount ?? 0,
    /** @type {{start: number, duration: number}[]} */
    longTasks: [],
    longTaskCount: 0,
    blocking: 0,
  });
  let seen = fresh();
  let restored = false;
  const ignored = { from: 0, until: -1 };

  /**
   * A short CSS path, which starts at the nearest id.
   * @param {Node | null | undefined} node
   */
  function selectorOf(node) {
    const parts = [];
    for (let e = node instanceof Element ? node : node?.parentElement; e && parts.length < 4; e = e.parentElement) {
      const id = Element.prototype.getAttribute.call(e, "id");
      const name = e.classList?.[0];
      parts.unshift(id ? `#${CSS.escape(id)}` : e.localName + (name ? `.${CSS.escape(name)}` : ""));
      if (id || e.localName === "body") break;
    }
    return parts.join(" > ").slice(0, 200);
  }

  // Chrome also takes an emulated viewport for input, and would excuse every shift of a page's first moments.
  const watchedSince = performance.now();
  /** @type {number[]} when the latest real inputs came */
  let inputs = [];
  /** @param {Event} event */
  function noteInput({ isTrusted, type, timeStamp }) {
    const beforePaint = type === "resize" && performance.getEntriesByName("first-contentful-paint").length === 0;
    if (isTrusted && !beforePaint) inputs = [...inputs.slice(-100), timeStamp];
  }
  for (const type of ["pointerdown", "pointerup", "keydown", "keyup", "click", "change", "resize"]) addEventListener(type, noteInput, { capture: true, passive: true });

  /** @param {number} time */
  function followsInput(time) {
    if (time < watchedSince) return performance.getEntriesByType("first-input").some((first) => first.startTime < time);
    // Input to a frame is not seen from here, but moves the focus there.
    return document.activeElement instanceof HTMLIFrameElement || inputs.some((at) => at <= time + FRAME_MS && time - at <= INPUT_EXCUSES_MS + FRAME_MS);
  }

  /** @param {any} entry */
  function onInteraction(entry) {
    if (!entry.interactionId && entry.entryType !== "first-input") return;
    let kept = seen.interactions.find(({ id }) => id === entry.interactionId);
    if (!kept) seen.interactions.push(kept = { id: entry.interactionId, value: 0 });
    kept.value = Math.max(kept.value, entry.duration);
    kept.selector ||= selectorOf(entry.target);
    seen.interactions.sort((a, b) => b.value - a.value).splice(KEPT);
  }

  /** @type {Record<string, (entry: any) => void>} */
  const handlers = {
    "largest-contentful-paint"({ startTime, element, url }) {
      seen.lcp = { value: startTime, selector: selectorOf(element), url: url.slice(0, 300) };
      if (!url) seen.lcp.content = element?.textContent.slice(0, 1000).trim().replace(/\s+/g, " ").slice(0, 100);
    },
    "layout-shift"({ startTime, value, hadRecentInput, sources }) {
      if (hadRecentInput && followsInput(startTime)) return;
      if (startTime - seen.shifts.last >= SHIFT_GAP_MS || startTime - seen.shifts.first >= SHIFT_WINDOW_MS) {
        seen.shifts = { value: 0, first: startTime, last: startTime, largest: 0 };
      }
      const { shifts } = seen;
      shifts.value += value;
      shifts.last = startTime;
      if (value > shifts.largest) Object.assign(shifts, { largest: value, selector: selectorOf(sources[0]?.node) });
      if (shifts.value > seen.cls.value) seen.cls = { value: shifts.value, selector: shifts.selector };
    },
    event: onInteraction,
    "first-input": onInteraction,
    longtask({ startTime, duration }) {
      seen.longTaskCount++;
      seen.blocking += duration - 50;
      seen.longTasks.push({ start: startTime, duration });
      seen.longTasks.sort((a, b) => b.duration - a.duration).splice(KEPT);
    },
  };

  /** @param {PerformanceEntry[]} entries */
  function handle(entries) {
    for (const entry of entries) {
      if (entry.startTime < ignored.from || entry.startTime > ignored.until) handlers[entry.entryType](entry);
    }
  }
  const observer = new PerformanceObserver((list) => handle(list.getEntries()));
  for (const type of Object.keys(handlers)) {
    // 40 ms is the web-vitals library's threshold for events.
    observer.observe(/** @type {PerformanceObserverInit} */ ({ type, buffered: true, ...(type === "event" && { durationThreshold: 40 }) }));
  }
  addEventListener("pageshow", (event) => {
    if (event.isTrusted && event.persisted) [seen, restored] = [fresh(), true];
  }, true);

  /**
   * Names the script that ran longest within a task.
   * @param {{start: number, duration: number}} task
   */
  function scriptOf({ start, duration }) {
    const [script] = performance.getEntriesByType("long-animation-frame")
      .flatMap((frame) => /** @type {any} */ (frame).scripts)
      .filter((s) => s.startTime + s.duration / 2 > start && s.startTime + s.duration / 2 < start + duration)
      .sort((a, b) => b.duration - a.duration);
    return script && `${script.sourceFunctionName} ${script.sourceURL || script.invoker}`.trim().slice(0, 200);
  }

  Object.defineProperty(globalThis, "slowlaneIgnore", {
    /**
     * Leaves out what begins in the next ms, which is our doing and not the page's.
     * @param {number} ms
     */
    value(ms) {
      handle(observer.takeRecords());
      const now = performance.now();
      return Object.assign(ignored, { from: now > ignored.until ? now : ignored.from, until: now + ms });
    },
  });

  Object.defineProperty(globalThis, "slowlaneTimings", {
    value() {
      handle(observer.takeRecords());
      const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
      const [paint] = performance.getEntriesByName("first-contentful-paint", "paint");
      // INP forgives the worst interaction in every 50.
      const interactionCount = (/** @type {any} */ (performance).interactionCount ?? 0) - seen.interactionsBefore;
      return {
        url: location.href.slice(0, 500),
        age: performance.now(),
        restored,
        ttfb: navigation?.responseStart ? { value: navigation.responseStart } : undefined,
        fcp: paint && { value: paint.startTime },
        lcp: seen.lcp,
        cls: paint && seen.cls,
        inp: seen.interactions[Math.min(Math.floor(interactionCount / 50), seen.interactions.length - 1)],
        contentLoaded: navigation?.domContentLoadedEventStart || undefined,
        loaded: navigation?.loadEventStart || undefined,
        longTaskCount: seen.longTaskCount,
        blocking: seen.blocking,
        longTasks: seen.longTasks.map((task) => ({ ...task, script: scriptOf(task) })),
      };
    },
  });
})();
