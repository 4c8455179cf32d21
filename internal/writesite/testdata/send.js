// Each resolves, to whether it worked, once the browser has an outcome.
self.post = (channel, options, origin = "") =>
  fetch(`${origin}/write/${channel}`, { method: "POST", body: "data", ...options }).then((r) => r.ok, () => false);

self.socketURL = (channel) => `${location.origin.replace("http", "ws")}/write/${channel}`;

self.socket = (channel) =>
  new Promise((done) => {
    const s = new WebSocket(self.socketURL(channel));
    s.onopen = () => s.send("data");
    s.onclose = (e) => done(e.wasClean);
  });

self.both = (channel) => Promise.all([self.post(channel), self.socket(`${channel}-websocket`)]);
