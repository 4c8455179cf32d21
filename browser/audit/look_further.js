// Scrolls through the page and the boxes that scroll in it, and returns in lines what that has brought: the text that
// is new, and how many pictures and frames have an address. Which ones they are, a change may rightly alter.
(async (/** @type {number} */ maxScreens) => {
  const MAX_BOXES = 5;
  for (const [el, style] of Reflect.get(globalThis, "takenOut") ?? []) el.style.cssText = style;
  const lines = () => (document.body?.innerText ?? "").slice(0, 200000).split("\n");
  const before = new Set(lines());
  const overflows = (/** @type {Element} */ el) => el.scrollHeight > el.clientHeight + 100 || el.scrollWidth > el.clientWidth + 100;
  const boxes = [...document.querySelectorAll("body, body *")].filter((el) => el.clientHeight > 50 && overflows(el) && /auto|scroll/.test(getComputedStyle(el).overflow));
  const rest = (/** @type {number} */ ms) => new Promise((done) => requestAnimationFrame(() => setTimeout(done, ms)));
  let scrolled = false;
  for (const box of [document.scrollingElement ?? document.documentElement, ...boxes.slice(0, MAX_BOXES)].filter(overflows)) {
    if (box !== document.scrollingElement) box.scrollIntoView({ behavior: "instant" });
    // A page that is longer than the limit is taken in longer strides.
    const screens = Math.min(maxScreens, Math.ceil(Math.max(box.scrollHeight / box.clientHeight, box.scrollWidth / box.clientWidth)));
    for (let i = 1; i < screens; i++) {
      box.scrollTo({ top: box.scrollHeight * i / screens, left: box.scrollWidth * i / screens, behavior: "instant" });
      scrolled = true;
      await rest(20);
    }
  }
  if (scrolled) await rest(250);
  const isAddressed = (/** @type {Element} */ el) => /^(?!data:|about:)\S/.test(el.getAttribute("srcset") || el.getAttribute("src") || "");
  const isLarge = (/** @type {Element} */ el) => el.clientWidth * el.clientHeight > 100;
  const pictures = [...document.querySelectorAll("img, iframe")].filter((el) => isAddressed(el) && isLarge(el)).length;
  return [`${pictures} pictures`, ...lines().filter((line) => !before.has(line))].join("\n");
});
