// The web page imports this module, so it must not depend on Node.

export const JOB_STATUSES = ["pending", "running", "succeeded", "failed", "cancelled", "missing"] as const;
export type JobStatus = (typeof JOB_STATUSES)[number];
export type JobCounts = Readonly<Record<"total" | JobStatus, number>>;

export const RETRYABLE_STATUSES = ["failed", "cancelled", "missing"] as const;
export type RetryableStatus = (typeof RETRYABLE_STATUSES)[number];

/** Whether a later send enqueues a key with `status` again. */
export function isRetryable(status: JobStatus): status is RetryableStatus {
  return RETRYABLE_STATUSES.includes(status as RetryableStatus);
}

/** A missing job is cancelled too, because its message may still arrive. */
export const CANCELLABLE_STATUSES: readonly JobStatus[] = ["pending", "running", "missing"];

export function getEndedCount({ total, pending, running }: JobCounts): number {
  return total - pending - running;
}
