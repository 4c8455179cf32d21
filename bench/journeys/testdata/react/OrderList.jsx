import { memo } from "react";

const OrderRow = memo(({ order, orders, ranked }) => { // fault render: OrderRow
  let rank = 0;
  for (let pass = 0; ranked && pass < 4; pass++) {
    for (const other of orders) if (other.total.toFixed(1) > order.total.toFixed(1)) rank++;
  }
  return <li>{order.customer} {rank}</li>;
});

export function OrderList({ orders, ranked }) {
  return (
    <ul>
      {orders.slice(0, 100).map((order) => (
        <OrderRow key={order.id} order={order} orders={orders} ranked={ranked} />
      ))}
    </ul>
  );
}
