import { useCallback, useState } from "react";
import { runAction } from "../shared/actions.js";
import { chosen, makeOrders, summarize } from "../shared/data.js";
import { OrderList } from "./OrderList.jsx";
import { useAutosave } from "./useAutosave.js";

function loadOrders() { // fault load: loadOrders
  const all = makeOrders(2000);
  if (chosen !== "load") return all;
  for (const order of all) {
    order.label = order.total.toLocaleString("de", { style: "currency", currency: "EUR" });
    order.day = new Date(order.placed).toLocaleDateString("de", { weekday: "long" });
  }
  return all;
}

export default function App() {
  const [orders] = useState(loadOrders);
  const [status, setStatus] = useState("Ready");
  const [runs, setRuns] = useState(0);
  const saved = useAutosave(orders, chosen === "timer" ? runs : 0);

  const handleRun = useCallback(async () => { // fault handler: handleRun
    let matches = summarize(orders);
    for (let i = 0; chosen === "handler" && i < 1500; i++) {
      const pattern = new RegExp(`r ${i}$`);
      for (const order of orders) if (pattern.test(order.customer)) matches++;
    }
    setRuns((n) => n + 1);
    setStatus(`Done ${matches} ${await runAction(chosen, orders)}`);
  }, [orders]);

  return (
    <main>
      <h1>Orders</h1>
      <button onClick={handleRun}>Run</button>
      <p>{status} {saved}</p>
      <OrderList orders={orders} ranked={chosen === "render" && runs > 0} />
    </main>
  );
}
