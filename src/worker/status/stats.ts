import type { RequestKind } from "../../receive/request-policy.js";
import { mapValues, sumBy } from "../../util/collections.js";

export interface WorkerStats {
  /** How many jobs can run at once. In a batch worker, that is all the jobs of all its batches. */
  concurrency: number;
  running: number;
  /** Received and not yet started. */
  waiting: number;
  succeeded: number;
  /** Failed attempts, those that ended in a dead letter included. */
  failed: number;
  /** Postponed with `RetryAfter`. */
  postponed: number;
  deadLettered: number;
  /** Returned to the queue unfinished, without a failure. */
  released: number;
  leasesLost: number;
  /** Finished, but SQS never confirmed the delete, so they may run again. */
  undeleted: number;
  /** Aborted at the stop, with handlers that had not ended. Their messages return when their leases expire. */
  abandoned: number;
  requests: Record<RequestKind, number>;
}

export type ConsumerStats = Omit<WorkerStats, "concurrency" | "running">;

export function sumConsumerStats(allStats: readonly ConsumerStats[]): ConsumerStats {
  const { requests, ...counts } = allStats[0] as ConsumerStats;
  return {
    ...mapValues(counts, (_, name) => sumBy(allStats, (stats) => stats[name as keyof typeof counts])),
    requests: mapValues(requests, (_, kind) => sumBy(allStats, (stats) => stats.requests[kind as RequestKind])),
  } as ConsumerStats;
}
