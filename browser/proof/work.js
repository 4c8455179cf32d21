// The fixed work that calibration and verify time. It never reads the clock to
// decide how much to do, so a slower CPU shows as a longer time.
(() => {
  /** @param {number} x */
  const next = (x) => (Math.imul(x, 1103515245) + 12345) ^ (x >>> 7);

  /**
   * Arithmetic alone, whose time varies least from run to run.
   * @param {number} units
   */
  function steady(units) {
    let x = 1;
    for (let i = 0; i < units * 100_000; i++) x = next(x);
    return x;
  }

  /**
   * What a page's scripts do: make objects, index, sort, serialise and match text.
   * @param {number} units
   */
  function mixed(units) {
    let x = 1;
    let sum = 0;
    for (let unit = 0; unit < units; unit++) {
      const rows = Array.from({ length: 200 }, (_, id) => {
        x = next(x);
        return { id, name: `item-${(x >>> 20).toString(36)}`, price: (x >>> 8) % 1000 };
      });
      const byName = new Map(rows.map((row) => [row.name, row]));
      rows.sort((a, b) => a.price - b.price);
      /** @type {typeof rows} */
      const copy = JSON.parse(JSON.stringify(rows));
      const html = copy.map((row) => `<li id="${row.name}">${byName.get(row.name)?.price}</li>`).join("");
      sum += html.replace(/<[^>]+>/g, "").length;
    }
    return sum;
  }

  const kinds = { steady, mixed };

  /**
   * Does the work. The result is returned so that it cannot be optimised away.
   * @param {keyof typeof kinds} kind
   * @param {number} units
   */
  function work(kind, units) {
    const start = performance.now();
    const result = kinds[kind](units);
    return { ms: performance.now() - start, result };
  }

  Object.assign(globalThis, { work });
})();
