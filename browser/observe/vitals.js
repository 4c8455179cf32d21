// Runs first in each document, in an isolated world: the page can neither see
// nor change it. It keeps a few entries as they come and computes nothing until
// it is asked: a frame through slowlaneFrame, and then the top document, with
// the frames' answers, through slowlaneTimings.
(() => {
  if (Object.hasOwn(globalThis, "slowlaneTimings")) return;

  const SHIFT_GAP_MS = 1000;
  const SHIFT_WINDOW_MS = 5000;
  const INPUT_EXCUSES_MS = 500;
  const FRAME_MS = 50;
  const KEPT = 10;
  const KEPT_SHIFTS = 2000;

  /** @typedef {{value: number, selector?: string, url?: string, content?: string}} Described */
  /** @typedef {Described & {time: number, size: number}} Paint */
  /** @typedef {Described & {time: number, area?: number}} Shift area is how much of the screen its frame covered */
  /**
   * What a frame has seen, in times from its own origin.
   * @typedef {{origin: number, fcp?: number, paints: Paint[], shifts: Shift[], interactions: Described[], interactionCount: number}} Frame
   */
  const fresh = () => ({
    /** @type {Paint[]} */
    paints: [],
    /** @type {Shift[]} */
    shifts: [],
    /** @type {Described} the worst window among the shifts that have made room */
    cls: { value: 0 },
    /** @type {(Described & {id: number})[]} */
    interactions: [],
    interactionsBefore: /** @type {any} */ (performance).interactionCount ?? 0,
    /** @type {{start: number, duration: number}[]} */
    longTasks: [],
    longTaskCount: 0,
    blocking: 0,
  });
  let seen = fresh();
  let restored = false;
  /** @type {{from: number, until: number}[]} */
  let ignored = [];
  /** @param {number} time */
  const counts = (time) => !ignored.some(({ from, until }) => from <= time && time <= until);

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

  // Chrome ends a document's LCP at its own first input only. Input to a frame shows here as a loss of focus.
  let firstInput = Infinity;
  for (const type of ["pointerdown", "keydown", "wheel", "blur"]) {
    addEventListener(type, ({ isTrusted, timeStamp }) => {
      if (isTrusted && (type !== "blur" || navigator.userActivation.hasBeenActive)) firstInput = Math.min(firstInput, timeStamp);
    }, { capture: true, passive: true });
  }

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

  /**
   * A frame scores its shifts against its own viewport, so they count by the part of the screen that it covers.
   * @param {Shift} shift
   */
  function weigh(shift) {
    shift.area = 0;
    new IntersectionObserver(([{ intersectionRect: shown, boundingClientRect: whole }], watch) => {
      watch.disconnect();
      const frame = innerWidth * innerHeight;
      shift.area = frame * shown.width * shown.height / Math.max(1, Math.min(whole.width * whole.height, frame));
    }).observe(document.documentElement);
  }

  /**
   * CLS: the worst burst of shifts, or an earlier one.
   * @param {Shift[]} shifts in order
   */
  function worstWindow(shifts) {
    let worst = seen.cls;
    let burst = { value: 0, first: -Infinity, last: -Infinity, largest: shifts[0] };
    for (const shift of shifts) {
      if (shift.time - burst.last >= SHIFT_GAP_MS || shift.time - burst.first >= SHIFT_WINDOW_MS) {
        burst = { value: 0, first: shift.time, last: shift.time, largest: shift };
      }
      burst.value += shift.value;
      burst.last = shift.time;
      if (shift.value > burst.largest.value) burst.largest = shift;
      if (burst.value > worst.value) worst = { value: burst.value, selector: burst.largest.selector };
    }
    return worst;
  }

  /** @type {Record<string, (entry: any) => void>} */
  const handlers = {
    "largest-contentful-paint"({ startTime, size, element, url }) {
      const content = url ? undefined : element?.textContent.slice(0, 1000).trim().replace(/\s+/g, " ").slice(0, 100);
      seen.paints = [...seen.paints.slice(-KEPT), { time: startTime, value: startTime, size, selector: selectorOf(element), url: url.slice(0, 300), content }];
    },
    "layout-shift"({ startTime, value, hadRecentInput, sources }) {
      if (hadRecentInput && followsInput(startTime)) return;
      const shift = { time: startTime, value, selector: selectorOf(sources[0]?.node) };
      if (self !== top) weigh(shift);
      if (seen.shifts.push(shift) < KEPT_SHIFTS) return;
      seen.cls = worstWindow(seen.shifts);
      seen.shifts.splice(0, KEPT_SHIFTS / 2);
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
      if (counts(entry.startTime)) handlers[entry.entryType](entry);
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
      const open = ignored.find(({ until }) => until >= now);
      ignored = [...ignored.filter((span) => span !== open).slice(-100), { from: open?.from ?? now, until: now + ms }];
      return ignored.length;
    },
  });

  /** @returns {Frame} */
  function ownEntries() {
    handle(observer.takeRecords());
    return {
      origin: performance.timeOrigin,
      fcp: performance.getEntriesByName("first-contentful-paint", "paint")[0]?.startTime,
      paints: seen.paints,
      shifts: seen.shifts,
      interactions: seen.interactions,
      interactionCount: (/** @type {any} */ (performance).interactionCount ?? 0) - seen.interactionsBefore,
    };
  }
  Object.defineProperty(globalThis, "slowlaneFrame", { value: ownEntries });

  /**
   * Puts what a frame has seen on this document's clock and screen.
   * @param {Frame} frame
   * @returns {Frame}
   */
  function adopt(frame) {
    const later = frame.origin - performance.timeOrigin;
    /** @type {<T extends Shift>(entries: T[]) => T[]} */
    const onThisClock = (entries) => entries.map((entry) => ({ ...entry, time: entry.time + later })).filter(({ time }) => counts(time));
    const paints = onThisClock(frame.paints).filter(({ time }) => time < firstInput).map((paint) => ({ ...paint, value: paint.time }));
    const shifts = onThisClock(frame.shifts).filter(({ time }) => !inputs.some((at) => at <= time && time - at <= INPUT_EXCUSES_MS))
      .map((shift) => ({ ...shift, value: shift.value * Math.min(1, (shift.area ?? 0) / (innerWidth * innerHeight)) }));
    return { ...frame, fcp: frame.fcp !== undefined && paints.length > 0 ? frame.fcp + later : undefined, paints, shifts };
  }

  Object.defineProperty(globalThis, "slowlaneTimings", {
    /** @param {Frame[]} frames */
    value(frames) {
      const all = [ownEntries(), ...frames.map(adopt)];
      const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
      const fcp = Math.min(...all.map((frame) => frame.fcp ?? Infinity));
      const painted = fcp < Infinity || undefined;
      const interactions = all.flatMap((frame) => frame.interactions).sort((a, b) => b.value - a.value);
      // INP forgives the worst interaction in every 50.
      const forgiven = Math.floor(all.reduce((sum, frame) => sum + frame.interactionCount, 0) / 50);
      return {
        url: location.href.slice(0, 500),
        age: performance.now(),
        restored,
        ttfb: navigation?.responseStart ? { value: navigation.responseStart } : undefined,
        fcp: painted && { value: fcp },
        lcp: all.flatMap((frame) => frame.paints.slice(-1)).sort((a, b) => b.size - a.size)[0],
        cls: painted && worstWindow(all.flatMap((frame) => frame.shifts).sort((a, b) => a.time - b.time)),
        inp: interactions[Math.min(forgiven, interactions.length - 1)],
        contentLoaded: navigation?.domContentLoadedEventStart || undefined,
        loaded: navigation?.loadEventStart || undefined,
        longTaskCount: seen.longTaskCount,
        blocking: seen.blocking,
        longTasks: seen.longTasks.map((task) => ({ ...task, script: scriptOf(task) })),
      };
    },
  });
})();
