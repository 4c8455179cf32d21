// Signs in, and shows the view that the address names.

import { ApiError, base, call, events, hasToken, lazily, link, setToken, whoami } from "./api.js";
import { h, part } from "./dom.js";
import { sentence } from "./format.js";
import { button, empty, field, form, heading, loading, problem } from "./ui.js";

/** @typedef {{default: (root: HTMLElement, context: import("./types.js").Context) => unknown}} View */
/** @type {[pattern: RegExp, section: string, load: () => Promise<View>][]} */
const routes = [
  [/^\/?$/, "#/", () => import("./views/lab.js")],
  [/^\/sessions\/([\w-]+)$/, "#/", () => import("./views/session.js")],
  [/^\/audits$/, "#/audits", () => import("./views/audits.js")],
  [/^\/audits\/([\w-]+)$/, "#/audits", () => import("./views/audit.js")],
  [/^\/side-by-side$/, "#/side-by-side", () => import("./views/side-by-side.js")],
  [/^\/compare$/, "#/compare", () => import("./views/compare.js")],
  [/^\/experiments$/, "#/experiments", () => import("./views/experiments.js")],
  [/^\/experiments\/([\w-]+)$/, "#/experiments", () => import("./views/experiment.js")],
  [/^\/recordings$/, "#/recordings", () => import("./views/recordings.js")],
  [/^\/monitors$/, "#/monitors", () => import("./views/monitors.js")],
  [/^\/monitors\/([\w-]+)$/, "#/monitors", () => import("./views/monitor.js")],
  [/^\/sweeps$/, "#/sweeps", () => import("./views/sweeps.js")],
  [/^\/sweeps\/([\w-]+)$/, "#/sweeps", () => import("./views/sweep.js")],
  [/^\/connect$/, "#/connect", () => import("./views/connect.js")],
  [/^\/api$/, "#/api", () => import("./views/reference.js")],
];

const main = part("main");
let leaving = new AbortController();

/** Ends the view that is shown, and returns the root of the next. @param {import("./dom.js").Child[]} content */
function begin(...content) {
  leaving.abort();
  leaving = new AbortController();
  part("link").replaceChildren();
  const root = h("div", "view", content);
  main.replaceChildren(root);
  return root;
}

async function show() {
  if (link && !link.key) return signIn(); // A farm with no token would take its calls for the admin's.
  const root = begin(loading());
  const { signal } = leaving;
  const [, place = "", query = ""] = (link ? `#/sessions/${link.id}` : location.hash).match(/^#([^?]*)\??(.*)$/) ?? [];
  const route = routes.find(([pattern]) => pattern.test(place));
  for (const anchor of document.querySelectorAll("nav a")) anchor.ariaCurrent = anchor.getAttribute("href") === route?.[1] ? "page" : null;
  const me = whoami(signal);
  me.then(greet, () => {}); // The view meets the same error, and shows it.
  if (!route) return deadEnd("Not found", empty("alert", "There is no such page", "The address may be mistyped."));
  try {
    const view = await lazily(route[2](), signal);
    if (signal.aborted) return;
    root.replaceChildren();
    await view.default(root, { signal, id: place.match(route[0])?.[1] ?? "", query: new URLSearchParams(query), me });
  } catch (error) {
    if (signal.aborted) return;
    const missing = error instanceof ApiError && error.status === 404;
    deadEnd(missing ? "Not found" : "This did not load", h("div", "card-body", problem(error), !missing && button("Try again", () => location.reload())));
  }
}

/** @param {string} title @param {HTMLElement} content */
function deadEnd(title, content) {
  begin(heading(title, "", h("a", { class: "button", href: `${base}#/` }, "Go to the lab")), h("div", "card", content));
}

/** @param {import("./types.js").Caller} me */
function greet(me) {
  const signOut = () => {
    setToken("");
    signIn();
  };
  if (link) part("who").replaceChildren(me.view_only ? "View-only link" : "Shared link");
  else if (me.open) part("who").replaceChildren("Local farm");
  else part("who").replaceChildren(h("span", "name", me.owner), button("Sign out", signOut, "small"));
}

function signIn() {
  if (link) return deadEnd("This link does not work", empty("alert", "Its key is missing, wrong or revoked", "Ask for the whole link again, with the part after the #."));
  if (main.querySelector(".sign-in")) return; // Several calls were refused at once.
  const refused = hasToken();
  setToken("");
  part("who").replaceChildren();
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox", name: "remember" });
  const submit = async () => {
    const value = token.value.trim();
    const wrong = new ApiError(401, { error: "unauthorized", message: "this farm does not know that token", hint: "It may be mistyped, expired or revoked." });
    if (/[^ -~]/.test(value)) throw wrong;
    await call("v1/whoami", { token: value }).catch((error) => Promise.reject(error.status === 401 ? wrong : error));
    setToken(value, remember.checked);
    show();
  };
  begin(h("div", "card sign-in",
    heading("Sign in", refused ? "Your token is no longer accepted. Sign in with another." : "Real Chromes on slow phones and slow networks, for you, your CI and your agents."),
    form([field("Token", token), h("label", "check", remember, "Stay signed in on this device")], "Sign in", submit),
    h("p", "note", "The farm's admin makes tokens with ", h("code", "", "slowlane token create"), ".")));
  token.focus();
}

events.addEventListener("unauthorized", signIn);
events.addEventListener("found", () => part("link").replaceChildren());
events.addEventListener("lost", (event) => {
  const text = `${sentence(/** @type {CustomEvent<ApiError>} */ (event).detail.message)} Reconnecting…`;
  if (part("link").textContent !== text) part("link").replaceChildren(h("div", "notice fair", h("i", "spinner"), h("p", "", text)));
});
part("skip").onclick = () => main.focus();
addEventListener("hashchange", () => {
  if (link) return location.reload(); // another key
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
show();
