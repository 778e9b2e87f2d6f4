import type { PollResult } from "../../receive/poller.js";
import { computePollCapacity, type PollCapacity, type WorkerSnapshot } from "../capacity/capacity-planner.js";

export interface PollPlan extends PollCapacity {
  readonly queueIndex: number;
  readonly maxWaitSeconds: number;
}

export interface PollTracker {
  onSend(): void;
  /** `jobCount` is how many of the messages need a slot. */
  onResult(result: PollResult, jobCount: number): void;
}

/** The receive buffer of one queue. */
export interface BufferState {
  readonly waitingCount: number;
  readonly firstReadyAtMs: number;
}

/** Chooses which queue to poll next, and from which to start a job. Queues are identified by their index. */
export interface QueueSelector {
  /** A message that has waited this long for a slot is released. */
  readonly maxBufferWaitMs: number;
  planPoll(worker: WorkerSnapshot): PollPlan;
  trackPoll(queueIndex: number, maxMessages: number): PollTracker | undefined;
  recordCallEnd(startMs: number, durationMs: number): void;
  /** Called after an empty response from one queue. */
  areAllEmpty(worker: WorkerSnapshot): boolean;
  /** Returns the indexes of the queues from which to start a job, in order of preference. */
  getStartOrder(buffers: readonly BufferState[], isPolling: boolean): readonly number[];
}

const ONLY_QUEUE = [0];

export const singleQueueSelector: QueueSelector = {
  maxBufferWaitMs: 20_000,
  planPoll(worker) {
    const { maxMessages, retryInMs } = computePollCapacity(worker, 0, worker.queues[0]?.poller.requestedCount ?? 0);
    return { queueIndex: 0, maxMessages, retryInMs, maxWaitSeconds: Number.POSITIVE_INFINITY };
  },
  trackPoll: () => undefined,
  recordCallEnd: () => {},
  areAllEmpty: () => true,
  getStartOrder: () => ONLY_QUEUE,
};
