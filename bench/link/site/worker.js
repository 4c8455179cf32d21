// The benchmark evaluates its probe here; the worker only has to exist.
Object.assign(globalThis, { bench: {} });
