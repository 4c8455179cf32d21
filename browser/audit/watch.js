// Runs before a page's own scripts, and keeps track of the work that they schedule, so that a run can
// end as soon as none is left. Callbacks are passed on untouched, so the trace shows the page's own code.
(() => {
  const now = performance.now.bind(performance);
  const nextFrame = requestAnimationFrame.bind(window);
  const { Promise } = window; // pages replace it
  /** @type {Map<unknown, {due: number, period: number}>} */
  const timers = new Map();
  let active = 0; // when the page last scheduled or began something that ends soon
  let postponed = 0; // when its last task that cannot be followed is due
  let connected = false; // whether work that the protocol does not report can wake it
  let longTask = 0;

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
  const milliseconds = (delay) => (typeof delay === "number" || typeof delay === "string" ? Math.max(0, Number(delay) | 0) : 0);

  let sweepAt = 1000;
  /** Forgets the timers that have fired. */
  function sweep() {
    const time = now();
    for (const [id, timer] of timers) {
      if (timer.period === 0 && timer.due < time) {
        active = Math.max(active, timer.due);
        timers.delete(id);
      }
    }
    sweepAt = 2 * timers.size + 1000;
  }

  spy(window, "setTimeout", ([, delay], id) => {
    if (timers.set(id, { due: now() + milliseconds(delay), period: 0 }).size > sweepAt) sweep();
  });
  spy(window, "setInterval", ([, delay], id) => {
    timers.set(id, { due: now() + milliseconds(delay), period: milliseconds(delay) || 1 });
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
  spy(AbortSignal, "timeout", ([delay]) => timers.set(Symbol(), { due: now() + milliseconds(delay), period: 0 }));
  const touch = () => (active = now());
  spy(window, "requestAnimationFrame", touch);
  spy(window, "requestIdleCallback", touch);
  spy(MessagePort.prototype, "postMessage", touch);
  spy(IDBDatabase.prototype, "transaction", touch);
  spy(scheduler, "yield", touch);
  const connect = () => (connected = true);
  for (const name of ["WebTransport", "RTCPeerConnection"]) spy(window, name, connect);
  for (const name of ["compile", "instantiate", "compileStreaming", "instantiateStreaming"]) spy(WebAssembly, name, connect);

  /** @param {PerformanceEntry[]} entries */
  const noteTasks = (entries) => entries.forEach((e) => (longTask = Math.max(longTask, e.startTime + e.duration)));
  const observer = new PerformanceObserver((list) => noteTasks(list.getEntries()));
  if (window === top) observer.observe({ type: "longtask" });

  /** Whether the page goes on changing with no script to drive it. */
  function moving() {
    return document.getAnimations().some((a) => a.playState === "running") ||
      [...document.querySelectorAll("video")].some((v) => !v.paused) ||
      document.querySelector('meta[http-equiv="refresh" i], marquee, animate, animateMotion, animateTransform') !== null;
  }

  const key = Symbol.for("slowlane.activity");

  /**
   * Says, in milliseconds from now, when this frame and those in it were last and will next be active.
   * A frame of another origin cannot be asked, and is missing from the count.
   */
  function activity() {
    sweep();
    noteTasks(observer.takeRecords());
    const time = now();
    const state = { idle: time - Math.max(active, longTask, postponed), next: 1e9, frames: 1, sinceLongTask: time - longTask };
    for (const { due, period } of timers.values()) {
      if (due < time) state.idle = Math.min(state.idle, (time - due) % period);
      state.next = Math.min(state.next, due < time ? period - ((time - due) % period) : due - time);
    }
    if (connected || moving()) state.next = 0;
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

  /** Resolves once all that was changed before has been drawn. */
  activity.flush = async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(nextFrame);
  };
  Object.defineProperty(window, key, { value: activity, configurable: true });
})();
