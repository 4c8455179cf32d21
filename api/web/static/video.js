// Plays an artifact that is a video. It is fetched with the token, and given a type that can only be played.

import { path, request } from "./api.js";
import { h } from "./dom.js";
import { card, problem } from "./ui.js";

/** @param {string} title @param {string[]} ids @param {AbortSignal} signal */
export function videos(title, ids, signal) {
  return card(title, h("div", "card-body videos", ids.map((id, i) => {
    const player = h("video", { controls: true, playsinline: true, "aria-label": `Video ${i + 1}` });
    request(path`v1/artifacts/${id}`, { signal }).then((reply) => reply.blob()).then((bytes) => {
      player.src = URL.createObjectURL(new Blob([bytes], { type: bytes.type === "video/webm" ? bytes.type : "video/mp4" }));
      signal.addEventListener("abort", () => URL.revokeObjectURL(player.src));
    }, (error) => player.replaceWith(problem(error)));
    return player;
  })));
}
