// Fixed work, for a page, a frame or a worker.
function work(steps) {
  const start = performance.now();
  let x = 1;
  for (let i = 0; i < steps; i++) x = (Math.imul(x, 1103515245) + 12345) ^ (x >>> 7);
  globalThis.sink = x;
  return performance.now() - start;
}
for (let i = 0; i < 20; i++) work(200_000);

addEventListener("message", (e) => e.ports[0].postMessage(work(e.data)));
