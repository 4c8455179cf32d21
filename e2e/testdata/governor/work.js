// Times rounds of fixed work. A busy machine only adds time, so the best round
// bounds a light throttle from above, and the mean a heavy one from below.
globalThis.work = () => {
  const times = Array.from({ length: 16 }, () => {
    const start = performance.now();
    let x = 1;
    for (let i = 0; i < 1e6; i++) x = (Math.imul(x, 1103515245) + 12345) ^ (x >>> 7);
    globalThis.sink = x;
    return performance.now() - start;
  });
  return { best: Math.min(...times), mean: times.reduce((a, b) => a + b) / times.length };
};
addEventListener("message", (e) => e.ports[0].postMessage(globalThis.work()));
