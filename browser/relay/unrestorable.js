// Keeps a page out of the back/forward cache. Chrome has no command for that, but keeps no page that
// listens for unload. One whose policy forbids the listener is loaded again as it comes back.
addEventListener("unload", () => {});
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && window === top) location.reload();
});
