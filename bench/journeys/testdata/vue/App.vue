<template>
  <main>
    <h1>Orders</h1>
    <button @click="run">Run</button>
    <p>{{ status }}</p>
    <OrderList :orders="orders" :ranked="chosen === 'render' && runs > 0" />
  </main>
</template>

<script setup>
import { onMounted, ref } from "vue";
import { runAction } from "../shared/actions.js";
import { chosen, makeOrders, summarize } from "../shared/data.js";
import OrderList from "./OrderList.vue";

const orders = makeOrders(2000);
const status = ref("Ready");
const runs = ref(0);

function warmCache() { // fault load: warmCache
  let size = 0;
  for (let i = 0; i < 100; i++) {
    for (const order of orders) size += encodeURIComponent(order.customer + i).toUpperCase().split("%").length;
  }
  status.value = `Cached ${size}`;
}
if (chosen === "load") onMounted(warmCache);

const autosave = () => { // fault timer: autosave
  let text = "";
  for (let i = 0; i < 60; i++) text = btoa(JSON.stringify(orders, null, 2));
  status.value = `Saved ${text.length}`;
};

async function run() { // fault handler: run
  let near = summarize(orders);
  for (let i = 0; chosen === "handler" && i < orders.length; i++) {
    for (const other of orders) if (Math.hypot(other.total - i, other.id - i) < 50) near++;
  }
  runs.value++;
  if (chosen === "timer") setTimeout(autosave, 300);
  status.value = `Done ${near} ${await runAction(chosen, orders)}`;
}
</script>
