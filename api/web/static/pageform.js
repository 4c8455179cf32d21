// The form of whatever measures one page: an audit, a recording, an experiment, a comparison.

import { call, presets } from "./api.js";
import { conditionFields, grantNote, slowPhone } from "./conditions.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { kept, sent, urlInput } from "./forms.js";
import { siteFields } from "./site.js";
import { field, form, loading } from "./ui.js";

/** @typedef {import("./forms.js").Request} Request */

/**
 * @typedef {object} Options
 * @property {string} name The section that it is in.
 * @property {string} action What its button says.
 * @property {[name: string, label: string, placeholder?: string][]} [addresses]
 * @property {string} [engine] The network engine that it starts with.
 * @property {Parameters<typeof siteFields>[0]} [site]
 * @property {() => {fields?: import("./dom.js").Child, below?: import("./dom.js").Child, read: () => Request, write: (request: Request) => void}} [own] Its own fields.
 * @property {string} route Where its request is posted.
 * @property {(request: Request) => Request} [body] What is posted, if not the request itself.
 * @property {(id: string) => void} started
 */

/** Puts the form into a card, which it returns at once. @param {import("./types.js").Context} context @param {Options} options */
export function pageForm({ signal, me }, options) {
  const element = h("div", "card card-body starter", loading());
  const ready = Promise.all([presets(signal), me]).then(([offered, caller]) => element.replaceChildren(kept(options.name, () => build(offered, caller, options))));
  return { element, ready };
}

/** @param {import("./types.js").Presets} offered @param {import("./types.js").Caller} caller @param {Options} o */
function build(offered, caller, o) {
  const addresses = (o.addresses ?? [["url", "Address"]]).map(([name, label, placeholder]) => ({ name, label, input: urlInput(name, true, placeholder) }));
  const conditions = conditionFields(offered, { ...slowPhone, engine: o.engine }, caller.grants.emulation);
  const [site, own] = [siteFields(o.site), o.own?.()];
  const element = form([
    h("div", "fields broad", addresses.map(({ label, input }) => field(label, input))),
    h("div", "fields", conditions.basic, own?.fields), grantNote(caller), h("div", "folds", conditions.more, site.elements, own?.below),
  ], o.action, async () => {
    const request = { ...Object.fromEntries(addresses.map(({ name, input }) => [name, address(input.value)])), ...conditions.read(), ...site.read(), ...own?.read() };
    const { id } = await call(o.route, { method: "POST", body: o.body?.(request) ?? { ...request, wait_s: 0 } });
    sent.set(id, request);
    o.started(id);
  });
  return {
    element,
    /** @param {Request} request */
    fill(request) {
      for (const { name, input } of addresses) input.value = request[name] ?? "";
      for (const part of [conditions, site, own]) part?.write(request);
    },
  };
}
