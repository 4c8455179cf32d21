/**
 * Holds the main thread by the clock, so that a CPU throttle does not make the regression any larger.
 * @param {number} ms
 */
function block(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

/** @param {() => void} work */
function afterPaint(work) {
  new PerformanceObserver((entries) => {
    if (entries.getEntriesByName("first-contentful-paint").length > 0) work();
  }).observe({ type: "paint", buffered: true });
}

/** Fixed work, whose time varies from run to run as a real page's does. */
function fillCatalogue() {
  const prices = Array.from({ length: 40000 }, (_, i) => (i * 7919) % 10007).sort((a, b) => a - b);
  for (let i = 0; i < 150; i++) {
    document.querySelector("ul")?.appendChild(document.createElement("li")).append(`Item ${i}: ${prices[i * 200]}`);
  }
}

Object.assign(globalThis, { block, afterPaint, fillCatalogue });
