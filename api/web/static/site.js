// The fields for reaching a site, for its rules and for a journey's steps, which every form that measures shares.

import { call } from "./api.js";
import { h } from "./dom.js";
import { ago, shortURL } from "./format.js";
import { checkbox, choose, folded, given, linesOf, rowList, select, textArea, textInput } from "./forms.js";
import { field, toast } from "./ui.js";

/** @typedef {import("./forms.js").Request} Request */

/** Reads lines of a name and a value. @param {HTMLTextAreaElement} area @param {string} label @param {RegExp} between @param {string} example */
function pairsOf(area, label, between, example) {
  const pairs = linesOf(area).map((line, i) => {
    const gap = between.exec(line);
    if (!gap?.index) throw new Error(`line ${i + 1} of ${label} is not like “${example}”`);
    return [line.slice(0, gap.index), line.slice(gap.index + gap[0].length)];
  });
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}

/** A select of what the farm has stored, which is asked for when its part of the form is opened. @param {string} name @param {string} none @param {string} list @param {(entry: any) => string} label */
function stored(name, none, list, label) {
  const control = select(name, [["", none]]);
  async function load() {
    const [entries, chosen] = [(await call(`v1/${list}?limit=100`))[list] ?? [], control.value];
    control.replaceChildren(h("option", { value: "" }, none), ...entries.map((/** @type {any} */ entry) => h("option", { value: entry.id }, label(entry))));
    choose(control, chosen);
  }
  return { control, load };
}

/** @param {{replays: boolean, judges: boolean}} may `judges` is for what tells a right page from a wrong one. */
function access({ replays, judges }) {
  const [username, password] = [textInput("username"), textInput("password", undefined, { type: "password", autocomplete: "new-password" })];
  const [headers, hosts] = [textArea("headers", "X-Preview-Token: …"), textArea("hosts", "shop.example=10.0.0.7:8443")];
  const [headerHosts, authority] = [textInput("header_hosts", "api.shop.example, *.shop.example"), textArea("ca_cert", "-----BEGIN CERTIFICATE-----")];
  const expected = [["url", "path", "/orders/*"], ["selector", "element", "input[type=password]"], ["text", "text", "Your orders"]]
    .map(([key, noun, example]) => ({ key, noun, input: textInput(`expect_${key}`, example) }));
  const trusting = checkbox("ignore_cert_errors", "Accept any certificate of these hosts");
  const login = stored("state_id", "None", "states", (s) => `${s.name || s.id}, ${ago(s.created_at)}`);
  const recording = stored("recording_id", "The site itself", "recordings", (r) => `${shortURL(r.url)}, ${ago(r.recorded_at)}`);
  const element = folded("Staging and sign-in",
    h("div", "fields", field("User", username), field("Password", password), field("Saved login", login.control), replays && field("Answer from", recording.control)),
    h("div", "fields broad", field("Headers, one a line", headers), field("Connect elsewhere, one a line", hosts)),
    h("div", "fields broad", field("Certificate authority, as PEM", authority), h("div", "form", field("More hosts that get the password and the headers", headerHosts), trusting.element)),
    judges && h("div", "fields", expected.map(({ noun, input }) => field(`The right page's ${noun}`, input))));
  element.ontoggle = () => element.open && Promise.all([login.load(), replays && recording.load()]).catch(toast);
  return {
    element,
    read: () => given({
      auth: username.value || password.value ? { username: username.value, password: password.value } : undefined,
      headers: pairsOf(headers, "Headers", /\s*:\s*/, "Name: value"), hosts: pairsOf(hosts, "Connect elsewhere", /\s*=\s*|\s+/, "shop.example=10.0.0.7"),
      header_hosts: headerHosts.value.split(/[\s,]+/).filter(Boolean), ca_cert: authority.value.trim(), ignore_cert_errors: trusting.box.checked,
      state_id: login.control.value, recording_id: recording.control.value,
      expect: expected.some(({ input }) => input.value.trim()) && given(Object.fromEntries(expected.map(({ key, input }) => [key, input.value.trim()]))),
    }),
    /** @param {Request} r */
    write(r) {
      /** @param {Record<string, string> | undefined} pairs @param {string} between */
      const lines = (pairs, between) => Object.entries(pairs ?? {}).map((pair) => pair.join(between)).join("\n");
      [username.value, password.value, headers.value, hosts.value] = [r.auth?.username ?? "", r.auth?.password ?? "", lines(r.headers, ": "), lines(r.hosts, "=")];
      [headerHosts.value, authority.value, trusting.box.checked] = [r.header_hosts?.join(", ") ?? "", r.ca_cert ?? "", Boolean(r.ignore_cert_errors)];
      for (const { key, input } of expected) input.value = r.expect?.[key] ?? "";
      choose(login.control, r.state_id ?? "");
      choose(recording.control, r.recording_id ?? "");
      element.open = Object.keys(this.read()).length > 0;
    },
  };
}

/** What each action of a rule is called, and the fields that it takes. @type {Record<string, string[]>} */
const ruleActions = {
  block: ["Block"], hang: ["Never answer"], delay_ms: ["Delay", "Milliseconds"], fail_percent: ["Fail at times", "Percent"],
  respond: ["Answer with", "Status", "Body"], replace: ["Replace text", "Find", "With"], set_headers: ["Set a header", "Header", "Header's value"],
};

/** @param {Request} [rule] */
function ruleRow(rule = { block: true }) {
  const match = textInput("match", "third-party, or */api/*", { required: true, value: rule.match });
  const action = select("rule", Object.entries(ruleActions).map(([name, [label]]) => [name, label]), Object.keys(ruleActions).find((name) => name in rule));
  const values = [rule.delay_ms ?? rule.fail_percent ?? rule.respond?.status ?? rule.replace?.[0].find, rule.respond?.body ?? rule.replace?.[0].with];
  const inputs = (Object.entries(rule.set_headers ?? {})[0] ?? values).map((value, i) => textInput(`rule_value_${i}`, undefined, { value }));
  const labels = inputs.map((input) => field("", input));
  const draw = () => labels.forEach((label, i) => {
    const name = ruleActions[action.value][i + 1];
    label.hidden = inputs[i].disabled = !name;
    label.children[0].textContent = name ?? "";
    Object.assign(inputs[i], { required: i === 0, type: ["Milliseconds", "Percent", "Status"].includes(name) ? "number" : "text" });
  });
  action.onchange = draw;
  draw();
  return {
    fields: [field("Requests", match), field("Do", action), labels],
    read() {
      const [a, b] = inputs.map((input) => input.value);
      const does = { block: true, hang: true, delay_ms: Number(a), fail_percent: Number(a), respond: { status: Number(a), body: b }, replace: [{ find: a, with: b }], set_headers: { [a]: b } };
      return { match: match.value.trim(), [action.value]: Reflect.get(does, action.value) };
    },
  };
}

const stepActions = ["click", "fill", "press", "select", "check", "scroll", "hover", "wait", "navigate", "back", "type", "eval"];

/** A step's positions have no fields, and stay as they are. @param {Request} [step] */
function stepRow(step = { action: "click" }) {
  const action = select("action", stepActions.map((name) => [name, name]));
  choose(action, step.action);
  const [target, value, name] = [["target", 'button "Buy", or CSS'], ["value"], ["name"]].map(([key, placeholder]) => textInput(`step_${key}`, placeholder, { value: step[key] }));
  return {
    fields: [field("Action", action), field("Target", target, "double"), field("Value", value), field("Called", name)],
    read: () => given({ ...(action.value === step.action && step), action: action.value, target: target.value.trim(), value: value.value, name: name.value.trim() }),
  };
}

/** @param {{steps?: boolean, replays?: boolean, judges?: boolean, rules?: string}} [has] rules is the title of that part. */
export function siteFields({ steps: hasSteps = true, replays = true, judges = true, rules: title = "Rules: block, delay or change requests" } = {}) {
  const [reach, rules, steps] = [access({ replays, judges }), rowList("Rule", ruleRow), rowList("Step", stepRow)];
  return {
    elements: [reach.element, folded(title, rules.element), hasSteps && folded("Journey: steps after the load", steps.element)],
    read: () => given({ ...reach.read(), rules: rules.read(), steps: steps.read() }),
    /** @param {Request} request */
    write(request) {
      reach.write(request);
      rules.write(request.rules);
      steps.write(request.steps);
    },
  };
}
