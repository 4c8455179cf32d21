/**
 * Measures the network from a page or a worker; net.go makes the plan and reads the result.
 * @param {{origin: string, pings: number, downBytes: number, upBytes: number, limitMs: number}} plan
 */
// eslint-disable-next-line no-unused-vars
async function probeNetwork(plan) {
  const signal = AbortSignal.timeout(plan.limitMs);
  /** @type {{pings: number[], down: {ms: number, bytes: number}[], error: string}} */
  const result = { pings: [], down: [], error: "" };

  /** @type {(path: string, init?: RequestInit) => Promise<Response>} */
  const request = (path, init) => fetch(plan.origin + path, { signal, credentials: "omit", ...init });

  /**
   * Chrome's network process takes this time, so a throttled CPU does not add to it.
   * It runs to the end of the empty reply: the cdp engine does not move responseStart.
   * @param {string} path
   * @returns {Promise<number>}
   */
  const ping = (path) =>
    new Promise((resolve, reject) => {
      const observer = new PerformanceObserver((list) => {
        const [entry] = /** @type {PerformanceResourceTiming[]} */ (list.getEntriesByName(plan.origin + path));
        if (!entry) return;
        observer.disconnect();
        if (entry.requestStart) resolve(entry.responseEnd - entry.requestStart);
      });
      observer.observe({ type: "resource" });
      signal.addEventListener("abort", () => reject(signal.reason));
      request(path).then((response) => response.text()).catch(reject);
    });

  async function download() {
    const response = await request(`/down?bytes=${plan.downBytes}`);
    const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
    for (let bytes = 0, read; !(read = await reader.read()).done; ) {
      bytes += read.value.length;
      result.down.push({ ms: performance.now(), bytes });
    }
  }

  try {
    // These open the two connections that the transfers use.
    await Promise.all([request("/ping?a"), request("/ping?b")]);
    for (let i = 0; i < plan.pings; i++) result.pings.push(await ping(`/ping?${i}`));
    await Promise.all([download(), request("/up", { method: "POST", body: new Uint8Array(plan.upBytes) })]);
  } catch (error) {
    result.error = /** @type {Error} */ (error).name;
  }
  return result;
}
