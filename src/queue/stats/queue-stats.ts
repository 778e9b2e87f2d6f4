import type { CallOptions } from "../../client/client.js";
import { describeQueue, describeQueueOnce, type QueueStats } from "../../client/description.js";
import { hasCode, isAccessDenied, type SqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { sumBy } from "../../util/collections.js";

const MAX_CONCURRENT_QUEUES = 25;

export interface QueueSnapshot extends QueueStats {
  queue: string;
  /** Has no counts if the dead-letter queue does not exist or access is denied. */
  deadLetter?: { queue: string; maxReceives: number } & Partial<QueueStats>;
}

/** Called for each queue that does not exist or denies access. */
type OnUnreadable = (error: SqsError) => void;

export function getDepth({ visible, inFlight, delayed }: QueueStats): number {
  return visible + inFlight + delayed;
}

/** The dead-letter queue's whole depth, since a scan makes its messages in flight. Undefined if absent or unreadable. */
export function getDeadLetterCount({ deadLetter }: QueueSnapshot): number | undefined {
  return deadLetter?.visible === undefined ? undefined : getDepth(deadLetter as QueueStats);
}

/** Fetches the counts of a queue and of its redrive policy's target. */
export async function fetchQueueSnapshot(queueClient: QueueClient, onUnreadable: OnUnreadable): Promise<QueueSnapshot> {
  const { stats, redrivePolicy } = await describeQueue(queueClient);
  if (!redrivePolicy) return { queue: queueClient.name, ...stats };
  const target = queueClient.resolveRelatedQueue(redrivePolicy.deadLetterArn);
  const description = await catchUnreadable(describeQueue(target), onUnreadable);
  const deadLetter = { queue: target.name, maxReceives: redrivePolicy.maxReceives, ...description?.stats };
  return { queue: queueClient.name, ...stats, deadLetter };
}

/** Omits unreadable queues: ListQueues includes recently deleted queues, and those that deny access. */
export async function fetchQueueSnapshots(
  queueClients: readonly QueueClient[],
  onUnreadable: OnUnreadable,
): Promise<QueueSnapshot[]> {
  const fetchSnapshot = (queueClient: QueueClient): Promise<QueueSnapshot | undefined> =>
    catchUnreadable(fetchQueueSnapshot(queueClient, onUnreadable), onUnreadable);
  const snapshots: (QueueSnapshot | undefined)[] = [];
  for (let start = 0; start < queueClients.length; start += MAX_CONCURRENT_QUEUES) {
    snapshots.push(...(await Promise.all(queueClients.slice(start, start + MAX_CONCURRENT_QUEUES).map(fetchSnapshot))));
  }
  return snapshots.filter((snapshot) => snapshot !== undefined);
}

/** Sums the queues' counts. Does not retry, so that the caller can detect an outage. */
export async function fetchCombinedStats(
  queueClients: readonly QueueClient[],
  options: CallOptions,
): Promise<QueueStats> {
  const descriptions = await Promise.all(queueClients.map((queueClient) => describeQueueOnce(queueClient, options)));
  const sumStat = (name: keyof QueueStats): number => sumBy(descriptions, ({ stats }) => stats[name]);
  return { visible: sumStat("visible"), inFlight: sumStat("inFlight"), delayed: sumStat("delayed") };
}

async function catchUnreadable<T>(request: Promise<T>, onUnreadable: OnUnreadable): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (!hasCode(error, "QueueDoesNotExist") && !isAccessDenied(error)) throw error;
    onUnreadable(error);
  }
}
