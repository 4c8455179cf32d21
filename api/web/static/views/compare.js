// Compares two sites in pairs of runs, and lists the comparisons there are.

import { path } from "../api.js";
import { shortURL } from "../format.js";
import { folded, given, linesOf, textArea } from "../forms.js";
import { pagedList } from "../paged.js";
import { pageForm } from "../pageform.js";
import { empty, field, heading } from "../ui.js";
import { sweepTable } from "./sweeps.js";

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function compare(root, context) {
  const start = pageForm(context, {
    name: "compare", action: "Compare", route: "v1/sweeps", engine: "link", site: { replays: false }, own, started: (id) => (location.hash = path`#/sweeps/${id}`),
    addresses: [["base", "Base, as it is today", "https://shop.example/"], ["head", "Head, with the change", "https://preview.shop.example/"]],
    body: ({ base, head, ...plan }) => ({
      ...plan, name: `${hostOf(head)} against ${hostOf(base)}`, variants: [{ name: "base", base_url: base }, { name: "head", base_url: head }],
    }),
  });
  root.append(heading("Compare", "Is the head slower than the base? Both are loaded in turns until that is known."), start.element);
  await Promise.all([start.ready, pagedList(root, context.signal, "Recent comparisons", "sweeps", (/** @type {import("../types.js").Sweep[]} */ all) => {
    const paired = all.filter((s) => s.variants);
    return paired.length ? sweepTable(paired) : empty("fork", "No comparisons among these sweeps", "A comparison is a sweep with two sides, and is listed under Sweeps too.");
  })]);
}

/** An address without what may be secret. @param {string} url */
const hostOf = (url) => shortURL(url).replace(/^[^/]*@|[?#].*/g, "").slice(0, 90);

function own() {
  const pages = textArea("urls", "/\n/cart");
  return {
    below: folded("Several pages", field("Paths under both addresses, one a line", pages)),
    read: () => given({ urls: linesOf(pages) }),
    write: (/** @type {import("../forms.js").Request} */ request) => void (pages.value = request.urls?.join("\n") ?? ""),
  };
}
