// A set's counts over time, and the estimate of its remaining time.

import { sumBy } from "../util/collections.js";
import { JOB_STATUSES, type JobCounts, type Sample } from "./records.js";
import type { StatusCounts } from "./stores/store.js";
import type { ProgressEstimate } from "./view-types.js";

const MAX_SAMPLES = 120;
const MIN_SAMPLE_INTERVAL_MS = 2000;
const MIN_RATE_SPAN_MS = 1000;

/** An estimate that has missed a write can be negative. */
export function toJobCounts(statusCounts: StatusCounts): JobCounts {
  const entries = JOB_STATUSES.map((status) => [status, Math.max(0, statusCounts[status] ?? 0)] as const);
  return { total: sumBy(entries, ([, count]) => count), ...Object.fromEntries(entries) } as JobCounts;
}

export function createSample(nowMs: number, { succeeded, failed, cancelled, missing }: JobCounts): Sample {
  return [nowMs, succeeded, failed, cancelled, missing];
}

/** The interval grows with the time that the samples span. */
export function isSampleDue(samples: readonly Sample[], nowMs: number): boolean {
  const [firstAtMs, lastAtMs] = [samples[0]?.[0] ?? 0, samples.at(-1)?.[0] ?? 0];
  return nowMs - lastAtMs >= Math.max(MIN_SAMPLE_INTERVAL_MS, (lastAtMs - firstAtMs) / MAX_SAMPLES);
}

export function addSample(samples: readonly Sample[], sample: Sample): Sample[] {
  return [...(samples.length < MAX_SAMPLES ? samples : samples.filter((_, index) => index % 2 === 0)), sample];
}

export function estimateProgress(samples: readonly Sample[], counts: JobCounts, nowMs: number): ProgressEstimate {
  const countWorked = ([, succeeded, failed]: Sample): number => succeeded + failed;
  // The time before the first job ended says nothing about the rate.
  const working = samples.filter((sample) => countWorked(sample) > countWorked(samples[0] as Sample));
  // The later half of the run, so that the rate follows a fleet that grows or shrinks.
  const midpointMs = ((working[0]?.[0] ?? 0) + nowMs) / 2;
  const baseline = working.findLast(([atMs]) => atMs <= midpointMs);
  const workedCount = baseline ? counts.succeeded + counts.failed - countWorked(baseline) : 0;
  const spanMs = nowMs - (baseline?.[0] ?? nowMs);
  const remainingCount = counts.pending + counts.running;
  if (workedCount <= 0 || remainingCount === 0 || spanMs < MIN_RATE_SPAN_MS)
    return { perSecond: undefined, secondsLeft: undefined };
  const perSecond = (workedCount * 1000) / spanMs;
  return { perSecond, secondsLeft: remainingCount / perSecond };
}
