/* global post, socket, socketURL, show */
self.show = (id) => document.body.append(Object.assign(document.createElement("p"), { id, textContent: id }));

const add = (tag, properties) => document.body.appendChild(Object.assign(document.createElement(tag), properties));
const otherSite = location.origin.replace("127.0.0.1", "localhost");
const message = (from, text) => new Promise((done) => from.addEventListener("message", (e) => e.data === text && done()));

const inFrame = (origin, channel) => {
  add("iframe", { src: `${origin}/inner.html#${channel}` });
  return message(window, channel);
};

const inPopup = (channel, features) => {
  open(`/inner.html#${channel}`, "_blank", features);
  return message(new BroadcastChannel("popups"), channel);
};

const inWorker = (port, channel) => {
  port.postMessage(channel);
  port.start?.();
  return message(port, channel);
};

self.viaSharedWorker = (channel) => inWorker((self.shared ??= new SharedWorker("/worker.js")).port, channel);

self.viaServiceWorker = async (channel) => {
  await navigator.serviceWorker.register("/worker.js");
  const { active } = await navigator.serviceWorker.ready;
  if (!navigator.serviceWorker.controller) await new Promise((done) => (navigator.serviceWorker.oncontrollerchange = done));
  const { port1, port2 } = new MessageChannel();
  active.postMessage(channel, [port2]);
  port1.start();
  await Promise.all([message(port1, channel), post(`through-${channel}`)]);
};

self.fire = async () => {
  addEventListener("pagehide", () => {
    navigator.sendBeacon("/write/closing-beacon", "data");
    post("closing-keepalive", { keepalive: true });
  });
  fetchLater("/write/fetch-later", { method: "POST", body: "data" });

  navigator.sendBeacon("/write/beacon", "data");
  add("a", { href: "#pinged", ping: "/write/ping" }).click();
  add("iframe", { name: "sink" });
  add("form", { method: "post", action: "/write/frame-form", target: "sink" }).submit();
  const strict = add("iframe", { src: "/strict" });
  const xhr = new XMLHttpRequest();
  xhr.open("POST", "/write/xhr");
  xhr.send("data");
  const stream = new WebSocketStream(socketURL("websocket-stream"));
  stream.closed.catch(() => {});

  const tries = [
    new Promise((done) => (xhr.onloadend = done)),
    new Promise((done) => (strict.onload = done)),
    post("fetch"),
    post("put", { method: "PUT" }),
    post("delete", { method: "DELETE" }),
    post("keepalive", { keepalive: true }),
    post("override", { method: "GET", body: null, headers: { "X-HTTP-Method-Override": "DELETE" } }),
    post("cors", { headers: { "Content-Type": "application/json" } }, otherSite),
    add("iframe").contentWindow.fetch("/write/blank-frame", { method: "POST" }),
    socket("websocket"),
    stream.opened.then(() => stream.close()),
    inFrame("", "frame"),
    inFrame(otherSite, "cross-frame"),
    inPopup("popup"),
    inPopup("noopener", "noopener"),
    inWorker(new Worker("/worker.js"), "worker"),
    inWorker(new Worker("/worker.js"), "nested-worker"),
    self.viaSharedWorker("shared-worker"),
    self.viaServiceWorker("service-worker"),
  ];
  const waiting = new Set(tries.keys());
  await new Promise((done, fail) => {
    Promise.all(tries.map((t, i) => t.catch(() => {}).then(() => waiting.delete(i)))).then(done);
    setTimeout(() => fail(new Error(`no outcome of the tries numbered ${[...waiting]}`)), 45_000);
  });
  show("fired");
};
