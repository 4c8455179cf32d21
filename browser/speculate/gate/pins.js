/**
 * Makes a document or worker see the same random numbers and time wherever it runs.
 * @param {{seed: number[] | null, now: number | null, cryptoOrigins: string[]}} options seed is four 32-bit words.
 */
({ seed, now, cryptoOrigins }) => {
  const done = Symbol.for("slowlane.pins");
  if (done in globalThis) return;
  Object.defineProperty(globalThis, done, { value: true });

  /**
   * A stream of 32-bit numbers, by Chris Doty-Humphrey's small fast counting generator.
   * @param {number[]} words
   * @param {number} stream
   */
  const generator = (words, stream) => {
    const s = Uint32Array.from(words);
    s[3] ^= stream;
    const next = () => {
      const out = (s[0] + s[1] + s[3]++) >>> 0;
      s[0] = s[1] ^ (s[1] >>> 9);
      s[1] = s[2] + (s[2] << 3);
      s[2] = ((s[2] << 21) | (s[2] >>> 11)) + out;
      return out;
    };
    for (let i = 0; i < 16; i++) next();
    return next;
  };

  if (seed) {
    const next = generator(seed, 0);
    Math.random = function random() {
      return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
    };
  }

  if (seed && cryptoOrigins.includes(globalThis.origin)) {
    const next = generator(seed, 1);
    /** @type {(bytes: Uint8Array) => Uint8Array} */
    const fill = (bytes) => {
      for (let i = 0; i < bytes.length; i++) bytes[i] = next() >>> 24;
      return bytes;
    };
    Crypto.prototype.getRandomValues = new Proxy(Crypto.prototype.getRandomValues, {
      apply(real, self, args) {
        const view = Reflect.apply(real, self, args); // which checks the argument
        fill(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
        return view;
      },
    });
    if ("randomUUID" in Crypto.prototype) {
      Crypto.prototype.randomUUID = function randomUUID() {
        const bytes = fill(new Uint8Array(16));
        bytes[6] = (bytes[6] & 0x0f) | 0x40;
        bytes[8] = (bytes[8] & 0x3f) | 0x80;
        const hex = Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");
        return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
      };
    }
  }

  if (now !== null) {
    const RealDate = Date;
    RealDate.now = () => now;
    globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
      construct: (real, args, type) => Reflect.construct(real, args.length > 0 ? args : [now], type),
      apply: () => new RealDate(now).toString(),
    });
    const formats = Intl.DateTimeFormat.prototype;
    const bind = Object.getOwnPropertyDescriptor(formats, "format")?.get;
    Object.defineProperty(formats, "format", {
      get() {
        const format = bind?.call(this);
        return (date = now) => format(date);
      },
    });
    const toParts = formats.formatToParts;
    formats.formatToParts = function formatToParts(date = now) {
      return toParts.call(this, date);
    };
    const temporal = /** @type {any} */ (globalThis).Temporal;
    if (temporal) {
      const instant = () => temporal.Instant.fromEpochMilliseconds(now);
      const zoned = (zone = temporal.Now.timeZoneId()) => instant().toZonedDateTimeISO(zone);
      Object.assign(temporal.Now, { instant, zonedDateTimeISO: zoned });
      for (const kind of ["PlainDateTime", "PlainDate", "PlainTime"]) {
        temporal.Now[`p${kind.slice(1)}ISO`] = (/** @type {unknown} */ zone) => zoned(zone)[`to${kind}`]();
      }
    }
  }
};
