import { cloneDeep } from "lodash-es";

const undo = [];

export function rememberForUndo(orders) { // fault library: rememberForUndo
  for (let level = 0; level < 12; level++) {
    undo[level] = cloneDeep(orders);
  }
  return undo.length;
}
