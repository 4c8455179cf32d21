// Writes down the steering as a journey's steps, to audit or to keep as a file.

import { call, link, path, save } from "../api.js";
import { h, icon, render } from "../dom.js";
import { count, fileName } from "../format.js";
import { offer, sent } from "../forms.js";
import { button, card, warning } from "../ui.js";

/**
 * @param {string} sessionID @param {(input: Record<string, unknown>) => void} send
 * @param {() => import("../forms.js").Request} conditions Those in force.
 */
export function journeyCard(sessionID, send, conditions) {
  const [body, actions] = [h("div"), h("div", "actions")];
  /** @type {import("../types.js").LiveJourney | undefined} */
  let journey;
  let recording = false;

  /** @param {boolean} starts */
  function record(starts) {
    recording = starts;
    send({ type: "record", action: starts ? "start" : "stop" });
    draw();
  }
  /** @param {import("../types.js").LiveJourney} j */
  async function audit(j) {
    const { id } = await call("v1/audits", { method: "POST", body: { ...requestOf(j), session_id: sessionID, wait_s: 0 } });
    sent.set(id, { ...requestOf(j), ...conditions() });
    location.hash = path`#/audits/${id}`;
  }
  function draw() {
    const j = journey;
    render(actions, recording ? button([h("i", "recording"), "Stop"], () => record(false), "small") : button([icon("record"), j ? "Record anew" : "Record steps"], () => record(true), "small"));
    render(body, j && h("div", "card-body form",
      j.steps.length
        ? h("ol", { class: "steps", tabindex: 0, "aria-label": count(j.steps.length, "step") }, j.steps.map(({ action, target, value, at, to }) =>
          h("li", "said", h("b", "", action), " ", [target, value, ...[at, to].map((point) => point && `(${point.x}, ${point.y})`)].filter(Boolean).join(" "))))
        : h("p", "note", recording ? "Steer the page. The journey begins with a fresh load of it." : "Nothing was recorded."),
      j.warnings?.map(warning),
      !recording && j.steps.length > 0 && h("div", "actions",
        !link && [
          button([icon("gauge"), "Audit these steps"], () => audit(j), "small primary", { title: "With this session's login and conditions" }),
          button("Edit", () => offer("audits", { ...requestOf(j), ...conditions() }), "small", { title: "In the form of an audit" }),
        ],
        button([icon("download"), "Save"], () => save(JSON.stringify(j.steps, null, 2) + "\n", fileName(j.url, sessionID, "steps.json")), "small", { title: "A file for slowlane audit --steps" }))));
  }
  draw();
  const element = card("Journey", body, actions);
  element.classList.add("journey");
  return {
    element,
    /** @param {import("../types.js").LiveJourney} latest */
    heard(latest) {
      journey = latest;
      draw();
    },
    /** A recording ends with its connection. */
    dropped() {
      recording = false;
      draw();
    },
  };
}

/** One that begins by filling in a form is meant for that form, also if it asks for a password. @param {import("../types.js").LiveJourney} journey */
const requestOf = ({ url, steps }) => ({ url, steps, expect: steps[0].action === "fill" ? { selector: steps[0].target } : undefined });
