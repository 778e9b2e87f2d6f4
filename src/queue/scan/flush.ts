import { describeQueue } from "../../client/description.js";
import { hasCode } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import type { Message } from "../../message/message.js";
import { parseState } from "../../message/state.js";
import { invokeSafely } from "../../util/callbacks.js";
import { sleep } from "../../util/clock.js";
import { assertKnownKeys } from "../../util/options.js";
import type { SendRecorder } from "../send/send-recorder.js";
import { getDepth } from "../stats/queue-stats.js";
import type { ScanResult } from "./coverage.js";
import type { ScanPlan, ScanSource } from "./scan.js";
import { validateTracker } from "./scan-tracker.js";
import { createSelection } from "./selection.js";
import { type RemovalOptions, SnapshotScan } from "./snapshot-scan.js";

export interface FlushOptions<T = unknown> extends RemovalOptions<T> {
  /** Calls PurgeQueue, which also deletes in-flight and delayed messages, then waits 60 s until sending is safe. */
  purge?: boolean | undefined;
  /** Called with each batch before its deletion. If it throws, that batch stays and the flush rejects. */
  beforeDelete?: ((messages: Message<T>[]) => unknown) | undefined;
  /** With `purge`, it is called each second after the purge, and `secondsLeft` is the time until sending is safe. */
  onProgress?: ((progress: { deleted: number; seen: number; secondsLeft?: number }) => void) | undefined;
}

export interface FlushResult extends ScanResult {
  /** With `purge`, SQS's count just before it. With `dryRun`, the number that would have been deleted. */
  deleted: number;
}

/** For this long, a purge may delete new messages and SQS rejects a second purge. */
const PURGE_DURATION_MS = 60_000;
const PURGE_RETRY_MS = 5000;
const SCAN_OPTION_KEYS = ["filter", "max", "sentBefore", "dryRun", "beforeDelete"] as const;

export async function flushQueue<T>(
  source: ScanSource<T>,
  options: FlushOptions<T>,
  laterSends: SendRecorder,
): Promise<FlushResult> {
  assertKnownKeys("flush option", options, [...SCAN_OPTION_KEYS, "force", "purge", "tracker", "onProgress", "signal"]);
  const { dryRun, purge, beforeDelete, onProgress, signal } = options;
  const tracker = validateTracker(options.tracker);
  if (purge) {
    const conflict = SCAN_OPTION_KEYS.find((key) => (options[key] ?? false) !== false);
    if (conflict) throw new TypeError(`purge: true cannot be combined with ${conflict}`);
    return purgeAndWait(source.queueClient, options);
  }
  const plan: ScanPlan<T> = {
    selection: createSelection(options),
    shouldDelete: !dryRun,
    signal,
    onProgress: (deleted, seen) => onProgress?.({ deleted, seen }),
    async visit(selected) {
      if (dryRun) return selected;
      await beforeDelete?.(selected.map(({ message }) => message));
      const references = selected.flatMap(({ raw }) => parseState(raw)?.jobSet ?? []);
      await Promise.all(references.map((reference) => tracker?.recordFlush(reference)));
      return selected;
    },
  };
  const { completedCount, ...coverage } = await new SnapshotScan(source, plan, laterSends, options.sentBefore).run();
  return { deleted: completedCount, ...coverage };
}

async function purgeAndWait<T>(queueClient: QueueClient, options: FlushOptions<T>): Promise<FlushResult> {
  const { onProgress, signal } = options;
  const { clock, log } = queueClient.client;
  const deleted = await startPurge(queueClient, signal).catch((error) => {
    signal?.throwIfAborted();
    throw error;
  });
  const endMs = clock.monotonicMs() + PURGE_DURATION_MS;
  for (let remainingMs = PURGE_DURATION_MS; remainingMs > 0; remainingMs = endMs - clock.monotonicMs()) {
    const secondsLeft = Math.round(remainingMs / 1000);
    invokeSafely("onProgress", () => onProgress?.({ deleted, seen: 0, secondsLeft }), log);
    await sleep(clock, Math.min(1000, remainingMs), signal);
    signal?.throwIfAborted();
  }
  return { deleted, remaining: 0 };
}

/** Waits for an earlier purge to end. Resolves to the depth just before this one. */
async function startPurge(queueClient: QueueClient, signal: AbortSignal | undefined): Promise<number> {
  for (let waitedMs = 0; ; waitedMs += PURGE_RETRY_MS) {
    const { stats } = await describeQueue(queueClient, { signal });
    signal?.throwIfAborted();
    try {
      await queueClient.call("PurgeQueue", {}, { signal });
      return getDepth(stats);
    } catch (error) {
      if (!hasCode(error, "PurgeQueueInProgress") || waitedMs > 2 * PURGE_DURATION_MS) throw error;
    }
    await sleep(queueClient.client.clock, PURGE_RETRY_MS, signal);
  }
}
