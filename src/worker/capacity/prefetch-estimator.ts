import { MAX_BATCH_ENTRIES } from "../../client/limits.js";

/** For slower jobs, a round trip is too small a fraction of the job to justify prefetching. */
const MAX_JOB_MS = 1000;
/** A message is prefetched only if it is expected to start within this time. */
const HORIZON_MS = 1000;
const MAX_PREFETCH_COUNT = 1500;
/** Each success allows one prefetched message for every `SLOTS_PER_PREFETCH` slots, up to `MAX_PREFETCH_PER_SUCCESS`. */
const SLOTS_PER_PREFETCH = 25;
const MAX_PREFETCH_PER_SUCCESS = 4;
const SHORT_WINDOW_JOBS = 50;
/** A rare slow job must affect the estimate for longer. */
const LONG_WINDOW_JOBS = 500;

/** Estimates from job durations how many messages to buffer beyond the slots. */
export class PrefetchEstimator {
  #successCount = 0;
  #recentMeanMs = 0;
  #longTermMeanMs = 0;
  #longTermMeanSquare = 0;

  constructor(public slotCount: number) {}

  computeCount(pollMs = HORIZON_MS): number {
    // A buffered message most likely waits for a slow job, so each job is weighted by its duration.
    const slotWaitMs = this.#longTermMeanSquare / (this.#longTermMeanMs || 1) / this.slotCount;
    if (this.#successCount === 0 || this.#recentMeanMs > MAX_JOB_MS || slotWaitMs > HORIZON_MS) return 0;
    const jobsPerMs = this.slotCount / Math.max(this.#recentMeanMs, 0.001);
    return Math.floor(
      Math.min(
        // Covers several round trips, because responses are short and durations vary.
        MAX_BATCH_ENTRIES + 4 * pollMs * jobsPerMs,
        HORIZON_MS * jobsPerMs,
        // One fast job is weak evidence: the next may take an hour. With many slots, a few slow jobs block nothing.
        (this.#successCount - 1) * Math.min(MAX_PREFETCH_PER_SUCCESS, Math.ceil(this.slotCount / SLOTS_PER_PREFETCH)),
        MAX_BATCH_ENTRIES * (this.slotCount + 1),
        MAX_PREFETCH_COUNT,
      ),
    );
  }

  recordSuccess(durationMs: number): void {
    const weight = 1 / Math.min(++this.#successCount, LONG_WINDOW_JOBS);
    this.#recentMeanMs += (durationMs - this.#recentMeanMs) / Math.min(this.#successCount, SHORT_WINDOW_JOBS);
    this.#longTermMeanMs += (durationMs - this.#longTermMeanMs) * weight;
    this.#longTermMeanSquare += (durationMs ** 2 - this.#longTermMeanSquare) * weight;
  }

  reset(): void {
    this.#successCount = 0;
  }
}
