/** Workers that would otherwise be collected. @type {unknown[]} */
const kept = [];

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

const bench = {
  /** @param {string} url */
  frame: (url) => document.body.append(Object.assign(document.createElement("iframe"), { src: url })),
  /** @param {string} url */
  popup: (url) => void open(url),
  /** @param {string} url */
  worker: (url) => void kept.push(new Worker(url)),
  /** @param {string} url */
  shared: (url) => void kept.push(new SharedWorker(url)),
  /** @param {string} url */
  service: (url) => void navigator.serviceWorker.register(url),

  /**
   * Returns the median time in ms that a WebSocket takes to echo a byte.
   * @param {string} url
   * @param {number} forMs
   */
  async echo(url, forMs) {
    const socket = new WebSocket(url);
    /** @param {string} event */
    const next = (event) =>
      new Promise((resolve, reject) => {
        socket.addEventListener(event, resolve, { once: true });
        socket.onerror = () => reject(new Error("the WebSocket failed"));
      });
    await next("open");
    const trips = [];
    for (const end = performance.now() + forMs; performance.now() < end; ) {
      const start = performance.now();
      socket.send("x");
      await next("message");
      trips.push(performance.now() - start);
    }
    socket.close();
    return median(trips);
  },

  /**
   * Returns the mean time in ms of n small requests in a row.
   * @param {string} path
   * @param {number} n
   */
  async requests(path, n) {
    const start = performance.now();
    for (let i = 0; i < n; i++) await (await fetch(path, { cache: "no-store" })).text();
    return (performance.now() - start) / n;
  },
};

Object.assign(globalThis, { bench });
