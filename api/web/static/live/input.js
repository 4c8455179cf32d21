// Turns what a person does on the screen into the live view's input.

/** @typedef {import("./socket.js").Send} Send */

const buttons = ["left", "middle", "right"];
const onMac = /Mac|iPhone|iPad/.test(navigator.platform);
/** Stays under the socket's limit of 256 KiB a message, however it is encoded. */
const textChunk = 32_000;

/** The lease's Chrome runs on Linux, where Ctrl does what Command does on a Mac. @param {MouseEvent | KeyboardEvent} e */
const modifiers = (e) => (e.altKey ? 1 : 0) + (e.ctrlKey || (onMac && e.metaKey) ? 2 : 0) + (e.metaKey && !onMac ? 4 : 0) + (e.shiftKey ? 8 : 0);

/**
 * @param {HTMLCanvasElement} screen @param {HTMLElement} keyboard @param {Send} send
 * @param {() => boolean} touchScreen Whether the device has one: a mouse then stands for a finger.
 */
export function takePointer(screen, keyboard, send, touchScreen) {
  /** @param {MouseEvent} e */
  const place = (e) => {
    const box = screen.getBoundingClientRect();
    return { x: Math.min(1, Math.max(0, (e.clientX - box.left) / box.width)), y: Math.min(1, Math.max(0, (e.clientY - box.top) / box.height)) };
  };
  /** @type {Map<number, {x: number, y: number, id: number}>} */
  const fingers = new Map();
  let last = { time: -Infinity, x: 0, y: 0, clicks: 0, button: "left" };

  /** @param {"down" | "move" | "up"} action @param {PointerEvent} e */
  function touch(action, e) {
    const taken = [...fingers.values()].map((finger) => finger.id);
    const id = fingers.get(e.pointerId)?.id ?? (action === "down" && e.button === 0 ? [0, 1, 2, 3, 4].find((n) => !taken.includes(n)) : undefined);
    if (id === undefined) return;
    const finger = { ...place(e), id };
    if (action === "up") fingers.delete(e.pointerId);
    else fingers.set(e.pointerId, finger);
    send({ type: "touch", action, points: action === "up" ? [finger] : [...fingers.values()], modifiers: modifiers(e) });
  }

  /** @param {"down" | "move" | "up"} action @param {PointerEvent} e */
  function mouse(action, e) {
    if (action === "down") {
      const again = e.timeStamp - last.time < 500 && Math.hypot(e.clientX - last.x, e.clientY - last.y) < 5;
      last = { time: e.timeStamp, x: e.clientX, y: e.clientY, clicks: again ? (last.clicks % 3) + 1 : 1, button: buttons[e.button] };
    }
    if (action === "move") send({ type: "mouse", action, ...place(e), modifiers: modifiers(e) });
    else if (last.button) send({ type: "mouse", action, ...place(e), button: last.button, clicks: last.clicks, modifiers: modifiers(e) });
  }

  /** @param {"down" | "move" | "up"} action @returns {(e: PointerEvent) => void} */
  const pass = (action) => (e) => (touchScreen() || e.pointerType === "touch" || fingers.has(e.pointerId) ? touch : mouse)(action, e);
  screen.onpointerdown = (e) => {
    e.preventDefault();
    screen.setPointerCapture(e.pointerId);
    if (e.pointerType !== "touch") keyboard.focus({ preventScroll: true }); // On a phone it would raise the keyboard at each tap.
    pass("down")(e);
  };
  screen.onpointermove = pass("move");
  screen.onpointerup = screen.onpointercancel = pass("up");
  screen.oncontextmenu = screen.onmousedown = (e) => e.preventDefault();
  screen.addEventListener("wheel", (e) => {
    e.preventDefault();
    const unit = [1, 16, 600][e.deltaMode];
    send({ type: "wheel", ...place(e), delta_x: e.deltaX * unit, delta_y: e.deltaY * unit, modifiers: modifiers(e) });
  }, { passive: false });
}

/**
 * Keys go through a text area, which is what input methods, phones' keyboards and pasting need.
 * @param {HTMLTextAreaElement} keyboard @param {Send} send @param {() => void} leave Called for Escape twice, as Tab belongs to the page.
 */
export function takeKeys(keyboard, send, leave) {
  /** @type {Map<string, Record<string, unknown>>} */
  const held = new Map();
  let previous = "";
  /** @param {string} code */
  const lift = (code) => {
    if (held.has(code)) send({ ...held.get(code), action: "up", text: undefined });
    held.delete(code);
  };
  keyboard.onkeydown = (e) => {
    const shortcut = (e.ctrlKey || e.metaKey) && !e.getModifierState("AltGraph");
    const twice = e.key === "Escape" && previous === "Escape" && !e.repeat;
    previous = e.key;
    if (e.isComposing || e.keyCode === 229 || e.key === "Dead" || (shortcut && e.key.toLowerCase() === "v")) return; // These arrive as input.
    e.preventDefault();
    if (twice) return leave();
    const text = shortcut ? "" : e.key === "Enter" ? "\r" : [...e.key].length === 1 ? e.key : "";
    // Where Alt or AltGr has made the character, it is no shortcut.
    const made = text && (onMac || e.getModifierState("AltGraph"));
    const key = { type: "key", action: "down", key: e.key, code: e.code, key_code: e.keyCode, text, modifiers: made ? modifiers(e) & 8 : modifiers(e) };
    held.set(e.code, key);
    send(key);
  };
  keyboard.parentElement?.addEventListener("pointerdown", () => (previous = ""));
  keyboard.onkeyup = (e) => lift(e.code);
  keyboard.onblur = () => {
    previous = "";
    [...held.keys()].forEach(lift);
  };
  const flush = () => {
    const characters = [...keyboard.value];
    for (let i = 0; i < characters.length; i += textChunk) send({ type: "text", text: characters.slice(i, i + textChunk).join("") });
    keyboard.value = "";
  };
  keyboard.addEventListener("input", (e) => /** @type {InputEvent} */ (e).isComposing || flush());
  keyboard.addEventListener("compositionend", flush);
}
