import { formatPrices, sortByDate } from "./orders.js";

const orders = Array.from({ length: 30000 }, (_, id) => ({ id, total: id / 7, date: `Jan ${1 + (id % 28)}, ${1900 + ((id * 37) % 127)}` }));
const prices = formatPrices(orders);

addEventListener("DOMContentLoaded", () => {
  const summary = document.querySelector("#summary");
  summary.textContent = `${orders.length} orders, up to ${prices.at(-1)}`;
  document.querySelector("button").onclick = () => (summary.textContent = `Newest: ${sortByDate(orders)[0].id}`);
});
