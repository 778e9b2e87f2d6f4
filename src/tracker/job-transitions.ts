// The state machine of a job's record, as pure functions.
//
// A send makes a key pending. A claim makes it running, under a token that only that attempt knows. The attempt's end
// makes it succeeded, failed, or pending for a retry. A cancellation ends an unfinished key, and so does the evidence
// that its message is gone, which makes it missing. A later send makes a failed, cancelled or missing key pending under
// the next generation. A failed or missing key also runs again if its message arrives after all, as after a redrive.

import type { RawMessage } from "../client/api.js";
import type { TrackerOutcome } from "../job/disposition.js";
import type { AttemptEnd } from "../job/tracking.js";
import { MAX_REASON_LENGTH } from "../message/copy.js";
import { getSentAtMs } from "../message/state.js";
import { truncateText } from "../util/text.js";
import { CANCELLABLE_STATUSES, type JobRecord, type SetRecord } from "./records.js";

export function isUnfinished({ status }: JobRecord): boolean {
  return status === "pending" || status === "running";
}

export function cancelJob(job: JobRecord): JobRecord {
  return CANCELLABLE_STATUSES.includes(job.status) ? { ...job, status: "cancelled" } : job;
}

export function applySetCancellation(job: JobRecord, set: SetRecord): JobRecord {
  const isCancelled = job.sendNumber <= set.cancelledSendNumber && (job.revivedAt ?? 0) <= (set.cancelledAt ?? 0);
  return isCancelled ? cancelJob(job) : job;
}

/** Returns the reason why the message `raw`, of `generation`, must not start an attempt. */
export function findClaimRejection(
  job: JobRecord,
  raw: RawMessage,
  generation: number,
  nowMs: number,
): TrackerOutcome | undefined {
  if (job.generation !== generation) return { kind: "discarded", reason: "superseded" };
  if (job.status === "cancelled") return { kind: "discarded", reason: "cancelled" };
  if (job.status === "succeeded" || (job.status === "failed" && isDuplicateOfFailure(job, raw)))
    return { kind: "discarded", reason: "finished" };
  const remainingMs = job.status === "running" ? (job.claim?.expiresAt ?? 0) - nowMs : 0;
  return remainingMs > 0 ? { kind: "blocked", delaySeconds: Math.ceil(remainingMs / 1000) } : undefined;
}

/** If the failed message itself returns, it has not been dead-lettered, and deleting it would lose it. */
function isDuplicateOfFailure({ failedMessage }: JobRecord, raw: RawMessage): boolean {
  return failedMessage !== undefined && raw.MessageId !== failedMessage.id && getSentAtMs(raw) < failedMessage.failedAt;
}

/** Returns the reason why the attempt with `token` may no longer write the record. */
export function findClaimLoss(
  job: JobRecord | undefined,
  raw: RawMessage,
  generation: number,
  token: string,
  nowMs: number,
): TrackerOutcome | undefined {
  // The set was deleted, which the next delivery reports.
  if (!job) return { kind: "blocked", delaySeconds: 0 };
  if (job.claim?.token === token && job.status !== "cancelled") return undefined;
  return findClaimRejection(job, raw, generation, nowMs) ?? { kind: "blocked", delaySeconds: 0 };
}

export function startAttempt(job: JobRecord, claim: JobRecord["claim"], worker: string, nowMs: number): JobRecord {
  const attemptCount = job.attemptCount + 1;
  return {
    ...reviveJob(job, "running", nowMs),
    claim,
    worker,
    attemptCount,
    startedAt: nowMs,
    durationMs: undefined,
    progress: undefined,
    note: undefined,
  };
}

/** Gives `job` an unfinished `status`, whether or not it has ended. */
export function reviveJob(job: JobRecord, status: "pending" | "running", nowMs: number): JobRecord {
  return { ...job, status, revivedAt: isUnfinished(job) ? job.revivedAt : nowMs };
}

export function endAttempt(job: JobRecord, attemptEnd: AttemptEnd, messageId: string, nowMs: number): JobRecord {
  const { status } = attemptEnd;
  const ended = { ...job, status, durationMs: Math.max(0, nowMs - (job.startedAt ?? nowMs)) };
  if (status === "succeeded") {
    const { text: result, error: resultError } = attemptEnd.result;
    return { ...ended, progress: 1, result, resultError, error: undefined, checkpoint: undefined };
  }
  const error = attemptEnd.error === undefined ? job.error : truncateText(attemptEnd.error, MAX_REASON_LENGTH);
  if (status === "pending")
    return { ...ended, error, releasedAt: nowMs, dueAt: nowMs + (attemptEnd.delaySeconds ?? 0) * 1000 };
  return { ...ended, error, failedMessage: { id: messageId, failedAt: attemptEnd.serverEpochMs } };
}

/** The error of the last attempt is kept, because it may be why SQS dead-lettered the job. */
export function markMissing(job: JobRecord, reason: string): JobRecord {
  const error = job.error === undefined ? reason : `${reason} The last error was: ${job.error}`;
  return { ...job, status: "missing", error: truncateText(error, MAX_REASON_LENGTH) };
}
