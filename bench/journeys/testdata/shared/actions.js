import { api } from "./api.js";
import { checksum } from "./checksum.js";
import { fitColumns } from "./columns.js";
import { rememberForUndo } from "./history.js";
import { Ledger } from "./ledger.ts";
import { sortByCustomer } from "./sorting.js";

export async function runAction(name, orders) {
  switch (name) {
    case "library": return rememberForUndo(orders);
    case "layout": return fitColumns(document.querySelector("ul"));
    case "inlined": return checksum(orders);
    case "method": return new Ledger(orders).findDuplicates(5);
    case "async": return api.importOrders(orders);
    case "callback": return sortByCustomer(orders).length;
  }
  return 0;
}
