// The public form of a tracker's records. The web page imports this module, so it must not depend on Node.

import type { JobCounts, JobStatus } from "./statuses.js";

export interface TrackedJob<Body = unknown, Result = unknown> {
  key: string;
  status: JobStatus;
  /** Undefined if the input was too large to store. */
  body: Body | undefined;
  /** The attempts of all its sends. */
  attemptCount: number;
  /** The `id` of the worker of the latest attempt, which `startedAt`, `durationMs`, `progress` and `note` also describe. */
  worker: string | undefined;
  startedAt: Date | undefined;
  durationMs: number | undefined;
  progress: number | undefined;
  note: string | undefined;
  checkpoint: unknown;
  result: Result | undefined;
  /** Why the result of a job that succeeded was not stored. */
  resultError: string | undefined;
  /** The last failure, or why the job is missing. */
  error: string | undefined;
  /** Increases in the order of the input. Pass it as `afterIndex` to continue a listing. */
  index: number;
}

export interface ProgressEstimate {
  /** Jobs that succeed or fail in a second. Undefined until it has been measured, and while no job ends. */
  perSecond: number | undefined;
  secondsLeft: number | undefined;
}

export interface JobSetStatus extends ProgressEstimate {
  name: string;
  /** After an "interrupted" send, the set cannot complete until it is sent again or cancelled. */
  state: "sending" | "interrupted" | "working" | "complete";
  counts: JobCounts;
  queues: string[];
  /** The fields of the bodies, in the order of the input. An empty name stands for a body that is not an object. */
  columns: readonly string[];
  createdAt: Date;
  completedAt: Date | undefined;
  /** The counts of ended jobs over time, since the set was last complete. */
  history: ({ time: Date } & Pick<JobCounts, "succeeded" | "failed" | "cancelled" | "missing">)[];
}

export interface RegisteredWorker {
  id: string;
  /** A "dead" worker has stopped renewing its record. */
  status: "active" | "stopped" | "dead";
  host: string;
  pid: number;
  /** The version of sqs-crew. */
  version: string;
  queues: readonly string[];
  concurrency: number;
  runningCount: number;
  /** The oldest 50 running jobs. */
  jobs: { id: string; queue: string; jobSet?: string | undefined; key?: string | undefined; startedAt: Date }[];
  startedAt: Date;
  seenAt: Date;
}
