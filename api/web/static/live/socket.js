// The live view's WebSocket. It reconnects by itself, and is closed while the page is out of view, so that nobody pays for it.

import { base, link, path } from "../api.js";

/**
 * @typedef {object} Listener
 * @property {(frame: ImageBitmap) => void} frame
 * @property {(event: any) => void} event A LiveEvent.
 * @property {(connected: boolean, failures: number) => void} status With the tries in a row that failed.
 */
/** @typedef {(input: Record<string, unknown>) => void} Send Takes a LiveInput. */

/** @param {import("../types.js").Session} session @param {AbortSignal} signal @param {Listener} on @returns {Send} */
export function connect(session, signal, on) {
  const key = link?.key ?? new URLSearchParams((session.live_url ?? session.view_url ?? "").split("#")[1]).get("key") ?? "";
  const url = new URL(path`v1/sessions/${session.id}/live`, base);
  url.protocol = url.protocol.replace("http", "ws");
  /** @type {WebSocket | undefined} */
  let socket;
  let failures = 0;

  function open() {
    if (socket || signal.aborted || document.hidden) return;
    const mine = (socket = new WebSocket(url, ["slowlane.live", `key.${key}`]));
    let drawn = Promise.resolve();
    mine.onopen = () => on.status(true, 0);
    mine.onmessage = ({ data }) => {
      failures = 0;
      if (typeof data === "string") return on.event(JSON.parse(data));
      drawn = drawn.then(async () => {
        const frame = await createImageBitmap(data).catch(() => null);
        if (frame) on.frame(frame);
        frame?.close();
        if (mine.readyState === WebSocket.OPEN) mine.send('{"type":"ack"}');
      });
    };
    mine.onclose = () => {
      if (socket !== mine) return;
      socket = undefined;
      on.status(false, failures + 1);
      setTimeout(open, Math.min(250 * 2 ** failures++, 5000));
    };
  }
  function close() {
    if (socket && !signal.aborted) on.status(false, 0);
    socket?.close();
    socket = undefined;
  }

  document.addEventListener("visibilitychange", () => (document.hidden ? close() : open()), { signal });
  signal.addEventListener("abort", close);
  open();
  return (input) => {
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(input));
  };
}
