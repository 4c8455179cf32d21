self.sight = {
  Random: Math.random(),
  Now: Date.now(),
  Made: new Date().getTime(),
  Text: Date(),
  Year: new Intl.DateTimeFormat("en", { year: "numeric" }).format(),
  UUID: crypto.randomUUID() + crypto.getRandomValues(new Uint32Array(2)),
  Zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  Locale: Intl.NumberFormat().resolvedOptions().locale,
  Rest: [new Date() instanceof Date, new (class extends Date {})() instanceof Date, +new Date(5)].join(" "),
};
if (!self.document) postMessage(self.sight);
else if (parent !== self) parent.postMessage(self.sight, "*");
