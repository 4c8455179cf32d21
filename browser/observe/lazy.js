// Scrolls past the pictures and frames that a page loads only as they come near, waits for them, and scrolls back.
// Returns how many pictures had not arrived in time.
(async (/** @type {number} */ withinMs) => {
  const deadline = performance.now() + withinMs;
  const pause = (/** @type {number} */ ms) => new Promise((done) => setTimeout(done, ms));
  const isDue = (/** @type {Element} */ el) => el.checkVisibility() && el.getBoundingClientRect().left < document.documentElement.scrollWidth;
  const isLoading = (/** @type {Element} */ el) => el instanceof HTMLImageElement && !el.complete && isDue(el);
  const isLazy = (/** @type {Element} */ el) => isLoading(el) || isDue(el) && el.matches("iframe[loading=lazy i], img:is(:not([src]), [src^='data:'], [data-src], [data-srcset])");
  const tops = [...document.querySelectorAll("img, iframe")].filter(isLazy).map((el) => el.getBoundingClientRect().top + scrollY);
  const [left, home] = [scrollX, scrollY];
  let reached = -1;
  for (const top of tops.sort((a, b) => a - b)) {
    if (top < reached || Math.abs(top - home - innerHeight / 2) < innerHeight / 2 || performance.now() > deadline) continue;
    scrollTo({ top, behavior: "instant" });
    reached = top + innerHeight * 0.9;
    await Promise.race([new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))), pause(200)]);
    await pause(20);
  }
  if (reached >= 0) scrollTo({ left, top: home, behavior: "instant" });
  const loading = () => [...document.images].filter(isLoading).length;
  while (loading() > 0 && performance.now() < deadline) await pause(50);
  return loading();
});
