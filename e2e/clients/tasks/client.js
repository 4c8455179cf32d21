// Counts what an agent would spend on an MCP client, and takes Slowlane through a round.

/** @typedef {{calls: number, read: number, written: number, call: (name: string, args: Record<string, unknown>) => Promise<string>}} Meter */

/**
 * @param {import("@modelcontextprotocol/sdk/client/index.js").Client} client
 * @returns {Meter} `read` counts the bytes of replies, `written` those of arguments.
 */
export function meter(client) {
  return {
    calls: 0, read: 0, written: 0,
    async call(name, args) {
      const result = await client.callTool({ name, arguments: args });
      const text = /** @type {{text?: string}[]} */ (result.content).map((part) => part.text ?? "").join("\n");
      if (process.env.TASKS_TRACE) console.error(`>>> ${name} ${JSON.stringify(args)}\n${text}`);
      if (result.isError) throw new Error(`${name} ${JSON.stringify(args)}: ${text}`);
      this.calls++;
      this.read += Buffer.byteLength(text);
      this.written += Buffer.byteLength(JSON.stringify(args));
      // Slowlane answers a long call with a job.
      return text.startsWith('{"job_id"') ? this.call("observe", { what: "job", job_id: JSON.parse(text).job_id }) : text;
    },
  };
}

/** @param {Meter} spent @param {string} [sessionID] @returns {import("./tasks.js").Round} */
export const slowlaneRound = (spent, sessionID) => (steps, lookFor) => spent.call("interact", { session_id: sessionID, steps, query: lookFor.join("|") });
