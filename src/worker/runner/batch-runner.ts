import { MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { type Outcome, skipSuccessors } from "../../job/disposition.js";
import { PermanentError } from "../../job/errors.js";
import type { Job } from "../../job/job.js";
import { type JobAttempt, SUCCEEDED } from "../../job/job-attempt.js";
import { validateBatchResult } from "../../job/validate-handler.js";
import { getExternalBodyBytes } from "../../message/pointer.js";
import type { Runner } from "./runner.js";

/** A batch is full at about this size, whatever its number of jobs. */
const MAX_BATCH_BYTES = 64 * MAX_MESSAGE_BYTES;

export interface BatchJob<T = unknown> extends Job<T> {
  /** Fails only this job, as if its own handler had thrown `error`. Call it before the batch handler returns. */
  readonly fail: (error?: unknown) => void;
}

/** Returning deletes every job except those marked with `fail`; throwing retries them all. */
export type BatchHandler<T = unknown> = (jobs: BatchJob<T>[]) => unknown;

/** While a batch fills, its messages stay in the receive buffer, under their leases. */
export function createBatchRunner<T>(
  handler: BatchHandler<T>,
  size: number,
  waitMs: number,
  isFifo: boolean,
): Runner<T> {
  const getCallSize = (messageBytes: number): number => Math.min(size, Math.ceil(MAX_BATCH_BYTES / messageBytes));
  return {
    maxCallSize: size,
    fillTimeoutMs: waitMs,
    invoke: (attempts) => invokeBatch(handler, attempts, isFifo),
    getCallSize,
    countReservedSlots: ({ waitingCount }) => waitingCount,
    take(buffer, { nowMs, maxJobs }, canFill, messageBytes) {
      const callSize = Math.min(getCallSize(messageBytes), maxJobs);
      if (canFill && nowMs < buffer.firstReadyAtMs + waitMs && !buffer.hasReady(callSize)) return [];
      let [jobCount, externalBytes] = [0, 0];
      return buffer.takeMany(nowMs, ({ decoded }) => {
        if (decoded?.kind === "external") externalBytes += getExternalBodyBytes(decoded.message.rawAttributes);
        return ++jobCount === callSize || externalBytes >= MAX_BATCH_BYTES;
      });
    },
  };
}

async function invokeBatch<T>(
  handler: BatchHandler<T>,
  attempts: readonly JobAttempt<T>[],
  isFifo: boolean,
): Promise<Outcome[]> {
  const initialOutcomes = getOutcomes(attempts, isFifo);
  const runnable = attempts.filter((_, index) => initialOutcomes[index] === SUCCEEDED);
  if (runnable.length === 0) return initialOutcomes;
  let hasReturned = false;
  const jobs = runnable.map((attempt) => {
    const fail = (error: unknown = new Error("The handler called job.fail")): void => {
      if (hasReturned)
        throw new Error(`job.fail was called too late for job ${attempt.message.id}: its handler had returned`);
      attempt.failure ??= { kind: "threw", error };
    };
    return Object.assign(attempt.createJob(), { fail });
  });
  try {
    validateBatchResult(
      await handler(jobs),
      runnable.map(({ message }) => message),
      runnable.filter(({ failure }) => failure).length,
    );
  } catch (thrown) {
    const isShared = runnable.length > 1;
    // One job may have caused a `PermanentError`, which must not dead-letter the others.
    const error = thrown instanceof PermanentError ? new Error(thrown.message, { cause: thrown }) : thrown;
    // The checkpoint of one job can end the call, which is no failure of the others.
    const interruption = runnable.find(
      ({ failure }) => failure?.kind === "interrupted" && failure.error === thrown,
    )?.failure;
    for (const attempt of runnable) attempt.failure ??= interruption ?? { kind: "threw", error, isShared };
  }
  hasReturned = true;
  return getOutcomes(attempts, isFifo);
}

function getOutcomes<T>(attempts: readonly JobAttempt<T>[], isFifo: boolean): Outcome[] {
  const outcomes = attempts.map(({ failure }) => failure ?? SUCCEEDED);
  return isFifo ? skipSuccessors(outcomes, attempts) : outcomes;
}
