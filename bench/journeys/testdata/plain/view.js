const formatDate = (time) => // fault render: formatDate
  new Intl.DateTimeFormat("en", { dateStyle: "long" }).format(time);

export function drawRows(list, orders, dated) {
  const texts = orders.map((order) => `${order.customer} ${dated ? formatDate(order.placed) : order.id}`);
  list.replaceChildren(...texts.slice(0, 100).map((text) => Object.assign(document.createElement("li"), { textContent: text })));
}
