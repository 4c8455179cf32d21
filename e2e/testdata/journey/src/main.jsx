import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { priceOrders, refund } from "./pricing.js";

function Orders() {
  const [orders, setOrders] = useState();
  const [total, setTotal] = useState("");
  useEffect(() => {
    const start = performance.now();
    fetch(`/api/orders?at=${Date.now()}`).then((reply) => reply.json()).then((list) => {
      setOrders(list);
      performance.measure("orders-fetch", { start });
    });
  }, []);
  return orders && (
    <section>
      <h2>Your orders</h2>
      <button className="act" onClick={() => setTotal(`Total ${priceOrders(orders)}`)}>Price</button>
      <button className="act" onClick={() => refund(orders)}>Refund</button>
      <p>{total}</p>
    </section>
  );
}

function App() {
  const [path, setPath] = useState(location.pathname);
  async function signIn() {
    await fetch("/api/login", { method: "POST" });
    location.assign("/home");
  }
  function openOrders(event) {
    event.preventDefault();
    history.pushState(null, "", "/orders");
    setPath("/orders");
  }
  if (path === "/") return <main><h1>The shop</h1><button onClick={signIn}>Enter</button></main>;
  return <main><h1>Home</h1><a href="/orders" onClick={openOrders}>Orders</a>{path === "/orders" && <Orders />}</main>;
}

createRoot(document.querySelector("#app")).render(<App />);
