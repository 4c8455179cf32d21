// The guides name lines of this file.
export function formatPrices(orders) {
  const prices = [];
  for (const order of orders) {
    prices.push(order.total.toLocaleString("de-DE", { style: "currency", currency: "EUR" }));
  }
  return prices;
}

export function sortByDate(orders) {
  return orders.toSorted((a, b) => new Date(b.date) - new Date(a.date));
}
