// Asks the site for something from every kind of source, and says so once all have been answered.
const heard = (port) => new Promise((resolve) => (port.onmessage = (event) => resolve(event.data)));
const other = new URL(location.href);
other.hostname = "other.localhost";
Promise.all([
  fetch("from-page").then((answer) => answer.text()),
  heard(new Worker("worker.js")),
  heard(new SharedWorker("worker.js").port),
  navigator.serviceWorker.register("worker.js").then(() => navigator.serviceWorker.ready).then(() => "ok"),
  heard(new WebSocket(new URL("socket", location.href).href.replace("http", "ws"))),
  fetch(new URL("third-party", other), { mode: "no-cors" }).catch(() => {}).then(() => "ok"),
]).then((answers) => document.body.append(Object.assign(document.createElement("p"), { textContent: `Answers: ${answers.join(" ")}` })));
