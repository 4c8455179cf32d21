import { runAction } from "../shared/actions.js";
import { chosen, makeOrders, summarize } from "../shared/data.js";
import { buildSearchIndex } from "./search.js";
import { drawRows } from "./view.js";

const orders = makeOrders(2000);
const root = document.querySelector("#app");
root.innerHTML = "<h1>Orders</h1><button>Run</button><p>Ready</p><ul></ul>";
const status = root.querySelector("p");
drawRows(root.querySelector("ul"), orders, false);
if (chosen === "load") status.textContent = `Indexed ${buildSearchIndex(orders).length}`;

function onRun() { // fault handler: onRun
  let pairs = 0;
  for (let i = 0; chosen === "handler" && i < orders.length; i++) {
    for (let j = 0; j < 1200; j++) pairs += String(i * j).endsWith("7") ? 1 : 0;
  }
  return pairs;
}

function scheduleAutosave() { // fault timer: scheduleAutosave
  setTimeout(() => {
    let size = 0;
    for (let i = 0; i < 150; i++) size += JSON.stringify(orders).length;
    status.textContent = `Saved ${size}`;
  }, 300);
}

root.querySelector("button").addEventListener("click", async () => {
  const sum = summarize(orders) + onRun();
  if (chosen === "timer") scheduleAutosave();
  drawRows(root.querySelector("ul"), orders, chosen === "render");
  status.textContent = `Done ${sum} ${await runAction(chosen, orders)}`;
});
