// Lists what the document's origin stores, as far as the limits allow.
(/** @param {{maxItems: number, maxValue: number, query: string}} limits */
async ({ maxItems, maxValue, query }) => {
  /** @type {{area: string, scope: string, name: string, value: string}[]} */
  const items = [];
  let omitted = 0;
  /** @type {(area: string, name: string, value: string) => void} */
  const add = (area, name, value) => {
    if (query && !`${area} ${origin} ${name}=${value}`.toLowerCase().includes(query)) return;
    if (items.length < maxItems) items.push({ area, scope: origin, name: name.slice(0, 300), value: value.slice(0, maxValue + 1) });
    else omitted++;
  };
  /** @type {<T>(request: IDBRequest<T>) => Promise<T>} */
  const outcome = (request) => new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

  if (origin === "null") return { items, omitted };
  for (const [area, storage] of Object.entries({ local: localStorage, session: sessionStorage })) {
    const names = Array.from({ length: storage.length }, (_, i) => storage.key(i) ?? "");
    for (const name of names.sort()) add(area, name, storage.getItem(name) ?? "");
  }
  for (const { name = "" } of await indexedDB.databases()) {
    const db = await outcome(indexedDB.open(name));
    try {
      for (const store of db.objectStoreNames) {
        add("indexeddb", `${name}/${store}`, `${await outcome(db.transaction(store).objectStore(store).count())} records`);
      }
    } finally {
      db.close();
    }
  }
  return { items, omitted };
})
