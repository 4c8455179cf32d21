interface Order {
  id: number;
  customer: string;
  total: number;
}

export class Ledger {
  constructor(private readonly orders: Order[]) {}

  get size(): number {
    return this.orders.length;
  }

  public findDuplicates(tolerance: number): number { // fault method: findDuplicates
    let found = 0;
    for (let pass = 0; pass < 3; pass++) {
      for (const a of this.orders) {
        for (const b of this.orders) {
          if (a.id !== b.id && a.customer === b.customer && Math.abs(a.total - b.total) < tolerance) found++;
        }
      }
    }
    return found;
  }
}
