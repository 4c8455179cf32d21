// Serves as a dedicated, a shared and a service worker. It imports nothing, so
// that its fetch is the first request that it makes.
const start = performance.now();
const first = fetch("/blob?" + Math.random())
  .then((response) => response.arrayBuffer())
  .then(() => performance.now() - start, () => -1)
  .then((elapsed) => ({
    online: navigator.onLine,
    agent: navigator.userAgent,
    zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    locale: Intl.DateTimeFormat().resolvedOptions().locale,
    fetch_ms: elapsed,
  }));

if (self.postMessage) first.then((found) => self.postMessage(found));
self.onconnect = async (event) => event.ports[0].postMessage(await first);
self.onmessage = async (event) => event.source.postMessage(await first);
