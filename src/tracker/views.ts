// Converts a tracker's records to their public form.

import { parseAddress } from "../client/address.js";
import { fetchCounts } from "./completion.js";
import { parseStoredBody } from "./job-input.js";
import { estimateProgress } from "./progress.js";
import type { JobRecord, SetRecord, WorkerRecord } from "./records.js";
import type { Repository } from "./repository.js";
import { findInterruptionTime, isSending } from "./set-state.js";
import type { JobSetStatus, RegisteredWorker, TrackedJob } from "./view-types.js";
import { WORKER_TIMEOUT_MS } from "./worker/registration.js";

export function toTrackedJob(job: JobRecord): TrackedJob {
  const { key, status, attemptCount, worker, durationMs, progress, note, resultError, error, index } = job;
  return {
    key,
    status,
    body: parseStoredBody(job),
    attemptCount,
    worker,
    startedAt: toDate(job.startedAt),
    durationMs,
    progress,
    note,
    checkpoint: job.checkpoint && JSON.parse(job.checkpoint.text),
    result: job.result && JSON.parse(job.result),
    resultError,
    error,
    index,
  };
}

export async function fetchSetStatus(repository: Repository, set: SetRecord): Promise<JobSetStatus> {
  const counts = await fetchCounts(repository, set);
  const nowMs = repository.clock.epochMs();
  return {
    name: set.key,
    state: getSetState(set, nowMs),
    counts,
    ...estimateProgress(set.samples, counts, nowMs),
    queues: set.queueUrls.map((queueUrl) => parseAddress(queueUrl).name),
    columns: set.columns,
    createdAt: new Date(set.createdAt),
    completedAt: toDate(set.completedAt),
    history: set.samples.map(([atMs, succeeded, failed, cancelled, missing]) => {
      return { time: new Date(atMs), succeeded, failed, cancelled, missing };
    }),
  };
}

function getSetState(set: SetRecord, nowMs: number): JobSetStatus["state"] {
  if (set.finalCounts) return "complete";
  if (isSending(set, nowMs)) return "sending";
  return findInterruptionTime(set, nowMs) === undefined ? "working" : "interrupted";
}

export function toRegisteredWorker(worker: WorkerRecord, nowMs: number): RegisteredWorker {
  const { key, status, host, pid, version, queues, concurrency, runningCount } = worker;
  return {
    id: key,
    status: status === "active" && nowMs - worker.seenAt > WORKER_TIMEOUT_MS ? "dead" : status,
    host,
    pid,
    version,
    queues,
    concurrency,
    runningCount,
    jobs: worker.jobs.map((job) => ({ ...job, startedAt: new Date(job.startedAt) })),
    startedAt: new Date(worker.startedAt),
    seenAt: new Date(worker.seenAt),
  };
}

function toDate(epochMs: number | undefined): Date | undefined {
  return epochMs === undefined ? undefined : new Date(epochMs);
}
