// Starts a frame, popup or worker that loads tasks.js.
globalThis.start = {
  frame(url) {
    document.body.append(Object.assign(document.createElement("iframe"), { src: url }));
  },
  popup: (url) => void open(url),
  worker: (url) => void (globalThis.kept = new Worker(url)),
  shared: (url) => void (globalThis.keptShared = new SharedWorker(url)),
  service: async (url) => void (await navigator.serviceWorker.register(url)),
};
