import { sumBy } from "../../util/collections.js";
import {
  applyLimits,
  computePollCapacity,
  computeProbeCapacity,
  type WorkerSnapshot,
} from "../capacity/capacity-planner.js";
import type { QueueSelectionState } from "./queue-selection-state.js";
import type { PollPlan } from "./queue-selector.js";

/** Each further queue with short jobs allows this many prefetched messages per slot, from queues with unknown jobs. */
const PREFETCH_PER_SLOT = 2;

/**
 * Drains a backlog on many queues in strict order, where confirming that each is empty would take longer than its jobs.
 *
 * Once the open polls of a queue cover the count that SQS reported, the next queue is prefetched. Its jobs still start
 * only after the confirmation, so the confirmations overlap. Counts can be stale, so they are used only after one has
 * proved exact, and only while no queue exceeds its own.
 */
export class ReadAheadPlanner {
  /** The queues that have been empty, or have exceeded their count. */
  readonly #queuesWithoutCount = new Set<QueueSelectionState>();
  #hasExactCount = false;

  constructor(private readonly queues: readonly QueueSelectionState[]) {}

  /** Returns whether reading ahead is possible now. */
  update(worker: WorkerSnapshot): boolean {
    const queues = this.queues.filter(({ snapshot }) => snapshot.isReady);
    for (const queue of queues) {
      const remainingCount = getRemainingCount(queue);
      if (this.#queuesWithoutCount.has(queue) || (remainingCount >= 0 && !queue.detector.isConfirmedEmpty)) continue;
      this.#queuesWithoutCount.add(queue);
      this.#hasExactCount ||= remainingCount === 0 && queue.receivedCount > 0;
    }
    const unconfirmedQueues = queues.filter(({ isEmptyUnconfirmed }) => isEmptyUnconfirmed);
    return (
      this.#hasExactCount &&
      worker.prefetchCount > 0 &&
      unconfirmedQueues.length > 0 &&
      // A FIFO group would block the polls that cover its messages.
      unconfirmedQueues.every((queue) => !this.#queuesWithoutCount.has(queue) && queue.groupCount === 0)
    );
  }

  /** The first queue whose confirmation is pending. If a limit prevents its polls, it blocks nothing. */
  getLastStartableIndex(): number | undefined {
    return this.queues.find((queue) => queue.isEmptyUnconfirmed && queue.requestedCount > 0)?.index;
  }

  /** Yields the possible polls in order of preference. */
  *generateCandidates(worker: WorkerSnapshot): Generator<PollPlan> {
    let requestedCount = 0;
    for (const queue of this.queues) {
      const { index: queueIndex, detector, snapshot } = queue;
      const remainingCount = queue.isEmptyUnconfirmed ? getRemainingCount(queue) : 0;
      const uncoveredCount = remainingCount - detector.pendingMessageCount;
      requestedCount += Math.min(remainingCount, detector.pendingMessageCount);
      if (uncoveredCount > 0) {
        const { maxMessages, retryInMs } = computePollCapacity(
          this.#sharePrefetch(worker, queue),
          queueIndex,
          requestedCount,
        );
        yield { queueIndex, maxMessages: Math.min(maxMessages, uncoveredCount), retryInMs, maxWaitSeconds: 1 };
        return;
      }
      // The confirmation needs no slot, because the prefetched messages are waiting for it.
      if (queue.isEmptyUnconfirmed && remainingCount === 0 && detector.missingPollCount > 0)
        yield { ...applyLimits(worker, snapshot, requestedCount, 1), queueIndex, maxWaitSeconds: 1 };
      if (!queue.isEmptyUnconfirmed && snapshot.poller.openPollCount === 0)
        yield {
          ...computeProbeCapacity(worker, queueIndex, requestedCount, false),
          queueIndex,
          maxWaitSeconds: Infinity,
        };
    }
  }

  /** `queue` has run no job yet, so the other queues stand in for its job durations and message sizes. */
  #sharePrefetch(worker: WorkerSnapshot, { index, snapshot }: QueueSelectionState): WorkerSnapshot {
    const shortQueueCount = worker.queues.filter(({ prefetchCount }) => prefetchCount > 0).length;
    const sharedCount = Math.min(worker.prefetchCount, PREFETCH_PER_SLOT * worker.slotCount * (shortQueueCount - 1));
    const prefetchCount = Math.max(snapshot.prefetchCount, sharedCount);
    const messageBytes = Math.max(...worker.queues.map(({ poller }) => poller.messageBytes));
    const sharedSnapshot = { ...snapshot, prefetchCount, poller: { ...snapshot.poller, messageBytes } };
    // The messages of later queues wait for this one, so they must not take its capacity.
    const freeSlotCount =
      worker.freeSlotCount + sumBy(worker.queues.slice(index + 1), ({ waitingCount }) => waitingCount);
    return { ...worker, freeSlotCount, queues: worker.queues.with(index, sharedSnapshot) };
  }
}

function getRemainingCount({ snapshot, receivedCount }: QueueSelectionState): number {
  return snapshot.initialVisibleCount - receivedCount;
}
