const answer = fetch(`from-${self.constructor.name}`).then((reply) => reply.text());
self.oninstall = (event) => event.waitUntil(answer);
self.onconnect = (event) => answer.then((text) => event.ports[0].postMessage(text));
answer.then((text) => self.postMessage?.(text));
