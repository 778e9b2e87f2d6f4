import type { SqsError } from "../client/errors.js";
import type { MessageFields } from "../message/message.js";
import { isError } from "../util/errors.js";
import type { Backoff } from "./backoff.js";
import { FatalError, JobAborted, PermanentError, RetryAfter } from "./errors.js";

/** How an attempt ended without success. */
export type UnsuccessfulOutcome =
  /** `isShared` means that the handler failed for a whole batch, so another job may be the cause. */
  | { kind: "threw" | "aborted"; error: unknown; isShared?: boolean }
  /** The job was ended for a reason outside it, before it had its full time. */
  | { kind: "interrupted"; error: unknown }
  /** The message could not be decoded. If `error.retryable` is true, the schema or S3 failed and it may be valid. */
  | { kind: "invalid"; error: SqsError }
  /** An earlier job of its FIFO group failed in the same batch. */
  | { kind: "skipped"; error?: undefined }
  | TrackerOutcome;

export type DiscardReason = "cancelled" | "finished" | "superseded";

/** The tracker's record decides what happens to the message, whether or not its job has run. */
export type TrackerOutcome =
  /** The message is deleted: its key is cancelled, has finished through another message, or was sent again. */
  | { kind: "discarded"; reason: DiscardReason; error?: undefined }
  /** Another attempt holds the key, so the message is released. */
  | { kind: "blocked"; delaySeconds: number; error?: undefined };

export type Outcome = { kind: "succeeded"; error?: undefined } | UnsuccessfulOutcome;

/** What to do with a message whose job did not succeed. */
export type Disposition =
  | { kind: "retry" | "postpone"; delaySeconds: number }
  /** A retry under the same lease, which uses no receive. */
  | { kind: "hold"; delaySeconds: number }
  | { kind: "deadLetter"; queueName: string }
  /** There is no dead-letter queue, but the job's set has its input, so the message is deleted. */
  | { kind: "recordFailure" }
  /** The job of a failed batch runs again alone, so that its last attempts are its own. */
  | { kind: "isolate" }
  /** The queue's redrive policy moves the message on its next receive. */
  | { kind: "exhausted" }
  /** The job did not fail: it was interrupted. */
  | { kind: "release" }
  /** The lease has expired, so another consumer may hold the message. */
  | { kind: "lost" };

/** The state of a message when its job ends. */
export interface DeliveryState {
  /** The number that the backoff receives. */
  readonly attemptNumber: number;
  readonly isHeld: boolean;
  /** SQS dead-letters the message instead of delivering it again. */
  readonly isLastReceive: boolean;
  /** Any failure now moves the message, without waiting for the redrive policy. */
  readonly isOutOfAttempts: boolean;
  /** Undefined if there is no dead-letter queue, or the message cannot be copied to it. */
  readonly deadLetterQueueName: string | undefined;
  /** The queue has no dead-letter queue, and a tracker stores all that is needed to send the job again. */
  readonly canRecordFailure?: boolean;
  readonly maxDelaySeconds: number;
  /** Whether a failed job waits for its retry under its lease. If that is false for 0, it is false for any delay. */
  readonly shouldHold?: (delaySeconds: number) => boolean;
}

export function decideDisposition(outcome: UnsuccessfulOutcome, state: DeliveryState, backoff: Backoff): Disposition {
  const { error } = outcome;
  if (!state.isHeld) return { kind: "lost" };
  if (isInterruption(outcome)) return { kind: "release" };
  const isPostponed = error instanceof RetryAfter;
  if (state.deadLetterQueueName && !isPostponed && (state.isOutOfAttempts || error instanceof PermanentError)) {
    return { kind: "deadLetter", queueName: state.deadLetterQueueName };
  }
  if (state.canRecordFailure && error instanceof PermanentError) return { kind: "recordFailure" };
  if (isPostponed) return { kind: "postpone", delaySeconds: Math.min(error.seconds, state.maxDelaySeconds) };
  if (state.isLastReceive && !state.shouldHold?.(0)) return { kind: "exhausted" };
  const delaySeconds = Math.min(backoff(state.attemptNumber, error), state.maxDelaySeconds);
  if (state.shouldHold?.(delaySeconds)) return { kind: "hold", delaySeconds };
  // A release would dead-letter the job and its successors, so a backoff that outlasts the lease is omitted.
  return state.isLastReceive ? { kind: "hold", delaySeconds: 0 } : { kind: "retry", delaySeconds };
}

/** A job that follows a failure in its FIFO group is skipped, even if the handler has processed it. */
export function skipSuccessors(
  outcomes: readonly Outcome[],
  attempts: readonly { message: MessageFields }[],
): Outcome[] {
  const failedGroupIds = new Set<string | undefined>();
  return outcomes.map((outcome, index) => {
    const groupId = attempts[index]?.message.groupId;
    if (failedGroupIds.has(groupId)) return { kind: "skipped" };
    if (outcome.kind !== "succeeded" && outcome.kind !== "discarded") failedGroupIds.add(groupId);
    return outcome;
  });
}

export function formatDisposition(disposition: Disposition): string {
  if ("delaySeconds" in disposition) return `Next attempt in ${disposition.delaySeconds} s.`;
  if (disposition.kind === "deadLetter") return `Moving it to ${disposition.queueName}.`;
  if (disposition.kind === "recordFailure") return "Its job set records it as failed, and can send it again.";
  if (disposition.kind === "isolate") return "Its batch failed, so it now runs alone.";
  if (disposition.kind === "exhausted") return "That was its last receive: SQS will move it to the dead-letter queue.";
  return "SQS will deliver it again.";
}

/** Whether the host, and not the message, may have caused `outcome`. */
export function countsTowardCircuitBreaker(outcome: UnsuccessfulOutcome): boolean {
  if (outcome.kind === "invalid") return outcome.error.retryable;
  return !isInterruption(outcome) && !(outcome.error instanceof PermanentError || outcome.error instanceof RetryAfter);
}

export function getFatalError({ kind, error }: Outcome): FatalError | undefined {
  return kind === "threw" && error instanceof FatalError ? error : undefined;
}

/** Whether `outcome` is the failure of a batch, which its other jobs may have caused. */
export function isSharedFailure(outcome: Outcome): boolean {
  return "isShared" in outcome && outcome.isShared === true && countsTowardCircuitBreaker(outcome);
}

export function isInterruption({ kind, error }: UnsuccessfulOutcome): boolean {
  if (kind === "skipped" || kind === "interrupted" || kind === "discarded" || kind === "blocked") return true;
  // Node's APIs wrap the reason of a signal, such as `job.stopping`, in an AbortError.
  const reason = isError(error) && error.name === "AbortError" ? error.cause : error;
  return error instanceof FatalError || (reason instanceof JobAborted && reason.code === "Shutdown");
}

export function isTrackerOutcome(outcome: Outcome): outcome is TrackerOutcome {
  return outcome.kind === "discarded" || outcome.kind === "blocked";
}
