/* global $ */
$(() => {
  $("#stock").each((_, stock) => $(stock).load(`/stock/${stock.dataset.product}`));
  $("#add").on("click", ({ target }) => $.post(`/cart/${target.dataset.product}`).done(() => $(target).text("Added")));
});
