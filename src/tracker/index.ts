// The entry point "sqs-crew/tracker": job sets, and the registry of workers.

export { TrackerError } from "./errors.js";
export type { JobSet, ListJobsOptions, ReportOptions } from "./job-set.js";
export { openTracker, type TrackerOptions } from "./open.js";
export type { JobCounts, JobStatus } from "./records.js";
export type { JobSetSendOptions, JobSetSendResult } from "./send/job-set-send.js";
export type { JobKey } from "./send/keys.js";
export type { Tracker } from "./tracker.js";
export type { JobSetStatus, RegisteredWorker, TrackedJob } from "./view-types.js";
export type { WaitOptions } from "./wait.js";
