// The best time of a few rounds of fixed work: a busy machine only adds time.
globalThis.best = () => {
  let best = Infinity;
  for (let round = 0; round < 4; round++) {
    const start = performance.now();
    let x = 1;
    for (let i = 0; i < 4e6; i++) x = (Math.imul(x, 1103515245) + 12345) ^ (x >>> 7);
    globalThis.sink = x;
    best = Math.min(best, performance.now() - start);
  }
  return best;
};
addEventListener("message", (e) => e.ports[0].postMessage(globalThis.best()));
