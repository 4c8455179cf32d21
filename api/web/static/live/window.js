// The lease's browser as a window: tabs, the address bar, and the screen in its device's frame.

import { h, icon, render } from "../dom.js";
import { address, count, shortURL } from "../format.js";
import { button, iconButton, toast } from "../ui.js";
import { takeKeys, takePointer } from "./input.js";
import { connect } from "./socket.js";

/** @typedef {import("../types.js").LiveState} LiveState */

/**
 * @param {import("../types.js").Session} session @param {boolean} steers @param {AbortSignal} signal
 * @param {{state: (state: LiveState) => void, journey: (journey: import("../types.js").LiveJourney) => void, dropped: () => void}} on
 */
export function browserWindow(session, steers, signal, on) {
  /** @type {LiveState | undefined} */
  let state;
  let [connected, refused, painted, edited] = [false, false, false, false];
  /** @type {string | undefined} */
  let addressed;
  const screen = h("canvas", { class: "screen", role: "img", "aria-label": "The session's screen" });
  const keyboard = h("textarea", { class: "keyboard", "aria-label": "Type into the page. Press Escape twice to leave.", autocapitalize: "off", autocomplete: "off", spellcheck: "false" });
  const device = h("div", "device", screen, steers && keyboard);
  const [strip, veil, status] = [h("div", "strip"), h("div", "veil"), h("div", { class: "window-status", tabindex: -1 })];
  const bar = h("input", { name: "address", "aria-label": "Address", readonly: !steers, inputmode: "url", autocomplete: "off", autocapitalize: "off", spellcheck: "false", placeholder: "Enter an address" });

  const send = connect(session, signal, {
    frame(frame) {
      if (screen.width !== frame.width || screen.height !== frame.height) {
        [screen.width, screen.height] = [frame.width, frame.height];
        device.style.setProperty("--ratio", String(frame.width / frame.height));
      }
      screen.getContext("2d")?.drawImage(frame, 0, 0);
      if (painted) return;
      painted = true;
      draw();
    },
    event(event) {
      if (event.type === "error") toast(event.error);
      if (event.type === "alert") toast(`The page says: ${event.alert.message}`);
      if (event.type === "journey") on.journey(event.journey);
      if (event.type !== "state") return;
      on.state((state = event.state));
      draw();
    },
    status(now, failures) {
      refused = failures > 3;
      if (!(connected = now)) on.dropped();
      draw();
    },
  });

  function showAddress() {
    const url = state?.tabs.find((tab) => tab.current)?.url ?? "";
    if (edited || url === addressed) return; // What was entered stays while it loads.
    addressed = url;
    bar.value = url === "about:blank" ? "" : url;
  }

  function draw() {
    const viewport = (state ?? session).emulation.viewport;
    device.className = `device ${viewport?.mobile ? "handheld" : "desk"}${steers && viewport?.touch ? " touch" : ""}`;
    if (viewport) device.style.setProperty("--width", `${viewport.width}px`);
    else device.style.removeProperty("--width");
    if (!painted) device.style.setProperty("--ratio", String(viewport ? viewport.width / viewport.height : 4 / 3));
    element.classList.toggle("fetching", Boolean(connected && state?.loading));
    showAddress();
    render(strip, state?.tabs.map(tab), steers && iconButton("plus", "New tab", () => (send({ type: "tab_new" }), bar.focus())));
    render(veil, cover());
    if (state?.dialog && document.activeElement === keyboard) /** @type {HTMLElement | null} */ (veil.querySelector("input, button"))?.focus();
    render(status,
      h("span", "", viewport ? `${viewport.width} × ${viewport.height}${viewport.touch ? ", touch" : ""}` : "No device"),
      h("span", "hint", steers ? [h("span", "idle", "Click the screen to steer"), h("span", "typing", "Keys go to the page. Esc twice leaves")] : "You can only watch"),
      h("span", "viewers", icon("eye"), count(state?.viewers ?? 1, "viewer")));
  }

  /** @param {import("../types.js").Tab} t */
  function tab(t) {
    const title = t.url === "about:blank" ? "New tab" : t.title || shortURL(t.url) || "Loading";
    return h("div", { class: t.current ? "tab current" : "tab", "data-key": t.tab_id, title },
      steers ? h("button", { type: "button", class: "clipped", "aria-current": t.current && "true", onclick: () => send({ type: "tab", tab_id: t.tab_id }) }, title) : h("span", "clipped", title),
      steers && iconButton("close", `Close tab ${t.tab_id}`, () => send({ type: "tab_close", tab_id: t.tab_id })));
  }

  /** What stands in front of the screen, if anything. */
  function cover() {
    /** @param {import("../dom.js").Child[]} content */
    const say = (...content) => h("div", { class: "notice", role: "status" }, content);
    if (refused && !state) return say(icon("alert"), h("p", "", "The screen cannot be reached. A proxy may not pass WebSockets, or the session has too many viewers. Still trying…"));
    if (!connected) return say(h("i", "spinner"), h("p", "", state ? "Reconnecting…" : "Connecting…"));
    if (state?.dialog) return question(state.dialog);
    if (state?.crashed) return say(icon("alert"), h("p", "", "This tab has crashed."), steers && button("Reload", () => send({ type: "reload" }), "small"));
    if (state?.failed && !state.loading) return say(icon("alert"), h("p", "", "This page did not load. The Network panel says why."), steers && button("Try again", () => send({ type: "reload" }), "small"));
    if (state?.tab_id === 0) return say(h("p", "", "No tab is open."));
    return !painted && say(h("i", "spinner"), h("p", "", "Waiting for the first frame…"));
  }

  /** @param {import("../types.js").Dialog} dialog */
  function question(dialog) {
    /** @param {string} action */
    const answer = (action) => send({ type: "dialog", action, text: veil.querySelector("input")?.value });
    const onsubmit = (/** @type {Event} */ e) => (e.preventDefault(), answer("accept"));
    return h("form", { class: "card form question", role: "alert", "data-key": dialog.type + dialog.message, onsubmit },
      h("p", "note", "The page asks"), h("p", "", dialog.message || "Leave this page?"),
      steers && dialog.type === "prompt" && h("input", { "aria-label": "Your answer", value: dialog.default }),
      steers && h("div", "actions", h("button", "button primary", "OK"), button("Cancel", () => answer("dismiss"))));
  }

  bar.oninput = () => (edited = true);
  bar.onfocus = () => bar.select();
  bar.onblur = () => {
    [edited, addressed] = [false, undefined];
    showAddress();
  };
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    edited = false;
    if (steers && bar.value.trim()) send({ type: "navigate", url: address(bar.value) });
  };
  const keys = iconButton("keyboard", "Type into the page", () => keyboard.focus({ preventScroll: true }));
  if (steers) {
    takePointer(screen, keyboard, send, () => Boolean(state?.emulation.viewport?.touch));
    takeKeys(keyboard, send, () => status.focus());
  }
  const element = h("section", { class: "card window", "aria-label": "Browser" }, strip,
    h("form", { class: "toolbar", onsubmit },
      steers && [
        iconButton("back", "Back", () => send({ type: "back" })),
        iconButton("forward", "Forward", () => send({ type: "forward" })),
        iconButton("reload", "Reload", () => send({ type: "reload" })),
      ], bar, steers && keys),
    h("div", "stage", device, veil), status);
  draw();
  return { element, send };
}
