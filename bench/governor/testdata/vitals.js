// Resolves, once the page has loaded and gone quiet, to its LCP and long-task time.
new Promise((done) => {
  const result = { lcp: 0, long_tasks: 0 };
  let timer;
  const settle = () => {
    clearTimeout(timer);
    timer = setTimeout(() => (document.readyState === "complete" && result.lcp ? done(result) : settle()), 500);
  };
  const watch = (type, add) =>
    new PerformanceObserver((list) => {
      list.getEntries().forEach(add);
      settle();
    }).observe({ type, buffered: true });
  watch("largest-contentful-paint", (entry) => (result.lcp = entry.startTime));
  watch("longtask", (entry) => (result.long_tasks += entry.duration));
  settle();
});
