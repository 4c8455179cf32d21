// Fills a tab's web storage as the first document of an origin starts.
(/** @param {string} text */
(text) => {
  const saved = JSON.parse(text);
  if (self !== top || location.origin !== saved.origin || sessionStorage.length > 0) return;
  for (const { name, value } of saved.sessionStorage ?? []) sessionStorage.setItem(name, value);
  if (!saved.localStorage || localStorage.length > 0) return;
  for (const { name, value } of saved.localStorage) localStorage.setItem(name, value);
})
