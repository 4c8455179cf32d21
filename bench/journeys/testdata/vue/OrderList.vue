<script setup>
const props = defineProps({ orders: Array, ranked: Boolean });

function shareOf(order) { // fault render: shareOf
  let sum = 0;
  for (let pass = 0; pass < 4; pass++) {
    for (const other of props.orders) sum += parseFloat(other.total.toFixed(2));
  }
  return (order.total / sum).toFixed(6);
}
</script>

<template>
  <ul>
    <li v-for="order in orders.slice(0, 100)" :key="order.id">{{ order.customer }} {{ ranked ? shareOf(order) : "" }}</li>
  </ul>
</template>
