// Passes each request on to the server, where the test counts it.
self.onfetch = (event) => event.respondWith(fetch(event.request));
