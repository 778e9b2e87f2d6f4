import type { CallOptions } from "../../client/client.js";
import type { QueueStats } from "../../client/description.js";
import { SqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { invokeSafely } from "../../util/callbacks.js";
import { sleep } from "../../util/clock.js";
import { assertKnownKeys, validateNumber } from "../../util/options.js";
import { type DepthEstimate, DepthRateEstimator } from "./depth-rate-estimator.js";
import { fetchCombinedStats, getDepth } from "./queue-stats.js";

/** SQS's counts can lag by a minute. */
export const DEFAULT_QUIET_SECONDS = 60;
/** A single failed request is normal, so `onError` is called only after this many consecutive failures. */
const FAILURES_TO_REPORT = 3;
/** A longer gap between samples restarts the `quietSeconds` period. One request timeout is shorter. */
const MAX_SAMPLE_GAP_MS = 20_000;

export interface DrainedOptions {
  /** How long the counts must stay at 0. Default 60, since they can lag by that much. */
  quietSeconds?: number | undefined;
  /** The interval between samples. Default 1. */
  intervalSeconds?: number | undefined;
  onProgress?: ((progress: DrainedProgress) => void) | undefined;
  /** Called once per outage, while polling continues. By default the error is logged. */
  onError?: ((error: SqsError) => void) | undefined;
  /** Rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface DrainedProgress extends QueueStats, DepthEstimate {
  /** How long the counts have been at 0. */
  quietForSeconds: number;
}

/**
 * Resolves when all `queues` have been empty for `quietSeconds`. It reads only their counts, and receives no messages.
 * `onSample` runs with each sample, and its rejection fails that sample.
 */
export async function waitUntilDrained(
  queues: QueueClient | readonly QueueClient[],
  options: DrainedOptions = {},
  onSample?: (options: CallOptions) => Promise<void>,
): Promise<void> {
  assertKnownKeys("drained option", options, ["quietSeconds", "intervalSeconds", "onProgress", "onError", "signal"]);
  const { onProgress, onError = (error) => log.write("warn", error.message, { err: error }), signal } = options;
  const quietMs = validateNumber("quietSeconds", options.quietSeconds ?? DEFAULT_QUIET_SECONDS, 0, 86_400) * 1000;
  const intervalMs = validateNumber("intervalSeconds", options.intervalSeconds ?? 1, 0.1, 3600) * 1000;
  const queueClients = [queues].flat();
  const { clock, log } = (queueClients[0] as QueueClient).client;
  const estimator = new DepthRateEstimator();
  let emptySinceMs: number | undefined;
  let lastSampleMs = clock.monotonicMs();
  let failureCount = 0;

  for (; ; await sleep(clock, intervalMs, signal)) {
    signal?.throwIfAborted();
    const requestedAtMs = clock.monotonicMs();
    let stats: QueueStats;
    try {
      [stats] = await Promise.all([fetchCombinedStats(queueClients, { signal }), onSample?.({ signal })]);
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof SqsError && error.retryable)) throw error;
      if (++failureCount === FAILURES_TO_REPORT) invokeSafely("onError", () => onError(error), log);
      continue;
    }

    const depth = getDepth(stats);
    const gapMs = requestedAtMs - lastSampleMs;
    lastSampleMs = clock.monotonicMs();
    if (depth > 0) emptySinceMs = undefined;
    else if (emptySinceMs === undefined || gapMs > intervalMs + MAX_SAMPLE_GAP_MS) emptySinceMs = lastSampleMs;
    // Only subtract a short outage: under constant throttling, restarting the period each time would never finish.
    else if (failureCount > 0) emptySinceMs += gapMs;
    failureCount = 0;

    const emptyForMs = Math.max(0, requestedAtMs - (emptySinceMs ?? requestedAtMs));
    // A depth of 0 may predate the batch, and would distort the rate.
    const estimate = depth > 0 ? estimator.add(lastSampleMs, depth) : {};
    invokeSafely("onProgress", () => onProgress?.({ ...stats, ...estimate, quietForSeconds: emptyForMs / 1000 }), log);
    if (depth === 0 && emptyForMs >= quietMs) return;
  }
}
