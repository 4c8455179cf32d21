// Runs as the first script of a page or worker and reports what it finds there.
globalThis.work = () => {
  const start = performance.now();
  let x = 1;
  for (let i = 0; i < 12e6; i++) x = (x * 31 + i) % 1000003;
  return x < 0 ? 0 : performance.now() - start;
};

globalThis.timedFetch = async () => {
  const start = performance.now();
  try {
    await (await fetch("/blob?" + Math.random())).arrayBuffer();
  } catch {
    return -1;
  }
  return performance.now() - start;
};

globalThis.probe = async () => ({
  online: navigator.onLine,
  agent: navigator.userAgent,
  zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  locale: Intl.DateTimeFormat().resolvedOptions().locale,
  fetch_ms: await globalThis.timedFetch(),
});

globalThis.first = globalThis.probe();
