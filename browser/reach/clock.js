/**
 * Sets a page's or a worker's clock back to the time of its recording, from where it runs on.
 * @param {number} behind in milliseconds
 */
// eslint-disable-next-line no-unused-vars
function setClockBack(behind) {
  const RealDate = Date;
  const realNow = Date.now;
  const now = () => realNow() - behind;
  RealDate.now = now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    construct: (real, args, type) => Reflect.construct(real, args.length > 0 ? args : [now()], type),
    apply: () => new RealDate(now()).toString(),
  });
}
