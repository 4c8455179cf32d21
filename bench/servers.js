// Starts and stops the two farms that the Node benchmarks measure.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const root = path.resolve(import.meta.dirname, "..");
const token = "bench";

/**
 * @typedef {object} Server
 * @property {number} pid
 * @property {number} warm how many browsers it starts ahead
 * @property {string} url
 * @property {Record<string, string>} env what points the command line to it
 * @property {string} endpoint the WebSocket that leases on connect
 * @property {(method: string, route: string, body?: object) => Promise<any>} call
 * @property {() => Promise<void>} stop
 */

/** @param {() => Promise<boolean>} done */
export async function until(done) {
  for (const start = Date.now(); !(await done().catch(() => false)); await sleep(50)) {
    if (Date.now() - start > 60_000) throw new Error(`timed out: ${done}`);
  }
}

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {net.AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * @param {(dir: string, port: number) => import("node:child_process").ChildProcess} launch
 * @param {string} readyRoute
 * @param {number} [warm]
 * @returns {Promise<Server>}
 */
async function start(launch, readyRoute, warm = 0) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "bench-"));
  const port = await freePort();
  const child = launch(dir, port);
  const exited = once(child, "exit");
  const url = `http://127.0.0.1:${port}`;
  /** @type {Server} */
  const server = {
    pid: child.pid ?? 0,
    warm,
    url,
    env: { SLOWLANE_URL: url, SLOWLANE_TOKEN: token },
    endpoint: `ws://127.0.0.1:${port}/chromium?token=${token}`,
    async call(method, route, body) {
      const reply = await fetch(url + route, { method, body: body && JSON.stringify(body), headers: { Authorization: `Bearer ${token}` } });
      if (!reply.ok) throw new Error(`${method} ${route}: ${await reply.text()}`);
      return reply.json();
    },
    async stop() {
      child.kill();
      await exited;
      fs.rmSync(dir, { recursive: true, force: true });
    },
  };
  await until(() => server.call("GET", readyRoute)).catch(async (error) => {
    await server.stop();
    throw error;
  });
  return server;
}

export const binary = path.join(root, "bin/slowlane");

/** @param {string[]} flags with --warm */
export const slowlane = (flags) =>
  start(
    (dir, port) =>
      spawn(binary, ["up", "--listen", `127.0.0.1:${port}`, "--token", token, "--data-dir", dir, "--log-level", "error", ...flags], {
        stdio: ["ignore", "ignore", "inherit"],
      }),
    "/v1/health",
    Number(flags[flags.indexOf("--warm") + 1]),
  );

/** Runs a copy of browserless, laid out as its image has it, on the installed chromium. */
export const browserless = () =>
  start((dir, port) => {
    const modules = path.join(root, "bench/node_modules");
    const home = path.join(dir, "browserless");
    fs.cpSync(path.join(modules, "@browserless.io/browserless"), home, { recursive: true, dereference: true });
    fs.symlinkSync(modules, path.join(dir, "node_modules"));
    fs.mkdirSync(path.join(home, "node_modules"), { recursive: true });
    for (const name of ["playwright-core", "puppeteer-core"]) {
      if (!fs.existsSync(path.join(home, "node_modules", name))) fs.symlinkSync(path.join(modules, name), path.join(home, "node_modules", name));
    }
    for (const other of ["chrome", "edge", "firefox", "webkit"]) fs.rmSync(path.join(home, "build/routes", other), { recursive: true, force: true });

    process.env.PLAYWRIGHT_BROWSERS_PATH = path.join(dir, "browsers");
    const expected = createRequire(path.join(home, "build/index.js"))("playwright-core").chromium.executablePath();
    fs.mkdirSync(path.dirname(expected), { recursive: true });
    fs.symlinkSync(execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(), expected);
    return spawn(process.execPath, ["build/index.js"], {
      cwd: home,
      stdio: "ignore",
      env: { ...process.env, HOST: "127.0.0.1", PORT: String(port), TOKEN: token, CONCURRENT: "8", DEBUG: "-*", TMPDIR: dir },
    });
  }, `/config?token=${token}`);
