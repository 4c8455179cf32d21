// It is small and called from one place, so both the minifier and V8 may inline it.
export function mix(hash, value) { // fault inlined: mix
  return Math.imul(hash ^ Math.floor(Math.abs(Math.sin(value) * Math.cos(hash)) * 1e6), 16777619) % 1000003;
}
