export function sortByCustomer( // fault callback: sortByCustomer
  orders,
  locale = "en",
) {
  return orders.slice(0, 1500).sort((a, b) => {
    const collator = new Intl.Collator(locale, { numeric: true });
    return collator.compare(a.customer, b.customer);
  });
}
