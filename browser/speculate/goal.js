// Judges a goal's script in the page's own world, and gives a number from 0 to 1.
(/** @param {() => Promise<unknown>} script */
async (script) => {
  let value = await script();
  if (typeof value === "function") value = await value();
  return typeof value === "number" ? Math.min(Math.max(value || 0, 0), 1) : Number(Boolean(value));
})
