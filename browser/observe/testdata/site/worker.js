const kind = self.location.search.slice(1) || "dedicated";
console.log("from the " + kind + " worker");
const fetched = fetch("/data?from=" + kind).then((response) => response.text());
if (kind === "dedicated") fetched.then(() => self.postMessage("done"));
self.onconnect = ({ ports }) => fetched.then(() => ports[0].postMessage("done"));
self.oninstall = (event) => event.waitUntil(fetched.then(() => new BroadcastChannel("service").postMessage("done")));
