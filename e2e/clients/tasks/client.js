// An MCP client that counts what an agent would spend, and Slowlane's way
// through a round.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';

/** @typedef {import('@modelcontextprotocol/sdk/shared/transport.js').Transport} Transport */
/** @typedef {{client: Client, calls: number, read: number, written: number, call: (name: string, args: Record<string, unknown>) => Promise<string>}} Meter */

/** @param {Transport} transport @returns {Promise<Meter>} `read` counts the bytes of replies, `written` those of arguments. */
export async function connect(transport) {
  const client = new Client({ name: 'slowlane-tasks', version: '1' });
  await client.connect(transport);
  /** @type {Meter} */
  const meter = {
    client, calls: 0, read: 0, written: 0,
    async call(name, args) {
      const result = await client.callTool({ name, arguments: args });
      const text = /** @type {{text?: string}[]} */ (result.content).map((part) => part.text ?? '').join('\n');
      if (process.env.TASKS_TRACE) console.error(`>>> ${name} ${JSON.stringify(args)}\n${text}`);
      if (result.isError) throw new Error(`${name} ${JSON.stringify(args)}: ${text}`);
      meter.calls++;
      meter.read += Buffer.byteLength(text);
      meter.written += Buffer.byteLength(JSON.stringify(args));
      return text;
    },
  };
  return meter;
}

/** @param {Meter} meter @param {string} [sessionID] @returns {import('./tasks.js').Round} */
export const slowlaneRound = (meter, sessionID) => (steps, lookFor) => meter.call('interact', { session_id: sessionID, steps, query: lookFor.join('|') });
