// What each client checks. The session has 400 ms of latency, and SITE serves testdata/lease.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const { SITE: site = "", SLOWLANE_CDP_URL: cdpURL = "" } = process.env;
export const port = Number(process.env.SLOWLANE_CDP_PORT);

/** @param {unknown} ms how long the page saw a request take */
export const assertThrottled = (ms) => assert.ok(Number(ms) >= 350, `a request took ${ms} ms`);

/** The test removes TMPDIR. */
export const newDirectory = () => mkdtempSync(join(tmpdir(), "files"));

/** What files.html offers as a download. */
const report = "0123456789".repeat(500_000) + "end";

/** Writes files to upload, and says how files.html describes them. */
export function filesToUpload() {
  const folder = join(newDirectory(), "papers");
  mkdirSync(join(folder, "old"), { recursive: true });
  const paths = [join(folder, "big one.txt"), join(folder, "old", "empty.txt")];
  writeFileSync(paths[0], report);
  writeFileSync(paths[1], "");
  return { folder, paths, asFiles: "big one.txt 5000003 end,empty.txt 0 ", asFolder: "papers/big one.txt 5000003 end,papers/old/empty.txt 0 " };
}

/** @param {string} path */
export const assertIsReport = (path) => assert.ok(readFileSync(path, "utf8") === report, `${path} is not the report`);

/** @param {() => unknown} check is repeated until it does not throw */
export async function eventually(check) {
  for (const deadline = Date.now() + 60_000; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}
