import { mix } from "./hash.js";

export function checksum(orders) {
  let hash = 7;
  for (let round = 0; round < 1500; round++) {
    for (let i = 0; i < orders.length; i++) hash = mix(hash, i + round);
  }
  return hash;
}
