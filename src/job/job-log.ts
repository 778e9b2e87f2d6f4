// The log entries of jobs, for workers and Lambda. Each is named after its worker event.

import type { MessageFields } from "../message/message.js";
import { formatDuration } from "../util/format.js";
import type { Log, LogFields } from "../util/log.js";
import type { Discard, Interruption } from "./attempt-events.js";
import { type Failure, formatJob } from "./failure.js";

type JobIdentity = Pick<MessageFields, "id" | "queue" | "receiveCount" | "jobSet">;

/** An error that does not stop processing. `jobId` is set if it concerns one job. */
export type ProcessingError = Error & { readonly jobId?: string };

export function createProcessingError(jobId: string, message: string, cause: unknown): ProcessingError {
  return Object.assign(new Error(message, { cause }), { jobId });
}

export function getLogFields({ id, queue, receiveCount, jobSet }: JobIdentity, fields?: LogFields): LogFields {
  return {
    jobId: id,
    queue,
    attempt: receiveCount,
    ...(jobSet && { jobSet: jobSet.name, key: jobSet.key }),
    ...fields,
  };
}

export function formatStart(job: JobIdentity): string {
  return `${formatJob(job)} started${formatAttempt(job)}`;
}

export function formatSuccess(job: JobIdentity, durationMs: number): string {
  return `${formatJob(job)} succeeded in ${formatDuration(durationMs)}${formatAttempt(job)}`;
}

export function logStart(log: Log, job: JobIdentity): void {
  log.write("debug", formatStart(job), getLogFields(job, { event: "started" }));
}

export function logSuccess(log: Log, job: JobIdentity, durationMs: number): void {
  const fields = { event: "succeeded", durationMs: Math.round(durationMs) };
  log.write("debug", formatSuccess(job, durationMs), getLogFields(job, fields));
}

export function logFailure(log: Log, failure: Failure<unknown>): void {
  const { job, outcome, summary, error, durationMs, retryInSeconds } = failure;
  const fields = getLogFields(job, { event: outcome, durationMs: Math.round(durationMs), retryInSeconds });
  if (outcome === "postponed") log.write("info", summary, fields);
  else log.write("error", summary, { ...fields, err: error });
}

export function logInterruption(log: Log, { job, error, summary }: Interruption<unknown>): void {
  log.write("warn", summary, getLogFields(job, { event: "interrupted", err: error }));
}

export function logDiscard(log: Log, { job, reason, summary }: Discard<unknown>): void {
  log.write("info", summary, getLogFields(job, { event: "discarded", reason }));
}

/** At the level "info", because the entry of the failure already names the dead-letter queue. */
export function logDeadLetter(log: Log, job: JobIdentity, deadLetterQueue: string): void {
  log.write(
    "info",
    `${formatJob(job)} is in ${deadLetterQueue}`,
    getLogFields(job, { event: "deadLettered", deadLetterQueue }),
  );
}

export function logError(log: Log, error: ProcessingError): void {
  log.write("error", error.message, { event: "error", jobId: error.jobId, err: error });
}

function formatAttempt({ receiveCount }: JobIdentity): string {
  return receiveCount > 1 ? ` on attempt ${receiveCount}` : "";
}
