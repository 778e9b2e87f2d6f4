// The page's form of a tracker's records. Times are epoch times in ms.

import type { JobSetStatus, RegisteredWorker, TrackedJob } from "../../tracker/view-types.js";

export interface JobSetView
  extends Pick<JobSetStatus, "name" | "state" | "counts" | "queues" | "perSecond" | "secondsLeft"> {
  createdAtMs: number;
  completedAtMs: number | undefined;
}

export type OutcomeSample = { epochMs: number } & Omit<JobSetStatus["history"][number], "time">;

export interface JobPage {
  rows: TrackedJobRow[];
  /** The `afterIndex` of the next page, if there is one. */
  nextIndex: number | undefined;
  refreshMs: number;
}

export interface TrackedJobRow extends Pick<TrackedJob, "key" | "status" | "attemptCount" | "durationMs" | "progress"> {
  /** The start of the first of these fields that the job has. A running job shows only `note` or `body`. */
  preview: { field: "note" | "error" | "resultError" | "result" | "body"; text: string } | undefined;
}

/** `body`, `result` and `checkpoint` are JSON, or else plain text. */
export interface TrackedJobView extends Omit<TrackedJob, "body" | "result" | "checkpoint" | "startedAt"> {
  body: string | undefined;
  result: string | undefined;
  checkpoint: string | undefined;
  startedAtMs: number | undefined;
}

export interface RegisteredWorkerView extends Omit<RegisteredWorker, "startedAt" | "seenAt" | "jobs"> {
  seenAtMs: number;
  jobs: (Omit<RegisteredWorker["jobs"][number], "startedAt"> & { runningMs: number })[];
}
