// The last step of encoding, just before the request. It needs SQS's clock or the queue's settings, so it is asynchronous.

import type { SendEntry } from "../client/api.js";
import { MAX_MESSAGE_BYTES, MIN_SIZE_LIMIT_BYTES } from "../client/limits.js";
import type { QueueClient } from "../client/queue-client.js";
import { computeMessageBytes } from "./attributes.js";
import { computeDelaySeconds } from "./run-at.js";

/** A symbol, so that it is not serialized. */
export const FINALIZATION = Symbol("finalization");

export type EncodedEntry = SendEntry & {
  [FINALIZATION]?: {
    readonly runAtMs: number | undefined;
    /** The attributes to omit if the message is too large, in descending priority. */
    readonly optionalAttributes: readonly string[] | undefined;
  };
};

export function needsFinalization(entry: EncodedEntry): boolean {
  return entry[FINALIZATION] !== undefined;
}

/** Never rejects: if a request fails, the local clock applies and no attribute is omitted. */
export async function finalizeEntries(entries: readonly EncodedEntry[], queueClient: QueueClient): Promise<void> {
  const { client } = queueClient;
  if (!client.hasResponded && entries.some((entry) => entry[FINALIZATION]?.runAtMs !== undefined))
    await requestServerTime(queueClient).catch(() => {});
  for (const entry of entries) {
    const { runAtMs, optionalAttributes } = entry[FINALIZATION] ?? {};
    if (optionalAttributes) await omitAttributesToFit(entry, optionalAttributes, queueClient);
    // A delay of 0 is sent too, to override the queue's.
    if (runAtMs !== undefined) entry.DelaySeconds = computeDelaySeconds(runAtMs - client.getLatestEpochMs());
  }
}

/** Any response has SQS's time, even a denial. */
async function requestServerTime(queueClient: QueueClient): Promise<void> {
  await queueClient.resolveTargetOnce();
  if (!queueClient.client.hasResponded)
    await queueClient.attempt("GetQueueAttributes", { AttributeNames: ["QueueArn"] });
}

async function omitAttributesToFit(
  entry: SendEntry,
  names: readonly string[],
  queueClient: QueueClient,
): Promise<void> {
  const getBytes = (): number => computeMessageBytes(entry.MessageBody, entry.MessageAttributes);
  if (getBytes() <= MIN_SIZE_LIMIT_BYTES) return;
  const limit = await queueClient.getAttribute("MaximumMessageSize").catch(() => undefined);
  for (const name of names.toReversed()) {
    if (getBytes() <= (Number(limit) || MAX_MESSAGE_BYTES)) return;
    const { [name]: _omitted, ...attributes } = entry.MessageAttributes ?? {};
    entry.MessageAttributes = Object.keys(attributes).length > 0 ? attributes : undefined;
  }
}
