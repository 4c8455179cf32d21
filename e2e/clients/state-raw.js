// Saves a session's state while Playwright is connected, which must not notice.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const cdpURL = process.argv[2];
const browser = await chromium.connectOverCDP(cdpURL);
const [context] = browser.contexts();
let opened = 0;
context.on("page", () => opened++);
const reply = await fetch(`${process.env.SLOWLANE_URL}/v1/sessions/${new URL(cdpURL).pathname.split("/").pop()}/state`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.SLOWLANE_TOKEN}` },
});
assert.equal(reply.status, 201);
await context.newPage();
assert.equal(opened, 1);
await browser.close();
