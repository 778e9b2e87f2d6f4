import { applySetCancellation, isUnfinished } from "../job-transitions.js";
import { isRetryable, type JobRecord, type JobStatus, type RetryableStatus, type SetRecord } from "../records.js";
import { hashBody } from "./keys.js";

/** Why a send enqueues a key. "unconfirmed" means that an interrupted send may not have enqueued it. */
export type EnqueueReason = "new" | RetryableStatus | "unconfirmed";
type SkippedStatus = Exclude<JobStatus, RetryableStatus>;

export type EnqueueDecision =
  { kind: "enqueue"; reason: EnqueueReason; generation: number } | { kind: "skip" | "conflict"; status: SkippedStatus };

export interface DecisionCounts {
  /** The sent jobs, by what their keys were before. */
  enqueued: Record<EnqueueReason, number>;
  /** The inputs that were not sent. A "duplicate" repeats an input that this send has enqueued. */
  skipped: Record<SkippedStatus | "duplicate", number>;
}

export function createDecisionCounts(): DecisionCounts {
  return {
    enqueued: { new: 0, failed: 0, cancelled: 0, missing: 0, unconfirmed: 0 },
    skipped: { succeeded: 0, pending: 0, running: 0, duplicate: 0 },
  };
}

/** `set` is the record from the start of the send. The message of a job that has waited since `lostBeforeMs` is gone. */
export function decideEnqueue(
  stored: JobRecord | undefined,
  bodyHash: string,
  set: SetRecord,
  lostBeforeMs: number,
): EnqueueDecision {
  if (!stored) return { kind: "enqueue", reason: "new", generation: 1 };
  const job = applySetCancellation(stored, set);
  const { status, claim, generation } = job;
  if (isRetryable(status)) return { kind: "enqueue", reason: status, generation: generation + 1 };
  const isSameBody = job.bodyHash === bodyHash || (job.text !== undefined && hashBody(job.text) === bodyHash);
  const confirmedCount = set.openSends[job.sendNumber]?.confirmedCount ?? Number.POSITIVE_INFINITY;
  // With the same generation, whichever message arrives first runs, so a FIFO group keeps its order.
  if (status === "pending" && !claim && job.inputIndex >= confirmedCount)
    return { kind: "enqueue", reason: "unconfirmed", generation: isSameBody ? generation : generation + 1 };
  if (isUnfinished(job) && (status === "running" ? (claim?.expiresAt ?? 0) : job.releasedAt) <= lostBeforeMs)
    return { kind: "enqueue", reason: "missing", generation: generation + 1 };
  return { kind: isSameBody ? "skip" : "conflict", status };
}

export function formatConflict(key: string, status: SkippedStatus): string {
  const remediation =
    status === "succeeded" ? "use another key or job set to run it again" : "cancel it first to replace its body";
  return `the key ${JSON.stringify(key)} ${status === "succeeded" ? "has" : "is"} ${status} with another body; ${remediation}`;
}

/** `positions` names two inputs of one send, such as "lines 2 and 4". */
export function formatInputConflict(key: string, positions: string): string {
  return `${positions} have the key ${JSON.stringify(key)} and different bodies`;
}
