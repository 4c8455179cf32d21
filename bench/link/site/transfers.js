// The transfers of one page, frame or worker. The benchmark evaluates this in each.
(() => {
  /** @typedef {{ms: number, bytes: number}} Mark */

  /** What has arrived of each download, by time. @type {Mark[][]} */
  const downloads = [];

  const transfers = {
    /**
     * Starts a download that never ends and an upload that outlasts the run.
     * @param {string} origin
     * @param {number} uploadBytes
     */
    async load(origin, uploadBytes) {
      void fetch(`${origin}/up`, { method: "POST", body: new Blob([new Uint8Array(uploadBytes)]) });
      /** @type {Mark[]} */
      const marks = [];
      downloads.push(marks);
      const reader = /** @type {ReadableStream<Uint8Array>} */ ((await fetch(`${origin}/down`)).body).getReader();
      for (let bytes = 0, read; !(read = await reader.read()).done; ) {
        marks.push({ ms: performance.now(), bytes: (bytes += read.value.length) });
      }
    },

    /** Returns the marks since the last call. */
    marks: () => downloads.map((marks) => marks.splice(0)),
  };
  Object.assign(globalThis, { transfers });
})();
