// A task that is long on any machine.
setTimeout(() => {
  for (const end = performance.now() + 400; performance.now() < end; );
}, 500);
