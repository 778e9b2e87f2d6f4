import { MAX_BATCH_ENTRIES } from "../../client/limits.js";
import type { Clock } from "../../util/clock.js";
import { sumBy } from "../../util/collections.js";
import {
  type ConsumerSnapshot,
  computePollCapacity,
  computeProbeCapacity,
  type WorkerSnapshot,
} from "../capacity/capacity-planner.js";
import { isDown, QueueSelectionState, SEQUENTIAL_PROBE_COUNT } from "./queue-selection-state.js";
import type { BufferState, PollPlan, PollTracker, QueueSelector } from "./queue-selector.js";
import { ReadAheadPlanner } from "./read-ahead-planner.js";

/** With shorter jobs, confirming that a queue is empty before each job would cost over 10% of the throughput. */
const SHORT_JOB_MS = 20_000;
/** Empty responses expire when no probe poll has been open for this long. */
const MAX_UNPROBED_MS = 250;
/** When probe polls outnumber the free slots, a short wait limits the time in which they can return too many jobs. */
const OVERSUBSCRIBED_WAIT_SECONDS = 5;
/** How long a FIFO group still counts as held between two polls. */
const GROUP_GAP_MS = 500;
/** Buffered messages of the first queue start before those of the last, unless those are this much older. */
const PRIORITY_ADVANTAGE_MS = 2000;

/**
 * Shares a worker's slots among several queues, in strict order or by weight. It never releases a message in favour
 * of another, because that would use a receive.
 *
 * With short jobs, each empty queue always has a probe poll, whose message takes the next slot.
 * With long jobs, polls are opened only while a slot is free.
 */
export class MultiQueueSelector implements QueueSelector {
  /** Longer than for one queue, because a message can have to wait for the long job of another queue. */
  readonly maxBufferWaitMs = 120_000;
  readonly #queues: QueueSelectionState[];
  readonly #isStrict: boolean;
  readonly #readAhead: ReadAheadPlanner | undefined;
  /** The buffered messages of the queues after this one must not start yet. */
  #lastStartableIndex = Number.POSITIVE_INFINITY;
  #fastResponseThresholdMs = Number.POSITIVE_INFINITY;
  #probedAtMs = 0;
  #jobMs = Number.POSITIVE_INFINITY;
  #lastJobEndMs = 0;

  constructor(
    queueCount: number,
    weights: readonly number[] | undefined,
    private readonly clock: Clock,
    /** Makes the scheduler call `planPoll` and `getStartOrder` again. */
    private readonly onChange: () => void,
  ) {
    const allWeights = weights ?? Array<number>(queueCount).fill(1);
    this.#queues = allWeights.map((weight, index) => new QueueSelectionState(index, weight, clock));
    this.#isStrict = !weights;
    if (this.#isStrict && queueCount > SEQUENTIAL_PROBE_COUNT) this.#readAhead = new ReadAheadPlanner(this.#queues);
  }

  areAllEmpty({ queues }: WorkerSnapshot): boolean {
    return this.#queues.every(({ detector, index }) => detector.hasEmptyResponse && !isDown(queues[index]));
  }

  getStartOrder(buffers: readonly BufferState[], isPolling: boolean): number[] {
    const stepMs = this.#isStrict ? PRIORITY_ADVANTAGE_MS / buffers.length : 0;
    const getDueAtMs = (index: number): number => (buffers[index] as BufferState).firstReadyAtMs + index * stepMs;
    const endIndex = Math.min(buffers.length, isPolling ? this.#lastStartableIndex + 1 : Infinity);
    const indexes: number[] = [];
    for (let index = 0; index < endIndex; index++) if (buffers[index]?.waitingCount) indexes.push(index);
    return indexes.sort((a, b) => getDueAtMs(a) - getDueAtMs(b));
  }

  trackPoll(queueIndex: number, maxMessages: number): PollTracker {
    const queue = this.#queues[queueIndex] as QueueSelectionState;
    const { onSend, onEnd } = queue.detector.trackPoll(maxMessages, queue.groupCount > 0);
    return {
      onSend: () => {
        onSend();
        this.onChange();
      },
      onResult: ({ deliveries, hasResponse }, jobCount) => {
        onEnd(deliveries.length, hasResponse);
        queue.receivedCount += deliveries.length;
        queue.weightedJobCount += jobCount / queue.weight;
        if (deliveries.length === 0) this.#probedAtMs = this.clock.monotonicMs();
      },
    };
  }

  recordCallEnd(startMs: number, durationMs: number): void {
    // The estimate rises immediately and decays slowly.
    this.#jobMs = this.#lastJobEndMs === 0 ? durationMs : Math.max(durationMs, this.#jobMs * 0.9);
    this.#lastJobEndMs = startMs + durationMs;
  }

  planPoll(worker: WorkerSnapshot): PollPlan {
    const { nowMs } = worker;
    this.#update(worker);
    let retryInMs = Math.ceil(Math.min(...this.#queues.map(({ detector }) => detector.nextOverdueAtMs)) - nowMs);
    const areJobsShort = this.#jobMs < SHORT_JOB_MS && nowMs < this.#lastJobEndMs + SHORT_JOB_MS;
    const readAhead = areJobsShort && this.#readAhead?.update(worker) ? this.#readAhead : undefined;
    for (const plan of readAhead?.generateCandidates(worker) ?? this.#generateCandidates(worker, areJobsShort)) {
      if (plan.maxMessages > 0) return plan;
      retryInMs = Math.min(retryInMs, plan.retryInMs);
    }
    const lastStartableIndex = readAhead?.getLastStartableIndex() ?? Number.POSITIVE_INFINITY;
    if (lastStartableIndex > this.#lastStartableIndex) this.onChange();
    this.#lastStartableIndex = lastStartableIndex;
    return { queueIndex: 0, maxMessages: 0, retryInMs, maxWaitSeconds: 0 };
  }

  #update({ nowMs, queues: snapshots }: WorkerSnapshot): void {
    const queues = this.#queues;
    for (const queue of queues) {
      queue.snapshot = snapshots[queue.index] as ConsumerSnapshot;
      if (queue.detector.isLikelyEmpty && queue.requestedCount > 0) this.#probedAtMs = nowMs;
      // Use the minimum threshold of all queues: a long poll on an empty queue does not measure round-trip time.
      const { fastResponseThresholdMs } = queue.snapshot.poller;
      this.#fastResponseThresholdMs = Math.min(this.#fastResponseThresholdMs, fastResponseThresholdMs);
    }
    for (const queue of queues) {
      const { groupCount } = queue.snapshot;
      if (groupCount < queue.groupCount) queue.detector.resetEvidence();
      if (groupCount + queue.groupCount > 0) queue.groupsHeldAtMs = nowMs;
      queue.groupCount = groupCount;
      if (nowMs > this.#probedAtMs + MAX_UNPROBED_MS) queue.detector.expireEmptyResponses();
      queue.detector.update(nowMs, this.#fastResponseThresholdMs);
    }
    // An empty queue accumulates no credit.
    const busyCounts = queues.filter(({ isBusy }) => isBusy).map(({ weightedJobCount }) => weightedJobCount);
    const baseline =
      busyCounts.length > 0 ? Math.min(...busyCounts) : Math.max(...queues.map((queue) => queue.weightedJobCount));
    const creditPerGroup = MAX_BATCH_ENTRIES / Math.min(...queues.map(({ weight }) => weight));
    for (const queue of queues.filter(({ isBusy, isEmptyUnconfirmed }) => !isBusy && !isEmptyUnconfirmed)) {
      queue.weightedJobCount = Math.max(queue.weightedJobCount, baseline - queue.groupCount * creditPerGroup);
    }
  }

  /** Yields the possible polls in order of preference. */
  *#generateCandidates(worker: WorkerSnapshot, areJobsShort: boolean): Generator<PollPlan> {
    const [busyQueues, probedQueues] = this.#getEligibleQueues();
    // Probe polls may share a free slot with each other, and with short jobs they need none.
    const busyRequestedCount = sumBy(this.#queues, (queue) => (queue.isBusy ? queue.requestedCount : 0));
    const allRequestedCount = areJobsShort ? busyRequestedCount : sumBy(this.#queues, (queue) => queue.requestedCount);
    const isOversubscribed = !areJobsShort && worker.freeSlotCount - busyRequestedCount < this.#queues.length;
    const planProbe = ({ index, detector }: QueueSelectionState, requestedCount: number): PollPlan => {
      const isUrgent = !areJobsShort && (busyQueues.length > 0 || !detector.isConfirmedEmpty);
      const maxWaitSeconds = isUrgent ? 1 : isOversubscribed ? OVERSUBSCRIBED_WAIT_SECONDS : Infinity;
      const capacity = computeProbeCapacity(worker, index, requestedCount, !areJobsShort);
      return { ...capacity, queueIndex: index, maxWaitSeconds };
    };

    for (const queue of probedQueues) {
      const { isConfirmedEmpty, isEvidencePending } = queue.detector;
      const isPolled = queue.snapshot.poller.openPollCount > 0;
      const needsProbe = isConfirmedEmpty ? !isPolled && (areJobsShort || busyQueues.length === 0) : !isEvidencePending;
      if (needsProbe) yield planProbe(queue, isPolled ? allRequestedCount : busyRequestedCount);
    }
    // With weights, a skipped queue gets its share later, so short jobs need not wait for the confirmation.
    if ((this.#isStrict || !areJobsShort) && probedQueues.some((queue) => queue.isEmptyUnconfirmed)) return;
    const totalWeight = sumBy(busyQueues, ({ weight }) => weight);
    const queuesWithGroups = [...probedQueues, ...busyQueues].filter(
      ({ groupCount, groupsHeldAtMs }) => groupCount > 0 || groupsHeldAtMs > worker.nowMs - GROUP_GAP_MS,
    );
    for (const { index, weight } of busyQueues) {
      // A prefetched message would take the slot of another queue's FIFO group between two of that group's jobs.
      const canPrefetch = queuesWithGroups.every((queue) => queue.index === index);
      const capacity = computePollCapacity(worker, index, allRequestedCount, weight / totalWeight, canPrefetch);
      yield { ...capacity, queueIndex: index, maxWaitSeconds: 1 };
    }
    // The prefetched messages of other queues must not starve the first.
    const [first] = busyQueues;
    if (areJobsShort && first?.requestedCount === 0 && worker.waitingCount > this.#queues.length) {
      yield planProbe(first, busyRequestedCount);
    }
    for (const queue of probedQueues)
      if (queue.snapshot.poller.openPollCount === 0) yield planProbe(queue, allRequestedCount);
  }

  /** Returns the busy queues to poll next, and the other queues that would precede them if they had messages. */
  #getEligibleQueues(): [busyQueues: QueueSelectionState[], probedQueues: QueueSelectionState[]] {
    const readyQueues = this.#queues.filter(({ snapshot }) => snapshot.isReady);
    const busyQueues = readyQueues.filter(({ isBusy }) => isBusy);
    if (this.#isStrict) {
      return [busyQueues.slice(0, 1), readyQueues.filter(({ index }) => index < (busyQueues[0]?.index ?? Infinity))];
    }
    const getExpectedCount = (queue: QueueSelectionState): number =>
      queue.weightedJobCount + queue.requestedCount / queue.weight;
    const minCount = Math.min(...busyQueues.map(getExpectedCount));
    const dueQueues = busyQueues.filter(
      (queue) => (getExpectedCount(queue) - minCount) * queue.weight < MAX_BATCH_ENTRIES,
    );
    return [
      dueQueues.sort((a, b) => getExpectedCount(a) - getExpectedCount(b)),
      readyQueues.filter(({ isBusy }) => !isBusy),
    ];
  }
}
