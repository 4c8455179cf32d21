export const api = {
  async importOrders(orders) { // fault async: importOrders
    const response = await fetch("/wait?ms=100");
    await response.text();
    let copy = orders;
    for (let i = 0; i < 80; i++) {
      copy = JSON.parse(JSON.stringify(copy));
    }
    return copy.length;
  },
};
