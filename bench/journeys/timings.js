// Sets the timings of steps beside what the page measured of itself.
import { quantile, table, verdict } from "../measure.js";
import { slowlane } from "../servers.js";

/** @param {{url: string, told: Record<string, number>}} site @param {number} runs */
export async function measureTimings(site, runs) {
  const farm = await slowlane(["--warm", "1"]);
  const url = `${site.url}/known`;
  const median = (/** @type {number[]} */ values) => Math.round(quantile(values, 0.5));
  const worst = (/** @type {number[]} */ values) => Math.round(Math.max(...values.map(Math.abs)));
  /** Returns a step's duration in a session, and the page's own figure. @param {object} conditions @param {object[]} steps @param {boolean} profile */
  async function inSession(conditions, steps, profile) {
    const { id } = await farm.call("POST", "/v1/sessions", { url, ...conditions });
    const { results } = await farm.call("POST", `/v1/sessions/${id}/steps`, { steps: [...steps, { action: "wait", value: "The result" }, { action: "wait", value: 700 }], profile });
    await farm.call("DELETE", `/v1/sessions/${id}`);
    return { ms: results[0].duration_ms, known: site.told.duration };
  }
  const rows = [];
  let [met, inpMet] = [true, true];
  try {
    for (const cpu_rate of [1, 4]) {
      const conditions = { device: "mobile", network: "No Throttle", cpu_rate };
      for (const id of ["quick", "busy", "fetch", "timer", "chain", "work"]) {
        const steps = [{ action: "click", target: `#${id}` }];
        /** @type {Record<string, number>[]} */
        const taken = [];
        for (let run = 0; run < runs; run++) {
          site.told.inp = 0;
          const { report } = await farm.call("POST", "/v1/audits", { url, steps, ...conditions, wait_s: 120 });
          const [{ duration_ms, inp }] = report.journey;
          const own = { ...site.told };
          const session = await inSession(conditions, steps, false);
          taken.push({
            known: own.duration, audit: duration_ms - own.duration, session: session.ms - session.known, plain: session.ms,
            sampled: id === "work" ? (await inSession(conditions, steps, true)).ms : 0,
            inp: inp.value_ms - own.inp, phases: inp.input_delay_ms + inp.processing_ms + inp.presentation_ms - inp.value_ms,
          });
        }
        const of = (/** @type {string} */ key) => taken.map((t) => t[key]);
        met &&= Math.max(Math.abs(median(of("audit"))), Math.abs(median(of("session")))) <= Math.max(20, 0.05 * median(of("known")));
        inpMet &&= Math.max(worst(of("inp")), worst(of("phases"))) <= 8;
        rows.push([id, `${cpu_rate}x`, median(of("known")), `${median(of("audit"))} (${worst(of("audit"))})`, `${median(of("session"))} (${worst(of("session"))})`, worst(of("inp")), worst(of("phases"))]);
        if (id === "work") console.log(`At ${cpu_rate}x, a session's \`profile\` makes the step \`work\` take ${(median(of("sampled")) / median(of("plain"))).toFixed(2)}x as long.\n`);
      }
    }
  } finally {
    await farm.stop();
  }
  table([["Step", "CPU", "Known, ms", "Audit's error (worst)", "Session's error (worst)", "INP less web-vitals', worst", "Phases less INP, worst"], ...rows]);
  console.log(`Median durations within 5% or 20 ms: ${verdict(met)}. Every INP within 8 ms of web-vitals' and of its phases: ${verdict(inpMet)}.`);
}
