// Fixed work, so that the CPU throttle decides how long it takes.
function work(seed) {
  let x = seed;
  for (let i = 0; i < 2e7; i++) x = (Math.imul(x, 1103515245) + 12345) | 0;
  return x;
}

function step(n) {
  const line = document.createElement('p');
  line.textContent = n < 5 ? `Part ${n}: ${work(n)}` : 'All parts are ready, and this longest sentence says so over several lines of the screen.';
  document.querySelector('main').append(line);
  if (n < 5) setTimeout(step, 50, n + 1);
}
setTimeout(step, 300, 1);
