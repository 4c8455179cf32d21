// The tests name lines of this file.
export function priceOrders(orders) {
  let total = 0;
  for (const end = Date.now() + 300; Date.now() < end;) total = orders.length * 10;
  return total;
}

export function refund(orders) {
  return orders.last.refund();
}
