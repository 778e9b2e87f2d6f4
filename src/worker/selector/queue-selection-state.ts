import type { Clock } from "../../util/clock.js";
import type { ConsumerSnapshot } from "../capacity/capacity-planner.js";
import { EmptyQueueDetector } from "./empty-queue-detector.js";

/** At the start, this many queues are probed in order. The others are probed in parallel. */
export const SEQUENTIAL_PROBE_COUNT = 3;

/** What `MultiQueueSelector` knows of one queue. */
export class QueueSelectionState {
  readonly detector: EmptyQueueDetector;
  /** Set by each `planPoll`. */
  snapshot!: ConsumerSnapshot;
  receivedCount = 0;
  /** The number of jobs received, divided by `weight`. */
  weightedJobCount = 0;
  /** SQS withholds the other messages of the FIFO groups that are held, so the queue may only appear empty. */
  groupCount = 0;
  groupsHeldAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    readonly index: number,
    readonly weight: number,
    clock: Clock,
  ) {
    this.detector = new EmptyQueueDetector(clock, index >= SEQUENTIAL_PROBE_COUNT);
  }

  get #isAvailable(): boolean {
    const { circuitRetryAtMs, throttledUntilMs } = this.snapshot;
    return !isDown(this.snapshot) && circuitRetryAtMs === undefined && throttledUntilMs === undefined;
  }

  /** A busy queue is polled for all the capacity. Any other is only probed, for one message at a time. */
  get isBusy(): boolean {
    return !this.detector.isLikelyEmpty && this.#isAvailable;
  }

  /** The queue must be confirmed as empty before one of lower priority is polled. */
  get isEmptyUnconfirmed(): boolean {
    return !this.detector.isConfirmedEmpty && this.#isAvailable;
  }

  get requestedCount(): number {
    return isDown(this.snapshot) ? 0 : this.snapshot.poller.requestedCount;
  }
}

export function isDown(queue: ConsumerSnapshot | undefined): boolean {
  return !queue?.isReady || queue.receiveOutage !== undefined;
}
