/** Keeps the main thread busy. */
globalThis.block = (ms) => {
  for (const end = performance.now() + ms; performance.now() < end;);
};
