// Reads and writes one origin's storage. The value of this script is its API.
//
// What JSON cannot hold is written in the notation of Playwright's storageState
// files: a container is ["a" | "o" | "m" | "s", ...members], a repeated one is
// {ref: n} for the nth container met, and other types are one-key objects.
// The keys blob, view and key are ours.
(() => {
  /** @type {Record<string, any>} */
  const arrayTypes = {
    i8: Int8Array, ui8: Uint8Array, ui8c: Uint8ClampedArray, i16: Int16Array, ui16: Uint16Array,
    i32: Int32Array, ui32: Uint32Array, f32: Float32Array, f64: Float64Array, bi64: BigInt64Array, bui64: BigUint64Array,
  };
  /** @type {[string, unknown][]} */
  const constants = [["undefined", undefined], ["null", null], ["NaN", NaN], ["Infinity", Infinity], ["-Infinity", -Infinity], ["-0", -0]];

  /** @param {ArrayBufferLike | ArrayBufferView} data */
  function toBase64(data) {
    const bytes = ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
    let text = "";
    for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
    return btoa(text);
  }

  /** @param {string} text */
  const fromBase64 = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;

  /** @param {any} value */
  const isObject = (value) => Object.getPrototypeOf(value) === Object.prototype;

  /**
   * Whether a trip through JSON leaves the value as it is.
   * @param {any} value
   * @returns {boolean}
   */
  function fitsJSON(value, seen = new Set()) {
    if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
    if (value === null || typeof value !== "object") return value === null || ["string", "boolean"].includes(typeof value);
    if (seen.has(value)) return false;
    seen.add(value);
    if (Array.isArray(value)) return [...value].every((member) => fitsJSON(member, seen));
    return isObject(value) && Object.values(value).every((member) => fitsJSON(member, seen));
  }

  /** @param {any} value */
  function containerOf(value) {
    if (Array.isArray(value)) return ["a", ...value];
    if (value instanceof Set) return ["s", ...value];
    if (value instanceof Map) return ["m", ...[...value].flat()];
    return isObject(value) ? ["o", ...Object.entries(value).flat()] : undefined;
  }

  /** @param {any} value */
  async function encodeLeaf(value) {
    if (value instanceof Date) return { d: value.toJSON() };
    if (value instanceof RegExp) return { r: { p: value.source, f: value.flags } };
    if (value instanceof Error) return { e: { n: value.name, m: value.message, s: value.stack ?? "" } };
    if (value instanceof ArrayBuffer) return { ab: { b: toBase64(value) } };
    if (value instanceof DataView) return { view: toBase64(value) };
    if (value instanceof Blob) {
      const file = value instanceof File && { name: value.name, lastModified: value.lastModified };
      return { blob: { b: toBase64(await value.arrayBuffer()), type: value.type, ...file } };
    }
    if (value[Symbol.toStringTag] === "CryptoKey" && value.extractable) {
      const jwk = await crypto.subtle.exportKey("jwk", value);
      const { name, hash, namedCurve } = value.algorithm;
      return { key: { jwk, algorithm: { name, hash, namedCurve }, usages: value.usages } };
    }
    const kind = Object.keys(arrayTypes).find((k) => value instanceof arrayTypes[k]);
    if (kind) return { ta: { b: toBase64(value), k: kind } };
    throw new TypeError(`a ${value.constructor.name} that cannot be copied`);
  }

  /**
   * @param {any} value
   * @param {Map<object, number>} containers
   * @returns {Promise<unknown>}
   */
  async function encode(value, containers = new Map()) {
    const constant = constants.find(([, v]) => Object.is(v, value));
    if (constant) return { v: constant[0] };
    if (typeof value === "bigint") return { bi: String(value) };
    if (typeof value !== "object") return value;
    if (containers.has(value)) return { ref: containers.get(value) };
    const list = containerOf(value);
    if (!list) return encodeLeaf(value);
    containers.set(value, containers.size + 1);
    for (let i = 1; i < list.length; i++) list[i] = await encode(list[i], containers);
    return list;
  }

  /** @type {Record<string, (x: any) => unknown>} */
  const leafDecoders = {
    v: (name) => new Map(constants).get(name),
    bi: BigInt,
    d: (time) => new Date(time ?? NaN),
    r: ({ p, f }) => new RegExp(p, f),
    e: ({ n, m, s }) => Object.assign(new Error(m), { name: n, stack: s }),
    ab: ({ b }) => fromBase64(b),
    ta: ({ b, k }) => new arrayTypes[k](fromBase64(b)),
    view: (b) => new DataView(fromBase64(b)),
    blob: ({ b, name, ...options }) => (name === undefined ? new Blob([fromBase64(b)], options) : new File([fromBase64(b)], name, options)),
    key: ({ jwk, algorithm, usages }) => crypto.subtle.importKey("jwk", jwk, algorithm, true, usages),
  };

  /**
   * Older Playwright versions write containers as {a: [...]} and {o: [{k, v}]}.
   * @param {any} data
   */
  function asList(data) {
    if (Array.isArray(data)) return data;
    if (data.a) return ["a", ...data.a];
    return data.o && ["o", ...data.o.flatMap((/** @type {any} */ { k, v }) => [k, v])];
  }

  /**
   * @param {any} data
   * @param {object[]} containers
   * @returns {Promise<any>}
   */
  async function decode(data, containers = []) {
    if (data === null || typeof data !== "object") return data;
    if (data.ref) return containers[data.ref - 1];
    const list = asList(data);
    if (!list) {
      const tag = Object.keys(leafDecoders).find((key) => key in data);
      if (!tag) throw new TypeError(`a value is encoded as "${Object.keys(data)[0]}", which is unknown`);
      return leafDecoders[tag](data[tag]);
    }
    const [tag, ...rest] = list;
    /** @type {any} */
    const container = { a: [], o: Object.create(null), m: new Map(), s: new Set() }[/** @type {"a"} */ (tag)];
    containers.push(container);
    for (let i = 0; i < rest.length; i++) {
      const member = await decode(rest[i], containers);
      if (tag === "a") container.push(member);
      else if (tag === "s") container.add(member);
      else if (tag === "m") container.set(member, await decode(rest[++i], containers));
      else container[member] = await decode(rest[++i], containers);
    }
    return container;
  }

  /**
   * @template T
   * @param {IDBRequest<T>} request
   * @returns {Promise<T>}
   */
  const outcome = (request) => new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

  /** @param {IDBObjectStore | IDBIndex} source */
  const keyPathOf = ({ keyPath }) => (Array.isArray(keyPath) ? { keyPathArray: keyPath } : { keyPath: keyPath ?? undefined });

  /**
   * @param {string} field
   * @param {unknown} value
   */
  const recordField = async (field, value) => (fitsJSON(value) ? { [field]: value } : { [`${field}Encoded`]: await encode(value) });

  /**
   * @param {IDBObjectStore} store
   * @param {Set<string>} warnings
   */
  async function readStore(store, warnings) {
    const indexes = [...store.indexNames].map((name) => store.index(name))
      .map((index) => ({ name: index.name, ...keyPathOf(index), multiEntry: index.multiEntry, unique: index.unique }));
    const [keys, values] = await Promise.all([outcome(store.getAllKeys()), outcome(store.getAll())]);
    const records = [];
    for (const [i, value] of values.entries()) {
      try {
        records.push({ ...(store.keyPath === null && await recordField("key", keys[i])), ...await recordField("value", value) });
      } catch (error) {
        const where = `${store.transaction.db.name}/${store.name} of ${location.origin}`;
        warnings.add(`a record in IndexedDB ${where} was left out: it holds ${/** @type {Error} */ (error).message}`);
      }
    }
    return { name: store.name, ...keyPathOf(store), autoIncrement: store.autoIncrement, indexes, records };
  }

  /**
   * @param {string} name
   * @param {Set<string>} warnings
   */
  async function readDatabase(name, warnings) {
    const db = await outcome(indexedDB.open(name));
    try {
      const names = [...db.objectStoreNames];
      const transaction = names.length > 0 && db.transaction(names);
      const stores = transaction ? await Promise.all(names.map((n) => readStore(transaction.objectStore(n), warnings))) : [];
      return { name, version: db.version, stores };
    } finally {
      db.close();
    }
  }

  /** @param {any} r @returns {Promise<any[]>} its value and its key */
  const decodeRecord = async (r) => ["value" in r ? r.value : await decode(r.valueEncoded), "key" in r ? r.key : await decode(r.keyEncoded)];

  /**
   * Puts new records into a store, if it still has the old ones. Each is JSON.
   * @param {{database: string, store: string, old: string[], new: string[]}} change
   */
  async function replaceRecords({ database, store, old, new: records }) {
    if (!(await indexedDB.databases()).some(({ name }) => name === database)) return;
    const rows = await Promise.all(records.map((text) => decodeRecord(JSON.parse(text))));
    const db = await outcome(indexedDB.open(database));
    try {
      const now = await readStore(db.transaction(store).objectStore(store), new Set());
      const held = new Set(now.records.map((record) => JSON.stringify(record)));
      if (!old.every((text) => held.has(JSON.stringify(JSON.parse(text))))) return;
      const writing = db.transaction(store, "readwrite");
      for (const [value, key] of rows) writing.objectStore(store).put(value, key);
      await new Promise((resolve, reject) => {
        writing.oncomplete = resolve;
        writing.onabort = () => reject(writing.error);
      });
    } finally {
      db.close();
    }
  }

  /** @param {{name: string, version: number, stores: any[]}} saved */
  async function writeDatabase({ name, version, stores }) {
    // A transaction ends at the first await, so everything is decoded before it.
    const rows = await Promise.all(stores.map((store) => Promise.all(store.records.map(decodeRecord))));
    await outcome(indexedDB.deleteDatabase(name));
    const request = indexedDB.open(name, version);
    /** @type {unknown} */
    let failure;
    request.onupgradeneeded = () => {
      try {
        stores.forEach((saved, i) => {
          const store = request.result.createObjectStore(saved.name, { keyPath: saved.keyPathArray ?? saved.keyPath, autoIncrement: saved.autoIncrement });
          for (const index of saved.indexes) store.createIndex(index.name, index.keyPathArray ?? index.keyPath, index);
          for (const [value, key] of rows[i]) store.put(value, key);
        });
      } catch (error) {
        failure = error;
        request.transaction?.abort();
      }
    };
    const db = await outcome(request).catch((error) => {
      throw new Error(`IndexedDB ${name}: ${(failure ?? error).message}`);
    });
    db.close();
  }

  /** @param {Storage} area */
  function readArea(area) {
    const names = Array.from({ length: area.length }, (_, i) => area.key(i) ?? "");
    return names.sort().map((name) => ({ name, value: Storage.prototype.getItem.call(area, name) }));
  }

  // Results and arguments are JSON text, which alone carries lone surrogates unharmed.
  return {
    /** @param {number} maxLength */
    async read(maxLength) {
      const warnings = new Set();
      const databases = await Promise.all((await indexedDB.databases()).map(({ name }) => readDatabase(name ?? "", warnings)));
      const text = JSON.stringify({ origin: location.origin, localStorage: readArea(localStorage), indexedDB: databases, warnings: [...warnings] });
      return text.length > maxLength ? "" : text;
    },

    readSession: () => JSON.stringify({ origin: location.origin, sessionStorage: readArea(sessionStorage) }),

    /** @param {{origin: string, local: boolean, name: string, old: string, value: string}} change */
    replaceItem({ origin, local, name, old, value }) {
      const area = local ? localStorage : sessionStorage;
      if (origin === location.origin && area.getItem(name) === old) area.setItem(name, value);
      return "";
    },

    /** @param {{database: string, store: string, old: string[], new: string[]}[]} changes */
    async replaceRecords(changes) {
      for (const change of changes) await replaceRecords(change);
      return "";
    },

    /** @param {string} text */
    async write(text) {
      const saved = JSON.parse(text);
      if (saved.origin !== location.origin) throw new Error(`the browser turned it into ${location.origin}`);
      for (const { name, value } of saved.localStorage ?? []) localStorage.setItem(name, value);
      for (const database of saved.indexedDB ?? []) await writeDatabase(database);
      return "";
    },
  };
})();
