// The fields of a sweep's plan, which a monitor has too.

import { grantNote, rates } from "./conditions.js";
import { h } from "./dom.js";
import { addressesOf, given, select, textArea } from "./forms.js";
import { siteFields } from "./site.js";
import { field } from "./ui.js";

/** @typedef {import("./forms.js").Request} Request */

/** @param {string} legend @param {string} name @param {import("./forms.js").Choice[]} choices @param {string[]} chosen @param {boolean} [disabled] */
function several(legend, name, choices, chosen, disabled) {
  const list = h("div", "choices");
  /** Those that it does not offer are added. @param {string[]} values */
  const write = (values) => list.replaceChildren(...[...choices, ...values.filter((v) => !choices.some(([value]) => value === v)).map((v) => [v, v])]
    .map(([value, label]) => h("label", "", h("input", { type: "checkbox", name, value, checked: values.includes(value) }), label)));
  write(chosen);
  return {
    element: h("fieldset", { class: "field", disabled }, h("legend", "", legend), list),
    write: (/** @type {unknown[]} */ values) => write(values.length && !disabled ? values.map(String) : chosen),
    values() {
      const values = [...list.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
      if (!values.length) throw new Error(`choose at least one under ${legend}`);
      return values;
    },
  };
}

/** What a plan that is run again may have, and the form has no field for. */
const carried = ["users", "cache", "cpu_engine", "network_engine"];

/** @param {import("./types.js").Presets} offered @param {import("./types.js").Caller} caller @param {string[]} usualNetworks @param {string} example A name. */
export function planFields(offered, caller, usualNetworks, example) {
  const may = caller.grants.emulation;
  const urls = textArea("urls", "https://shop.example/\nhttps://shop.example/cart", { rows: 3, required: true });
  const source = select("source", [["urls", "Addresses, one a line"], ["sitemap", "A sitemap's address"]]);
  const name = h("input", { name: "name", maxlength: 100, autocomplete: "off", placeholder: example });
  const devices = several("Devices", "devices", offered.devices.map((d) => [d.name, d.name]), ["mobile"]);
  const networks = several("Networks", "networks", offered.networks.filter((n) => n.name !== "Offline").map((n) => [n.name, n.name]), may ? usualNetworks : ["No Throttle"], !may);
  const cpus = several("CPU", "cpu_rates", rates(offered).map((rate) => [String(rate), `${rate}×`]), [may && offered.max_cpu_rate >= 4 ? "4" : "1"], !may);
  const runs = h("input", { name: "runs", type: "number", min: 1, value: 5, required: true });
  const budgets = [["lcp", "LCP budget, ms", "2500"], ["tbt", "TBT budget, ms", "200"], ["cls", "CLS budget", "0.1"]].map(([id, label, placeholder]) =>
    ({ id, label, input: h("input", { name: id, type: "number", min: 0, step: "any", placeholder }) }));
  const [site, also] = [siteFields(), h("p", { class: "note", hidden: true })];
  /** @type {Request} */
  let rest = {};

  return {
    elements: [
      h("div", "fields", field("Name", name), field("Pages come from", source)), field("Pages", urls), devices.element, networks.element, cpus.element, grantNote(caller),
      h("div", "fields", field("Runs of each cell", runs), budgets.map(({ label, input }) => field(label, input))), also, h("div", "folds", site.elements),
    ],
    read() {
      const pages = addressesOf(urls);
      if (source.value === "sitemap" && pages.length > 1) throw new Error("give one sitemap, which may be an index of others");
      const limits = budgets.filter(({ input }) => input.value !== "").map(({ id, input }) => [id, input.valueAsNumber]);
      const onlyLink = offered.networks.some((n) => !n.cdp && networks.values().includes(n.name));
      return given({
        ...rest, ...site.read(), name: name.value.trim(), [source.value]: source.value === "sitemap" ? pages[0] : pages, devices: devices.values(), networks: networks.values(),
        cpu_rates: cpus.values().filter(Number).map(Number), cpu_tiers: cpus.values().filter((v) => !Number(v)), runs: runs.valueAsNumber,
        network_engine: onlyLink ? "link" : rest.network_engine, budgets: [...(limits.length ? [{ limits: Object.fromEntries(limits) }] : []), ...(rest.budgets ?? [])],
      });
    },
    /** @param {Request} plan */
    write(plan) {
      [name.value, source.value, urls.value, runs.value] = [plan.name ?? "", plan.sitemap ? "sitemap" : "urls", plan.sitemap ?? plan.urls?.join("\n") ?? "", String(plan.runs ?? 5)];
      devices.write(plan.devices ?? []);
      networks.write(plan.networks ?? []);
      cpus.write([...(plan.cpu_rates ?? []), ...(plan.cpu_tiers ?? [])]);
      /** @type {Request[]} */
      const [first, ...others] = plan.budgets ?? [];
      const fits = first && Object.keys(first).length === 1 && Object.keys(first.limits).every((id) => budgets.some((budget) => budget.id === id));
      for (const { id, input } of budgets) input.value = String((fits ? first.limits[id] : undefined) ?? "");
      rest = given({ ...Object.fromEntries(carried.map((key) => [key, plan[key]])), budgets: fits ? others : plan.budgets });
      also.hidden = Object.keys(rest).length === 0;
      also.textContent = `As before: ${Object.entries(rest).map(([key, value]) => `${key.replace("_", " ")} ${typeof value === "string" ? value : ""}`.trim()).join(", ")}.`;
      site.write(plan);
    },
  };
}
