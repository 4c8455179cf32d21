// What a test may ask of a page, a frame or a worker. Each task resolves to how it ended.
globalThis.tasks = {
  async fetch(url) {
    const body = await (await fetch(url, { cache: "no-store" })).arrayBuffer();
    return body.byteLength;
  },
  async post(url, bytes) {
    return Number(await (await fetch(url, { method: "POST", body: new Uint8Array(bytes) })).text());
  },
  socket(url) {
    return new Promise((resolve, reject) => {
      const socket = new WebSocket(url);
      globalThis.socketClosed = new Promise((closed) => socket.addEventListener("close", (event) => closed(event.code)));
      socket.addEventListener("message", (event) => resolve(event.data.size));
      socket.addEventListener("error", () => reject(new Error("the socket failed")));
    });
  },
};
