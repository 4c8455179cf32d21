// One long task in a timer, and one in a promise callback, which names no script in the trace.
setTimeout(() => {
  globalThis.block(300);
  fetch('small.css').then(() => globalThis.block(300));
}, 400);
