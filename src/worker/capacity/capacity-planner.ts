// Capacity is reserved before each poll, because a message's visibility timeout starts when it is received.

import type { SqsError } from "../../client/errors.js";
import { MAX_BATCH_ENTRIES } from "../../client/limits.js";
import type { UnsuccessfulOutcome } from "../../job/disposition.js";
import { computePollSize, type PollerSnapshot } from "../../receive/poller.js";
import type { RateLimitSnapshot } from "./rate-limiter.js";

/** Applies separately to the messages that wait for a slot, and to those that wait for their delete. */
const MAX_BUFFERED_BYTES = 16 * 2 ** 20;
const MAX_PENDING_DELETES = 3000;
/** A FIFO group runs one job in each round trip, so with its blocked messages the buffer may be this many times larger. */
const FIFO_BUFFER_FACTOR = 3;

export interface ConsumerSnapshot {
  readonly poller: PollerSnapshot;
  /** The queue's URL and attributes have been loaded. */
  readonly isReady: boolean;
  /** The count that SQS reported at the start, which may have been stale. */
  readonly initialVisibleCount: number;
  /** The latest error, while requests of that kind keep failing. */
  readonly receiveOutage: SqsError | undefined;
  readonly deleteOutage: SqsError | undefined;
  readonly receiveBatch: number;
  readonly runningCount: number;
  readonly waitingCount: number;
  /** The messages that wait for an earlier message of their FIFO group. */
  readonly blockedCount: number;
  readonly groupCount: number;
  readonly leaseCount: number;
  /** How many messages are worth buffering beyond the slots. */
  readonly prefetchCount: number;
  /** How many messages beyond the free slots will probably need no slot, because they are deferred or their group is saturated. */
  readonly skipAheadCount: number;
  /** When the circuit breaker allows the next message. Undefined while it is closed. */
  readonly circuitRetryAtMs: number | undefined;
  /** When the next poll may open, while polls find only groups that are at `concurrencyPerGroup`. */
  readonly throttledUntilMs: number | undefined;
  readonly lastFailure: UnsuccessfulOutcome | undefined;
}

export interface WorkerSnapshot {
  readonly nowMs: number;
  readonly queues: readonly ConsumerSnapshot[];
  /** How many handler calls can run at once. */
  readonly concurrency: number;
  readonly slotCount: number;
  /** The slots that no running or waiting message needs. It is negative while messages are prefetched. */
  readonly freeSlotCount: number;
  readonly waitingCount: number;
  /** How many messages are worth buffering beyond the slots, judged by the jobs of all queues. */
  readonly prefetchCount: number;
  /** How many more jobs `stopAfter.jobs` allows. It is 0 while `minFreeMemoryMb` allows none. */
  readonly remainingJobCount: number;
  readonly rateLimit: RateLimitSnapshot | undefined;
}

export interface PollCapacity {
  readonly maxMessages: number;
  /** If `maxMessages` is 0: the time after which there is capacity without any other change. */
  readonly retryInMs: number;
}

const NO_CAPACITY: PollCapacity = { maxMessages: 0, retryInMs: Number.POSITIVE_INFINITY };

/**
 * Sizes one more poll of the queue at `queueIndex`. `requestedCount` is how many slots the open polls have reserved.
 * `share` is the fraction of the free slots that a poll for long jobs may take, when other queues compete for them.
 */
export function computePollCapacity(
  worker: WorkerSnapshot,
  queueIndex: number,
  requestedCount: number,
  share = 1,
  canPrefetch = true,
): PollCapacity {
  const queue = worker.queues[queueIndex] as ConsumerSnapshot;
  const { poller, receiveBatch } = queue;
  // With several queues, a larger buffer would distort their shares.
  const bufferFactor = worker.queues.length === 1 ? FIFO_BUFFER_FACTOR : 1;
  const maxBufferedCount = Math.floor(
    Math.min(bufferFactor * queue.prefetchCount, MAX_BUFFERED_BYTES / poller.messageBytes),
  );
  const maxPrefetchCount = Math.min(queue.prefetchCount, maxBufferedCount - queue.blockedCount);
  const isPrefetching = canPrefetch && !worker.rateLimit && queue.circuitRetryAtMs === undefined;
  const prefetchCount = isPrefetching ? Math.max(0, maxPrefetchCount) : 0;
  const maxSkipAheadCount = Math.min(queue.skipAheadCount, Math.floor(MAX_BUFFERED_BYTES / poller.messageBytes));
  const skipAheadCount = worker.freeSlotCount > 0 ? maxSkipAheadCount : 0;
  const capacity = worker.freeSlotCount - requestedCount + Math.max(prefetchCount, skipAheadCount);
  // While messages are prefetched, the poll can wait until it can request a full batch.
  if (capacity < Math.max(1, Math.min(prefetchCount, receiveBatch, poller.preferredBatchSize))) return NO_CAPACITY;
  const fairCount = prefetchCount > 0 ? capacity : Math.ceil(capacity * share);
  const pollSize = Math.min(computePollSize(poller, capacity), receiveBatch, fairCount);
  return applyLimits(worker, queue, requestedCount, pollSize);
}

/** Sizes a probe: a poll for one message from a queue that is probably empty. */
export function computeProbeCapacity(
  worker: WorkerSnapshot,
  queueIndex: number,
  requestedCount: number,
  needsSlot: boolean,
): PollCapacity {
  const queue = worker.queues[queueIndex] as ConsumerSnapshot;
  const hasCapacity = worker.freeSlotCount > requestedCount || (!needsSlot && queue.waitingCount === 0);
  const pollSize = queue.throttledUntilMs === undefined ? 1 : queue.receiveBatch;
  return hasCapacity ? applyLimits(worker, queue, requestedCount, pollSize) : NO_CAPACITY;
}

/** Whether so many settled messages wait for SQS's confirmation that the worker must receive no more. */
export function hasDeleteBackpressure({ slotCount }: WorkerSnapshot, queue: ConsumerSnapshot): boolean {
  const maxCountByBytes = Math.max(MAX_BATCH_ENTRIES, MAX_BUFFERED_BYTES / queue.poller.messageBytes);
  const pendingCount = queue.leaseCount - queue.waitingCount - queue.runningCount;
  return pendingCount >= Math.min(slotCount + MAX_PENDING_DELETES, maxCountByBytes);
}

/** If messages become large while polls are open, `surplusCount` messages beyond the slots can far exceed the limit. */
export function exceedsBufferLimit(surplusCount: number, messageBytes: number): boolean {
  return surplusCount * messageBytes > 2 * MAX_BUFFERED_BYTES;
}

/** Reduces `pollSize` to what `stopAfter`, backpressure, the circuit breaker and the rate limits allow. */
export function applyLimits(
  worker: WorkerSnapshot,
  queue: ConsumerSnapshot,
  requestedCount: number,
  pollSize: number,
): PollCapacity {
  const { nowMs, rateLimit } = worker;
  let maxMessages = Math.min(pollSize, worker.remainingJobCount - worker.waitingCount - requestedCount);
  if (maxMessages < 1 || !queue.isReady || hasDeleteBackpressure(worker, queue)) return NO_CAPACITY;
  if (queue.circuitRetryAtMs !== undefined) {
    if (queue.poller.requestedCount + queue.waitingCount > 0) return NO_CAPACITY;
    if (nowMs < queue.circuitRetryAtMs) return { maxMessages: 0, retryInMs: Math.ceil(queue.circuitRetryAtMs - nowMs) };
    maxMessages = 1;
  }
  if (queue.throttledUntilMs !== undefined) {
    if (queue.poller.requestedCount > 0) return NO_CAPACITY;
    if (nowMs < queue.throttledUntilMs) return { maxMessages: 0, retryInMs: Math.ceil(queue.throttledUntilMs - nowMs) };
  }
  if (!rateLimit) return { maxMessages, retryInMs: 0 };
  const { tokenCount, tokensPerMs, maxTokenCount, minPollSize } = rateLimit;
  const requiredCount = requestedCount + Math.min(maxMessages, minPollSize);
  if (tokenCount >= requiredCount)
    return { maxMessages: Math.min(maxMessages, Math.floor(tokenCount) - requestedCount), retryInMs: 0 };
  if (requiredCount > maxTokenCount) return NO_CAPACITY;
  return { maxMessages: 0, retryInMs: Math.ceil((requiredCount - tokenCount) / tokensPerMs) };
}
