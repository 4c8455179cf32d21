// The servers under test, and the cheapest way through a round that each one's
// tools allow.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { slowlaneRound } from "../../e2e/clients/tasks/client.js";

/** @typedef {import("../../e2e/clients/tasks/client.js").Meter} Meter */
/** @typedef {import("../../e2e/clients/tasks/tasks.js").Round} Round */
/** @typedef {import("../../e2e/clients/tasks/tasks.js").Step} Step */
/** @typedef {{name: string, command: string, args: string[], round: (meter: Meter) => Round}} Server */

/** @param {string} name @param {string} bin */
function peer(name, bin) {
  const dir = join(import.meta.dirname, "../node_modules", name);
  const manifest = JSON.parse(readFileSync(join(dir, "package.json"), "utf8"));
  return { name: `${bin} ${manifest.version}`, script: join(dir, manifest.bin[bin]) };
}

/** @param {Step} step */
const isPause = (step) => step.action === "wait" && /^\d+$/.test(step.value ?? "");

/** The points of a swipe to the left across the box b, as code. */
const leftwards = "[.85,.15].map(f=>({x:b.width*f,y:b.height/2}))";

/** @param {string} element @param {string} points code for positions in the element's box b @returns {string} a Playwright expression */
const strokeCode = (element, points) => `${element}.boundingBox().then(async b=>{let d;for(const p of ${points}){` +
  "await page.mouse.move(b.x+p.x,b.y+p.y,{steps:8});d??=[await page.mouse.down()]}await page.mouse.up()})";

/** chrome-devtools-mcp drags only from one element to another, so a stroke is a script of made-up events. @param {string} points */
const strokeScript = (points) => `async el=>{const b=el.getBoundingClientRect(),P=${points},s=(k,p,buttons)=>{for(const t of['pointer','mouse'])` +
  "(document.elementFromPoint(b.x+p.x,b.y+p.y)).dispatchEvent(new PointerEvent(t+k,{bubbles:true,clientX:b.x+p.x,clientY:b.y+p.y,buttons,pointerId:1,pointerType:'mouse',isPrimary:true}))};" +
  "s('down',P[0],1);for(let i=1;i<P.length;i++)for(let j=1;j<9;j++){await new Promise(requestAnimationFrame);" +
  "s('move',{x:P[i-1].x+(P[i].x-P[i-1].x)*j/8,y:P[i-1].y+(P[i].y-P[i-1].y)*j/8},1)}s('up',P.at(-1),0)}";

/** @param {Step[]} steps @returns {string} the steps as Playwright statements */
function playwrightCode(steps) {
  return steps.map((step) => {
    const value = JSON.stringify(step.value), element = `page.locator('aria-ref=${step.target}')`;
    return `await ${{
      navigate: `page.goto(${value})`,
      back: "page.goBack()",
      click: `${element}.click()`,
      fill: `${element}.fill(${value})`,
      select: `${element}.selectOption(${value})`,
      type: `${element}.pressSequentially(${value})`,
      drag: step.path ? strokeCode(element, JSON.stringify(step.path)) : `${element}.dragTo(page.locator('aria-ref=${step.value}'))`,
      swipe: strokeCode(element, leftwards),
      press: `page.keyboard.press(${value})`,
      wait: isPause(step) ? `page.waitForTimeout(${step.value})` : `page.getByText(${value}).first().waitFor()`,
    }[step.action]};`;
  }).join("");
}

/** @param {string[]} texts */
const anyOf = (texts) => `/${texts.map((t) => t.replace(/[.*+?^${}()|[\]\\/]/g, "\\$&")).join("|")}/i`;

/** Playwright leaves out a link's name when its children spell it. @param {string} page */
const nameLinks = (page) => page.replace(/- link (\[ref=\w+\]).*\n(?:.*\/url.*\n)?.*: (.*)/g, '- link "$2" $1');

/** One call for all the steps, and one search. @param {Meter} meter @returns {Round} */
const playwrightRound = (meter) => async (steps, lookFor) => {
  const [{ action, target, value }] = steps;
  if (steps.length > 1 || action === "drag" || action === "swipe") await meter.call("browser_run_code_unsafe", { code: `async (page) => {${playwrightCode(steps)}}` });
  else if (action === "navigate") await meter.call("browser_navigate", { url: value });
  else if (action === "back") await meter.call("browser_navigate_back", {});
  else if (action === "press") await meter.call("browser_press_key", { key: value });
  else await meter.call("browser_click", { target });
  return nameLinks(await meter.call("browser_find", { regex: anyOf(lookFor) }));
};

/** One program that acts, takes a snapshot and filters it. @param {Meter} meter @returns {Round} */
const programmedRound = (meter) => async (steps, lookFor) => {
  const reply = await meter.call("browser_run_code_unsafe", {
    code: `async (page) => {${playwrightCode(steps)}await page.waitForLoadState();` +
      "const l=(await page.ariaSnapshot({mode:'ai'})).split('\\n').filter(s=>!s.includes('/url'));" +
      `return l.filter((_,i)=>${anyOf(lookFor)}.test(l.slice(Math.max(0,i-1),i+3).join())).map(s=>s.trim()).join('\\n')}`,
  });
  return nameLinks(reply.replaceAll("\\n", "\n").replaceAll('\\"', '"'));
};

/** Fields are filled together, and the last call brings the snapshot where it can. @param {Meter} meter @returns {Round} */
const devtoolsRound = (meter) => async (allSteps) => {
  /** @type {(name: string, args: object) => Promise<string>} */
  const call = (name, args) => meter.call(name, { pageId: 1, ...args });
  // It has no tool that pauses; a pause costs it no call.
  const steps = [...allSteps];
  let reply = "";
  for (let step; (step = steps.shift());) {
    const { action, target, value } = step;
    if (action === "fill" || action === "type" || action === "select") {
      const fields = [step];
      while (["fill", "select"].includes(steps[0]?.action)) fields.push(...steps.splice(0, 1));
      reply = await call("fill_form", { elements: fields.map((f) => ({ uid: f.target, value: f.value })), includeSnapshot: !steps.length });
    } else if (action === "click") {
      reply = await call("click", { uid: target, includeSnapshot: !steps.length });
    } else if (action === "swipe" || step.path) {
      reply = await call("evaluate_script", { function: strokeScript(step.path ? JSON.stringify(step.path) : leftwards), args: [target] });
    } else if (action === "drag") {
      reply = await call("drag", { from_uid: target, to_uid: value, includeSnapshot: !steps.length });
    } else if (action === "press") {
      reply = await call("press_key", { key: value, includeSnapshot: !steps.length });
    } else if (isPause(step)) {
      await new Promise((done) => setTimeout(done, Number(value)));
    } else if (action === "wait") {
      reply = await call("wait_for", { text: [value] });
    } else {
      reply = await call("navigate_page", action === "back" ? { type: "back" } : { url: value });
    }
  }
  return reply.includes("uid=") ? reply : call("take_snapshot", {});
};

/** @param {string} slowlane the binary @param {string} chrome @returns {Server[]} Slowlane, both peers, and the programmed peer */
export function servers(slowlane, chrome) {
  const playwright = peer("@playwright/mcp", "playwright-mcp"), devtools = peer("chrome-devtools-mcp", "chrome-devtools-mcp");
  const asRoot = process.getuid?.() === 0;
  // It writes no snapshot files and echoes no code, so there is less to read, and waits about as briefly as Slowlane.
  const playwrightArgs = [playwright.script, "--headless", "--isolated", "--executable-path", chrome, "--viewport-size", "1280x720",
    "--snapshot-mode", "none", "--codegen", "none", "--timeout-settle", "50", ...(asRoot ? ["--no-sandbox"] : [])];
  const devtoolsArgs = [devtools.script, "--headless", "--isolated", "--executable-path", chrome, "--viewport", "1280x720",
    "--no-usage-statistics", "--no-performance-crux", ...(asRoot ? ["--chrome-arg=--no-sandbox"] : [])];
  return [
    { name: "Slowlane", command: slowlane, args: ["mcp", "--chrome", chrome], round: (meter) => slowlaneRound(meter) },
    { name: devtools.name, command: process.execPath, args: devtoolsArgs, round: devtoolsRound },
    { name: playwright.name, command: process.execPath, args: playwrightArgs, round: playwrightRound },
    { name: `${playwright.name}, programmed`, command: process.execPath, args: playwrightArgs, round: programmedRound },
  ];
}

/** What keeps the peers from reporting usage or looking for updates. */
export const quietEnvironment = { CI: "1", CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS: "1", CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1", CHROME_DEVTOOLS_MCP_NO_CONFIG_DISCOVERY: "1" };
