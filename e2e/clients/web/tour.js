// Usage: tour.js CHROME PART, where PART names a file of stops beside this one. Uses the web page as a person would, and prints what went wrong at each stop.
// With WEB_SCREENSHOTS=DIR it also saves every view in light, in dark and on a narrow screen.
import { close, faults, shots, visitor } from "./rig.js";

const page = await visitor();
const report = [];
for (const [name, stop] of Object.entries(/** @type {Record<string, (page: unknown) => Promise<void>>} */ ((await import(`./${process.argv[3]}.js`)).stops))) {
  const began = Date.now();
  const failure = await stop(page).then(() => null, (error) => String(error.stack));
  report.push({ name, ms: Date.now() - began, faults: [...faults.splice(0), ...(failure ? [failure] : [])] });
  if (failure && shots) await page.screenshot({ path: `${shots}/failure.png` });
  if (failure) break; // Each stop begins where the last one ended.
}
await close();
console.log(JSON.stringify(report, null, 1));
