// Ten tasks, written once for any MCP server that drives a browser. A task is
// a series of rounds: act, then look for what the next round needs. It may act
// only on refs that an earlier round's replies showed.
import assert from "node:assert/strict";

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {'navigate' | 'back' | 'click' | 'fill' | 'type' | 'select' | 'press' | 'wait' | 'drag' | 'swipe'} Action
 * @typedef {{action: Action, target?: string, value?: string, path?: Point[]}} Step
 * @typedef {(steps: Step[], lookFor: string[]) => Promise<string>} Round Performs the steps, and returns the page as far as it holds the texts.
 * @typedef {(round: Round, sites: import("./sites.js").Sites) => Promise<void>} Task
 */

/** @type {(value: string) => Step} */
const navigate = (value) => ({ action: "navigate", value });
/** @type {(target: string) => Step} */
const click = (target) => ({ action: "click", target });
/** @type {(target: string, value: string) => Step} */
const fill = (target, value) => ({ action: "fill", target, value });
/** @type {(value: string) => Step} */
const press = (value) => ({ action: "press", value });
/** @type {(value: string) => Step} */
const waitFor = (value) => ({ action: "wait", value });

/** The ref on the first line that matches, in any server's notation. @param {string} page @param {RegExp} line */
function ref(page, line) {
  const found = page.split("\n").filter((l) => line.test(l)).map((l) => /(?:\[ref=|uid=)(\w+)/.exec(l)?.[1]).find(Boolean);
  assert(found, `no ref for ${line} in:\n${page.slice(0, 4000)}`);
  return found;
}

/** @param {string} page @param {RegExp} answer */
const shows = (page, answer) => assert(answer.test(page), `${answer} is not in:\n${page.slice(0, 4000)}`);

/** @param {string[]} requests @param {string} line */
const served = (requests, line) => assert.equal(requests.filter((r) => r === line).length, 1, `the server did not get "${line}" once:\n${requests.join("\n")}`);

/** @type {Record<string, Task>} */
export const siteTasks = {
  async "Swagger UI: authorize, fetch an order"(round, { url, requests }) {
    let page = await round([navigate(`${url}/swagger/index.html`), waitFor("Get one order")], ['button "Authorize', "Get one order"]);
    const operation = ref(page, /button ".*Get one order/);
    page = await round([click(ref(page, /button "Authorize/))], ['textbox "Value', 'button "Apply', 'button "Close']);
    page = await round([
      fill(ref(page, /textbox "Value/), "k-123"), click(ref(page, /button "Apply/)), click(ref(page, /button "Close/)),
      click(operation), waitFor("Try it out"),
    ], ["Try it out"]);
    page = await round([click(ref(page, /button "Try it out/))], ['textbox "id', "Execute"]);
    page = await round([fill(ref(page, /textbox "id/), "42"), click(ref(page, /button "Execute/)), waitFor("buyer")], ["buyer"]);
    shows(page, /Mina Okafor/);
    served(requests, "GET /api/orders/42 k-123");
  },

  async "Swagger UI: place an order by its form"(round, { url, requests }) {
    let page = await round([navigate(`${url}/swagger/index.html`), waitFor("Place an order")], ["Place an order"]);
    page = await round([click(ref(page, /button ".*Place an order/)), waitFor("Try it out")], ["Try it out"]);
    page = await round([click(ref(page, /button "Try it out/))], ["textbox", "assam", "Execute"]);
    page = await round([
      fill(ref(page, /textbox "customer/), "Ann Lee"), { action: "select", target: ref(page.slice(page.indexOf('textbox "customer')), /combobox/), value: "oolong" },
      fill(ref(page, /textbox "quantity/), "3"), fill(ref(page, /textbox "note/), "gift wrap"),
      // Swagger UI takes a field's value 350 ms after its last change.
      waitFor("500"), click(ref(page, /button "Execute/)), waitFor("receipt"),
    ], ["receipt"]);
    shows(page, /R-7731/);
    served(requests, "POST /api/orders customer=Ann%20Lee&blend=oolong&quantity=3&note=gift%20wrap");
  },

  async "reveal.js: read a nested slide and the last"(round, { url }) {
    let page = await round([navigate(`${url}/reveal/demo.html`)], ["next slide"]);
    const next = ref(page, /button "next slide/);
    page = await round([click(next), click(next)], ["below slide"]);
    const below = ref(page, /button "below slide/);
    shows(await round([click(below), click(below)], ['heading "Basement', "time to go"]), /That's it, time to go back up/);
    shows(await round([press("End")], ['heading "THE END', 'link "Source']), /Source code & documentation/);
  },

  async "Python docs: search, read a parameter"(round, { url, requests }) {
    let page = await round([navigate(`${url}/python/index.html`)], ["Quick search"]);
    page = await round([fill(ref(page, /(textbox|searchbox) "Quick search/), "lru_cache"), press("Enter"), waitFor("Search finished")], ['link "functools.lru_cache']);
    shows(await round([click(ref(page, /link "functools.lru_cache/))], ["default value of"]), /default value of 128/);
    served(requests, "GET /python/library/functools.html");
  },

  async "Python docs: browse to two modules"(round, { url, requests }) {
    let page = await round([navigate(`${url}/python/index.html`)], ["Library Reference"]);
    page = await round([click(ref(page, /link "Library Reference/))], ["Heap queue"]);
    shows(await round([click(ref(page, /link "heapq/))], ["Heaps are binary"]), /less than or equal to any of its children/);
    page = await round([{ action: "back" }], ["secure random"]);
    shows(await round([click(ref(page, /link "secrets/))], ["As of 2015"]), /32 bytes \(256 bits\)/);
    served(requests, "GET /python/library/secrets.html");
  },
};

/** @type {(target: string, ...points: [number, number][]) => Step} */
const draw = (target, ...points) => ({ action: "drag", target, path: points.map(([x, y]) => ({ x, y })) });

/** @type {Record<string, Task>} */
export const widgetTasks = {
  async "Signature Pad: draw on a canvas"(round, { url }) {
    const page = await round([navigate(`${url}/widgets/canvas.html`)], ['"Signature', "Confirm"]);
    const signed = await round([draw(ref(page, /"Signature/), [40, 60], [100, 120], [240, 20]), click(ref(page, /button "Confirm/))], ["Signed"]);
    shows(signed, /Signed: 1 stroke, 200 by 100/);
  },

  async "noUiSlider: drag to a value"(round, { url }) {
    const page = await round([navigate(`${url}/widgets/slider.html`)], ['slider "Budget']);
    shows(await round([draw(ref(page, /slider "Budget/), [10, 10], [160, 10])], ["Limit"]), /Limit: 600/);
  },

  async "SortableJS: move an item"(round, { url }) {
    const page = await round([navigate(`${url}/widgets/sortable.html`)], ["Swim", "Breakfast"]);
    shows(await round([{ action: "drag", target: ref(page, /Swim/), value: ref(page, /Breakfast/) }, waitFor("Saved")], ["Saved"]), /Saved: SBML/);
  },

  async "jQuery UI: pick the second suggestion"(round, { url }) {
    let page = await round([navigate(`${url}/widgets/autocomplete.html`)], ['textbox "City']);
    page = await round([{ action: "type", target: ref(page, /textbox "City/), value: "Li" }, waitFor("Lima")], ["Lima"]);
    shows(await round([click(ref(page, /Lima/))], ["Going to"]), /Going to Lima/);
  },

  async "Swiper: swipe to the next photo"(round, { url }) {
    const page = await round([navigate(`${url}/widgets/swipe.html`)], ["Gallery"]);
    shows(await round([{ action: "swipe", target: ref(page, /"Gallery/), value: "left" }], ["Showing"]), /Showing photo 2/);
  },
};
