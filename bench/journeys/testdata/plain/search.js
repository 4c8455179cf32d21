export const buildSearchIndex = function (orders) { // fault load: buildSearchIndex
  let terms = [];
  for (const order of orders) {
    for (const term of [order.customer, `${order.id}`, `${order.total}`, `${order.placed}`]) {
      if (!terms.includes(term)) terms = [...terms, term];
    }
  }
  return terms;
};
