// Times work.js's fixed work as the first thing that a page or a worker does,
// and tells the server.
globalThis.importScripts?.("/work.js");
fetch(`/took?ms=${globalThis.work("steady", 400).ms}`);
