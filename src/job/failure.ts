import type { Message } from "../message/message.js";
import { formatClause, getErrorMessage } from "../util/text.js";
import { type Disposition, formatDisposition } from "./disposition.js";

export interface Failure<T> {
  /** A message and not a `Job`, because its body may be invalid. */
  job: Message<T>;
  /** The handler's error, the abort reason or the decoding error. */
  error: unknown;
  durationMs: number;
  /** Undefined if the message is being dead-lettered, or its lease was lost. */
  retryInSeconds: number | undefined;
  /** "postponed" after a `RetryAfter`. */
  outcome: "failed" | "postponed";
  /** A sentence that states what happens to the message next. */
  next: string;
  /** A log line with the job's ID, the error and `next`. */
  summary: string;
}

export function createFailure<T>(
  job: Message<T>,
  error: unknown,
  durationMs: number,
  disposition: Disposition,
): Failure<T> {
  const outcome = disposition.kind === "postpone" ? "postponed" : "failed";
  const next = formatDisposition(disposition);
  return {
    job: { ...job },
    error,
    durationMs,
    retryInSeconds: "delaySeconds" in disposition ? disposition.delaySeconds : undefined,
    outcome,
    next,
    summary: formatFailureSummary({ job, outcome, next }, getErrorMessage(error)),
  };
}

export function formatFailureSummary(
  { job, outcome, next }: Pick<Failure<unknown>, "job" | "outcome" | "next">,
  reason: string,
): string {
  const prefix = `${formatJob(job)} ${outcome === "postponed" ? "was postponed" : "failed"} on attempt ${job.receiveCount}`;
  return `${prefix}: ${formatClause(reason, 2000)}. ${next}`;
}

/** Such as "job 3f9c… (launch 4711)", with the set and the key of a tracked job. */
export function formatJob({ id, jobSet }: Pick<Message, "id" | "jobSet">): string {
  return jobSet ? `job ${id} (${formatClause(`${jobSet.name} ${jobSet.key}`, 200)})` : `job ${id}`;
}
