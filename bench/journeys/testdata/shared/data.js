export function makeOrders(count) {
  return Array.from({ length: count }, (_, id) => ({
    id,
    customer: `Customer ${(id * 7919) % 1009}`,
    total: ((id * 104729) % 50000) / 100,
    placed: 1700000000000 + id * 86400000,
    lines: [{ sku: `A${id % 97}`, count: id % 5 }, { sku: `B${id % 89}`, count: 1 }],
  }));
}

export const chosen = new URLSearchParams(location.search).get("fault");

// Some honest work goes with every fault, so that the fault is not all that there is to find.
export function summarize(orders) {
  let sum = 0;
  for (let round = 0; round < 40; round++) {
    for (const order of orders) sum += Math.round(order.total * order.lines.length + round);
  }
  return sum;
}
