// A list that keeps itself current, and turns its pages by the API's cursor.

import { call, path, poll } from "./api.js";
import { h, render } from "./dom.js";
import { button, card, loading } from "./ui.js";

/**
 * @param {HTMLElement} root @param {AbortSignal} signal @param {string} title
 * @param {string} name The route under v1, which is also the reply's field. @param {(entries: any[], refresh: () => Promise<void>) => import("./dom.js").Child} draw
 */
export function pagedList(root, signal, title, name, draw) {
  const [list, turns] = [h("div", "", loading()), h("div", "actions")];
  root.append(card(title, list, turns));
  const cursors = [""];
  async function refresh() {
    const cursor = cursors.at(-1) ?? "";
    const page = await call(path`v1/${name}?limit=25` + (cursor && path`&cursor=${cursor}`), { signal });
    if (cursor !== cursors.at(-1)) return;
    render(list, draw(page[name], refresh));
    render(turns,
      cursors.length > 1 && button("Newer", () => (cursors.pop(), refresh()), "small"),
      page.cursor && button("Older", () => (cursors.push(page.cursor), refresh()), "small"));
  }
  return poll(signal, 3000, refresh);
}
