// The API's reference, from its own OpenAPI description.

import { call, download, persist } from "../api.js";
import { h, icon } from "../dom.js";
import { sentence } from "../format.js";
import { button, card, empty, heading, loading } from "../ui.js";

/** @typedef {{$ref?: string, type?: string | string[], description?: string, enum?: string[], items?: Schema, required?: string[],
 *   properties?: Record<string, Schema>, additionalProperties?: Schema | boolean}} Schema */
/** @typedef {Record<string, {schema?: Schema}>} Content */
/** @typedef {{summary: string, parameters?: {name: string, in: string, required?: boolean, description?: string, schema: Schema}[],
 *   requestBody?: {content: Content}, "x-websocket-input"?: Schema, responses: Record<string, {content?: Content}>}} Operation */

const methods = ["get", "post", "put", "patch", "delete"];
/** @type {[RegExp, string][]} */
const groups = [
  [/\/forks/, "Forks"], [/\/emulation/, "Conditions"], [/\/(steps|observe|live)/, "Acting and observing"], [/\/states?\b/, "Saved states"],
  [/^\/v1\/sessions/, "Sessions"], [/^\/v1\/audits/, "Audits"], [/^\/v1\/sweeps/, "Sweeps"], [/^\/v1\/artifacts/, "Artifacts"],
  [/^\/v1\/(recordings|experiments)/, "Recordings and experiments"], [/^\/v1\/monitors/, "Monitors"],
  [/^\/v1\/(tokens|whoami|activity)/, "Access"], [/./, "The farm"],
];
const order = ["Sessions", "Conditions", "Acting and observing", "Forks", "Audits", "Sweeps", "Recordings and experiments", "Monitors", "Artifacts", "Saved states", "Access", "The farm"];

/** @param {HTMLElement} root @param {import("../types.js").Context} context */
export default async function reference(root, { signal }) {
  const filter = h("input", { type: "search", "aria-label": "Filter the routes", placeholder: "Filter" });
  const body = h("div", "stack", h("div", "card", loading()));
  root.append(heading("API", ["All that this page does goes through these routes. Send a token as ", h("code", "", "Authorization: Bearer"), "."],
    filter, button([icon("download"), "OpenAPI"], () => download("openapi.json", "openapi.json"))), body);
  const spec = await persist(signal, () => call("openapi.json", { signal }));
  const routes = Object.entries(spec.paths).flatMap(([path, item]) => methods.filter((method) => item[method]).map((method) => ({
    group: groups.find(([pattern]) => pattern.test(path))?.[1],
    words: `${method} ${path} ${item[method].summary}`.toLowerCase(),
    element: lazily("route", [h("b", `method ${method}`, method.toUpperCase()), h("code", "", path), h("span", "note", item[method].summary)],
      () => operation(item[method], spec.components.schemas)),
  })));
  filter.oninput = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const cards = order.flatMap((group) => {
      const found = routes.filter((route) => route.group === group && words.every((word) => route.words.includes(word)));
      return found.length ? [card(group, found.map((route) => route.element))] : [];
    });
    body.replaceChildren(...(cards.length ? cards : [h("div", "card", empty("grid", "No route matches", "Try fewer words."))]));
  };
  filter.dispatchEvent(new Event("input"));
}

/** Schemas may refer to themselves, so each is drawn when it is opened. @param {string} kind @param {import("../dom.js").Child} summary @param {() => HTMLElement} content */
function lazily(kind, summary, content) {
  const details = h("details", kind, h("summary", "", summary));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

/** @param {Operation} op @param {Record<string, Schema>} schemas */
function operation(op, schemas) {
  /** @param {Schema} schema */
  const resolve = (schema) => (schema.$ref ? schemas[schema.$ref.split("/").at(-1) ?? ""] : schema);
  /** @param {Schema} schema @returns {string} */
  const typeOf = (schema) => {
    if (schema.items) return `list of ${typeOf(schema.items)}`;
    return schema.$ref?.split("/").at(-1) ?? [schema.type ?? "any"].flat().join(" or ");
  };
  /** @param {string} name @param {Schema} schema @param {string} [mark] @returns {HTMLElement} */
  const row = (name, schema, mark) => {
    const inner = resolve(schema.items ?? schema);
    return h("li", "",
      h("div", "", h("code", "", name), " ", h("span", "note", [typeOf(schema), mark].filter(Boolean).join(", "))),
      h("div", "", schema.description && h("p", "", sentence(schema.description)), schema.enum && h("p", "note", `One of ${schema.enum.join(", ")}`),
        inner.properties && lazily("more", `Fields of ${name}`, () => fields(inner))));
  };
  /** @param {Schema} schema */
  const fields = (schema) => h("ul", "schema", Object.entries(schema.properties ?? {}).map(([name, field]) => row(name, field, schema.required?.includes(name) ? "required" : "")));
  /** @param {string} title @param {Content} [content] */
  const message = (title, content) => {
    const schema = content?.["application/json"]?.schema;
    return content && [h("h3", "", title), schema && resolve(schema).properties ? fields(resolve(schema)) : h("p", "note", Object.keys(content).join(", "))];
  };
  const statuses = Object.keys(op.responses).filter((status) => status !== "default");
  return h("div", "card-body form",
    op.parameters?.length && [h("h3", "", "Parameters"), h("ul", "schema", op.parameters.map((p) => row(p.name, { ...p.schema, description: p.description }, `in the ${p.in}`)))],
    message("Body", op.requestBody?.content),
    message(`Reply, ${statuses.join(" or ")}`, op.responses[statuses[0]]?.content),
    op["x-websocket-input"] && [h("h3", "", "Messages to send"), fields(resolve(op["x-websocket-input"]))],
    h("p", "note", "A failure has the fields error, message and hint."));
}
