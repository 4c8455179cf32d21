/* global both */
// A dedicated, shared and service worker in one. Each message names a channel to write on.
importScripts("/send.js");

const serve = (port, channel) => {
  if (channel !== "nested-worker" || self.name) return both(channel).then(() => port.postMessage(channel));
  const inner = new Worker("/worker.js", { name: "inner" });
  inner.onmessage = () => port.postMessage(channel);
  inner.postMessage(channel);
};

self.addEventListener("message", (e) => {
  const done = serve(e.ports[0] ?? self, e.data);
  e.waitUntil?.(done);
});
self.addEventListener("connect", ({ ports: [port] }) => (port.onmessage = (e) => serve(port, e.data)));
// Chrome drops the request of a closing page if the page has gone before this worker declines it.
self.addEventListener("install", (e) => e.waitUntil(e.addRoutes({ condition: { urlPattern: "/write/closing-*" }, source: "network" })));
self.addEventListener("activate", (e) => e.waitUntil(clients.claim()));
self.addEventListener("fetch", (e) => e.request.url.includes("/write/through-") && e.respondWith(fetch(e.request)));
