import type { SdkClient } from "./sdk-client.js";

type Agent = { maxSockets: number };
type RequestHandler = { httpHandlerConfigs?(): { httpAgent?: Agent; httpsAgent?: Agent } };

/** By agent, because several clients can share one. */
const pollCounts = new WeakMap<Agent, { openCount: number; peakCount: number }>();

/**
 * Keeps the `maxSockets` of the SDK's agents raised by the most polls that were open at once, so that no delete or
 * heartbeat waits behind a long poll. Lowering it again would close idle connections. Returns the function to call
 * when the poll has ended.
 */
export function reservePollSocket({ config }: SdkClient): () => void {
  const { requestHandler } = config as { requestHandler?: RequestHandler };
  const { httpAgent, httpsAgent } = requestHandler?.httpHandlerConfigs?.() ?? {};
  const allCounts = [httpAgent, httpsAgent].flatMap((agent) => {
    if (!agent) return [];
    const counts = pollCounts.getOrInsert(agent, { openCount: 0, peakCount: 0 });
    if (++counts.openCount > counts.peakCount) {
      counts.peakCount++;
      agent.maxSockets++;
    }
    return [counts];
  });
  return () => {
    for (const counts of allCounts) counts.openCount--;
  };
}
