// Scores this CPU on the scale by which Lighthouse and DevTools define their tiers of phones: the mean pace
// of two loops that get half a second each. One makes garbage, and the other only moves memory.
(() => {
  /**
   * Tens of turns a second.
   * @param {() => void} turn
   * @param {number} batch how many turns go between two looks at the clock
   */
  function pace(turn, batch) {
    const began = performance.now();
    let turns = 0;
    let elapsed = 0;
    for (; elapsed < 500; elapsed = performance.now() - began) {
      for (let n = 0; n < batch; n++) turn();
      turns += batch;
    }
    return (100 * turns) / elapsed;
  }

  let longest = 0; // keeps the compiler from dropping the work
  const garbage = pace(() => {
    let text = "";
    for (let n = 0; n < 10_000; n++) text += "a";
    longest = Math.max(longest, text.length);
  }, 1);

  const lists = [0, 1].map(() => {
    const list = [];
    for (let n = 0; n < 100_000; n++) list.push(n);
    return list;
  });
  const memory = pace(() => {
    const [from, to] = lists.reverse();
    for (let n = 0; n < from.length; n++) to[n] = from[n];
  }, 10);
  return (garbage + memory) / 2;
})();
