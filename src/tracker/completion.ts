// Decides when a set is complete, and sends its `onComplete`. Any process may check at any time: a worker after a job,
// the worker that sweeps the queue, a send, a cancellation or a wait.

import { hash } from "node:crypto";
import { computeMessageBytes } from "../message/attributes.js";
import { createSendPipeline } from "../queue/send/send-pipeline.js";
import { getErrorMessage } from "../util/text.js";
import { addSample, createSample, isSampleDue, toJobCounts } from "./progress.js";
import type { JobCounts, SetRecord } from "./records.js";
import type { Repository } from "./repository.js";
import { findInterruptionTime, isSending } from "./set-state.js";
import { getJobCollection } from "./stores/store.js";

/** If the process that sends `onComplete` is killed, another one sends it after this long. */
const NOTIFY_LEASE_MS = 5000;

export async function fetchCounts({ store }: Repository, set: SetRecord): Promise<JobCounts> {
  return set.finalCounts ?? toJobCounts(await store.estimateCounts(getJobCollection(set.id)));
}

/** Completes `set` if every job has ended and its send is over. Resolves to its latest record. */
export async function checkCompletion(repository: Repository, set: SetRecord): Promise<SetRecord> {
  if (set.status === "complete") return set;
  const latest = set.finalCounts ? set : await recordFinalCounts(repository, set);
  if (!latest.finalCounts) return recordSample(repository, latest);
  return latest.status === "complete" ? latest : sendOnComplete(repository, latest);
}

async function recordFinalCounts(repository: Repository, set: SetRecord): Promise<SetRecord> {
  const { store, clock } = repository;
  const collection = getJobCollection(set.id);
  if (isSending(set, clock.epochMs()) || findInterruptionTime(set, clock.epochMs()) !== undefined) return set;
  if (await store.hasUnfinished(collection)) return set;
  const finalCounts = toJobCounts(await store.countRecords(collection));
  if (finalCounts.pending + finalCounts.running > 0) return set;
  return repository.updateSet(set, (current) => {
    if (current.revision !== set.revision || current.finalCounts) return undefined;
    const completedAt = clock.epochMs();
    const samples = addSample(current.samples, createSample(completedAt, finalCounts));
    const status = current.onComplete && !current.isNotified ? "open" : "complete";
    const completion = current.previousCompletion ?? { completedAt, samples };
    return { ...current, status, finalCounts, ...completion, previousCompletion: undefined };
  });
}

async function recordSample(repository: Repository, set: SetRecord): Promise<SetRecord> {
  const nowMs = repository.clock.epochMs();
  if (!isSampleDue(set.samples, nowMs)) return set;
  const sample = createSample(nowMs, await fetchCounts(repository, set));
  // A set that makes no progress costs no write.
  if (String(sample.slice(1)) === String(set.samples.at(-1)?.slice(1))) return set;
  return repository.updateSet(set, (current) =>
    !current.finalCounts && isSampleDue(current.samples, nowMs)
      ? { ...current, samples: addSample(current.samples, sample) }
      : undefined,
  );
}

/** The set becomes complete only after SQS has accepted the message, so a crash can repeat the message but not lose it. */
async function sendOnComplete(repository: Repository, set: SetRecord): Promise<SetRecord> {
  const nowMs = repository.clock.epochMs();
  let hasLease = false;
  const leased = await repository.updateSet(set, (current) => {
    hasLease = current.status === "open" && current.revision === set.revision && (current.notifyingUntil ?? 0) <= nowMs;
    return hasLease ? { ...current, notifyingUntil: nowMs + NOTIFY_LEASE_MS } : undefined;
  });
  if (!hasLease || !leased.onComplete) return leased;
  const { queueUrl, entry } = leased.onComplete;
  const queueClient = repository.getQueueClient(queueUrl);
  const MessageDeduplicationId = queueClient.isFifo ? hash("sha256", `${set.id} ${set.revision}`) : undefined;
  const bytes = computeMessageBytes(entry.MessageBody, entry.MessageAttributes);
  await createSendPipeline(queueClient).send({ entry: { ...entry, MessageDeduplicationId }, bytes, group: undefined });
  return repository.updateSet(set, (current) =>
    current.revision === set.revision ? { ...current, status: "complete", isNotified: true } : undefined,
  );
}

/** For a caller whose own work has succeeded. A worker or a wait checks again, so an error is only logged. */
export async function tryCheckCompletion(repository: Repository, set: SetRecord): Promise<void> {
  await checkCompletion(repository, set).catch((cause) => repository.logError(createCompletionError(set.key, cause)));
}

export function createCompletionError(name: string, cause: unknown): Error {
  return new Error(`Failed to check or complete the job set ${JSON.stringify(name)}. ${getErrorMessage(cause)}`, {
    cause,
  });
}
