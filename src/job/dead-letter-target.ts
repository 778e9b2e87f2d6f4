import { parseAddress } from "../client/address.js";
import type { RedrivePolicy } from "../client/description.js";
import { QueueClient } from "../client/queue-client.js";
import type { Queue } from "../queue/queue.js";
import { QueueAttributeCache } from "../receive/queue-attribute-cache.js";
import { createOptionError } from "../util/options.js";

/** A queue, its name, URL or ARN, or true for the target of the source's redrive policy. */
export type DeadLetterTarget = Queue | string | true;

/**
 * Returns the client of the queue that `target` names, or undefined if `target` is true and there is no `redrivePolicy`.
 * A bare name is resolved in the account and region of `source`, whatever the client's own defaults are.
 */
export async function resolveDeadLetterTarget(
  source: QueueClient,
  target: DeadLetterTarget,
  redrivePolicy?: RedrivePolicy,
): Promise<QueueClient | undefined> {
  if (target === true) return redrivePolicy && source.resolveRelatedQueue(redrivePolicy.deadLetterArn);
  if (typeof target !== "string") return target.queueClient;
  const address = parseAddress(target);
  if (address.name !== target) return new QueueClient(source.client, address);
  return source.resolveRelatedQueue(new URL(target, (await source.resolveTarget()).queueUrl).href);
}

/** Throws if `target` does not exist or is `source` itself, so that a worker fails at its start and not at its first dead letter. */
export async function validateDeadLetterTarget(
  source: QueueClient,
  target: DeadLetterTarget,
  attributes: QueueAttributeCache,
  signal: AbortSignal,
): Promise<void> {
  const queueClient = await resolveDeadLetterTarget(source, target, attributes.redrivePolicy);
  if (!queueClient) {
    const cause = attributes.description ? "has none" : "denies sqs:GetQueueAttributes";
    const rule = `needs a queue's name here, or a redrive policy, and ${source.name} ${cause}`;
    throw createOptionError({ option: "deadLetter", rule });
  }
  if (target === true) return;
  if (typeof target === "string") await new QueueAttributeCache(queueClient).load({ signal });
  await queueClient.resolveTargetOnce({ signal });
  if (await queueClient.isSameQueue(source))
    throw createOptionError({ option: "deadLetter", rule: "must be another queue" });
}
