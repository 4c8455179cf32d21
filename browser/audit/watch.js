// Runs before a page's own scripts, and keeps track of the work that they schedule, so that a run can
// end as soon as none is left. Callbacks are passed on untouched, so the trace shows the page's own code.
(() => {
  const now = performance.now.bind(performance);
  const nextFrame = requestAnimationFrame.bind(window);
  const { Promise } = window; // pages replace it
  const { timeOrigin } = performance;
  /** @type {Map<unknown, {set: number, due: number, period: number}>} */
  const timers = new Map();
  let active = 0; // when the page last scheduled or began something that ends soon
  let postponed = 0; // when its last task that cannot be followed is due
  let opaque = false; // whether it has begun something that may wake it at a time that cannot be known
  let longTask = 0;
  const fired = { set: -Infinity, due: -Infinity }; // the latest of each, among the timers that have fired

  /**
   * Reports each call of a built-in function or constructor, if this Chrome has it.
   * @param {any} owner
   * @param {string} name
   * @param {(args: any[], result: any) => void} seen
   */
  function spy(owner, name, seen) {
    if (typeof owner?.[name] !== "function") return;
    /** @type {(args: any[], result: any) => any} */
    const report = (args, result) => (seen(args, result), result);
    owner[name] = new Proxy(owner[name], {
      apply: (original, self, args) => report(args, Reflect.apply(original, self, args)),
      construct: (original, args, kind) => report(args, Reflect.construct(original, args, kind)),
    });
  }

  /** @param {unknown} delay */
  function milliseconds(delay) {
    if (typeof delay === "number" || typeof delay === "string") return Math.max(0, Number(delay) | 0);
    opaque ||= delay instanceof Object; // reading it would run the page's code
    return 0;
  }

  let sweepAt = 1000;
  /** Forgets the timers that have fired. */
  function sweep() {
    const time = now();
    for (const [id, timer] of timers) {
      if (timer.period === 0 && timer.due < time) {
        active = Math.max(active, timer.due);
        [fired.set, fired.due] = [Math.max(fired.set, timer.set), Math.max(fired.due, timer.due)];
        timers.delete(id);
      }
    }
    sweepAt = 2 * timers.size + 1000;
  }

  spy(window, "setTimeout", ([, delay], id) => {
    if (timers.set(id, { set: now(), due: now() + milliseconds(delay), period: 0 }).size > sweepAt) sweep();
  });
  spy(window, "setInterval", ([, delay], id) => {
    timers.set(id, { set: now(), due: now() + milliseconds(delay), period: milliseconds(delay) || 1 });
  });
  for (const name of ["clearTimeout", "clearInterval"]) {
    spy(window, name, ([id]) => {
      const due = timers.get(id)?.due ?? Infinity;
      if (due < now()) active = now();
      timers.delete(id);
    });
  }
  const scheduler = Reflect.get(window, "Scheduler")?.prototype;
  spy(scheduler, "postTask", ([, options]) => (postponed = Math.max(postponed, now() + milliseconds(options?.delay))));
  spy(AbortSignal, "timeout", ([delay]) => timers.set(Symbol(), { set: now(), due: now() + milliseconds(delay), period: 0 }));
  const touch = () => (active = now());
  spy(window, "requestAnimationFrame", touch);
  spy(window, "requestIdleCallback", touch);
  spy(MessagePort.prototype, "postMessage", touch);
  spy(scheduler, "yield", touch);
  spy(IDBDatabase.prototype, "transaction", touch);
  for (const type of ["message", "scroll"]) addEventListener(type, touch, { capture: true, passive: true });

  // What these begin ends, or goes on, out of this script's sight.
  const unseen = {
    window: "WebTransport RTCPeerConnection BroadcastChannel EventSource open Animation AudioContext OfflineAudioContext " +
      "CompressionStream DecompressionStream createImageBitmap VideoDecoder AudioDecoder VideoEncoder AudioEncoder ImageDecoder MediaRecorder",
    WebAssembly: "compile instantiate compileStreaming instantiateStreaming",
    Atomics: "waitAsync",
    Document: "parseHTMLUnsafe",
    "Element.prototype": "attachShadow setHTMLUnsafe animate",
    "HTMLMediaElement.prototype": "play",
    "HTMLCanvasElement.prototype": "toBlob",
    "OffscreenCanvas.prototype": "convertToBlob",
    "SpeechSynthesis.prototype": "speak",
    "SubtleCrypto.prototype": "deriveBits deriveKey generateKey",
    "LockManager.prototype": "request",
    "Geolocation.prototype": "getCurrentPosition watchPosition",
    "MediaDevices.prototype": "getUserMedia",
    "IDBFactory.prototype": "open",
    "CacheStorage.prototype": "open match",
    "StorageManager.prototype": "getDirectory",
    "GPU.prototype": "requestAdapter",
  };
  for (const [path, names] of Object.entries(unseen)) {
    const owner = path.split(".").reduce((/** @type {any} */ object, name) => object?.[name], window);
    for (const name of names.split(" ")) spy(owner, name, () => (opaque = true));
  }
  for (const name of ["write", "writeln"]) {
    spy(Document.prototype, name, (parts) => (opaque ||= parts.some((part) => typeof part !== "string" || /shadowrootmode/i.test(part))));
  }

  const maxChanges = 50;
  /** @type {number[]} when the page last shifted, painted something larger or ran a long task */
  let changes = [];
  /** @param {PerformanceEntry[]} entries */
  function noteChanges(entries) {
    for (const { entryType, startTime, duration } of entries) {
      if (entryType === "longtask") longTask = Math.max(longTask, startTime + duration);
      changes.push(startTime + duration);
    }
    changes = changes.slice(-maxChanges);
  }
  const observer = new PerformanceObserver((list) => noteChanges(list.getEntries()));
  if (window === top) for (const type of ["longtask", "layout-shift", "largest-contentful-paint"]) observer.observe({ type });

  const selfDriven = 'meta[http-equiv="refresh" i], marquee, animate, animateMotion, animateTransform, set, discard, iframe[srcdoc*="shadowrootmode" i]';
  /** Whether the page goes on changing with no script to drive it. */
  function moving() {
    return document.getAnimations().some((a) => a.playState === "running") ||
      [...document.querySelectorAll("video"), ...document.querySelectorAll("audio")].some((m) => !m.paused || (m.autoplay && !m.ended)) ||
      document.querySelector(selfDriven) !== null;
  }

  const key = Symbol.for("slowlane.activity");

  /**
   * Says, in milliseconds from now, when this frame and those in it were last and will next be active.
   * A frame of another origin cannot be asked, and is missing from the count.
   */
  function activity() {
    sweep();
    noteChanges(observer.takeRecords());
    const time = now();
    const idle = time - Math.max(active, postponed, ...changes);
    const state = { idle, next: 1e9, frames: 1, sinceLongTask: time - longTask, changes: changes.map((at) => time - at) };
    for (const { due, period } of timers.values()) {
      if (due < time) state.idle = Math.min(state.idle, (time - due) % period);
      state.next = Math.min(state.next, due < time ? period - ((time - due) % period) : due - time);
    }
    if (opaque || moving()) state.next = 0;
    for (let i = 0; i in window; i++) {
      try {
        const child = Reflect.get(window[i], key)();
        state.idle = Math.min(state.idle, child.idle);
        state.next = Math.min(state.next, child.next);
        state.frames += child.frames;
      } catch {
        state.next = 0;
      }
    }
    return state;
  }

  /** @type {string[]} */
  const refused = [];
  addEventListener("error", ({ target }) => {
    const url = target instanceof HTMLScriptElement ? target.src : target instanceof HTMLLinkElement && target.relList.contains("stylesheet") ? target.href : "";
    if (url && refused.length < 1000) refused.push(url.split("#")[0]);
  }, true);
  /** Lists the scripts and style sheets that could not be used. */
  activity.refused = () => refused;

  /**
   * Says in how many milliseconds the next timer is due, of those that were set since a moment. One that has just
   * fired is due now, as its work may not have been drawn.
   * @param {number} moment in Unix milliseconds, so that it holds however late this is asked
   */
  activity.nextSetSince = (moment) => {
    const drawnWithin = 250;
    sweep();
    const [time, since] = [now(), moment - timeOrigin];
    if (fired.set >= since && time - fired.due < drawnWithin) return 0;
    const waits = [...timers.values()].filter(({ set }) => set >= since).map(({ due, period }) => due < time ? period - ((time - due) % period) : due - time);
    return waits.reduce((least, wait) => Math.min(least, wait), postponed > time ? postponed - time : 1e9);
  };

  /** Resolves once all that was changed before has been drawn. */
  activity.flush = async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(nextFrame);
  };
  Object.defineProperty(window, key, { value: activity, configurable: true });
})();
