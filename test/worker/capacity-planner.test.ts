import { describe, expect, test } from "vitest";
import { computePollCapacity, computeProbeCapacity } from "../../src/worker/capacity/capacity-planner.js";
import { MultiQueueSelector } from "../../src/worker/selector/multi-queue-selector.js";

const createQueueSnapshot = ({ poller, ...fields } = {}) => ({
  isReady: true,
  receiveBatch: 10,
  runningCount: 0,
  waitingCount: 0,
  blockedCount: 0,
  groupCount: 0,
  leaseCount: 0,
  prefetchCount: 0,
  skipAheadCount: 0,
  circuitRetryAtMs: undefined,
  ...fields,
  poller: {
    openPollCount: 0,
    sparePollCount: 1,
    requestedCount: 0,
    preferredBatchSize: 8,
    messageBytes: 100,
    pollMs: 10,
    fastResponseThresholdMs: 100,
    ...poller,
  },
});

const createWorkerSnapshot = (fields, ...queues) => ({
  nowMs: 1000,
  slotCount: 4,
  freeSlotCount: 4,
  waitingCount: 0,
  remainingJobCount: Infinity,
  rateLimit: undefined,
  queues: queues.map(createQueueSnapshot),
  ...fields,
});

const RATE_LIMIT = { tokenCount: 2.5, tokensPerMs: 0.01, maxTokenCount: 3, minPollSize: 1 };

describe("computePollCapacity", () => {
  test.each([
    ["the free slots", {}, {}, 4],
    ["nothing without a free slot", { freeSlotCount: 0 }, {}, 0],
    ["a full batch while jobs are deferred", { freeSlotCount: 1 }, { skipAheadCount: 30 }, 10],
    ["no deferred jobs without a free slot", { freeSlotCount: 0 }, { skipAheadCount: 30 }, 0],
    ["a full batch with prefetch", { freeSlotCount: 0 }, { prefetchCount: 30 }, 10],
    ["nothing until a prefetch can be a full batch", { freeSlotCount: -25 }, { prefetchCount: 30 }, 0],
    [
      "no prefetch beyond the byte limit",
      { freeSlotCount: -16 },
      { prefetchCount: 99, poller: { messageBytes: 2 ** 20 } },
      0,
    ],
    ["a prefetch despite blocked FIFO messages", { freeSlotCount: 0 }, { prefetchCount: 30, blockedCount: 60 }, 10],
    ["no prefetch above three times as many", { freeSlotCount: 0 }, { prefetchCount: 30, blockedCount: 90 }, 0],
    ["at most receiveBatch", {}, { receiveBatch: 1 }, 1],
    ["at most the rest of stopAfter.jobs", { remainingJobCount: 3, waitingCount: 1 }, {}, 2],
    ["nothing under delete backpressure", {}, { leaseCount: 3004 }, 0],
    ["one message while the circuit breaker is open", {}, { circuitRetryAtMs: 900, prefetchCount: 30 }, 1],
    ["at most the rate limit's tokens", { rateLimit: RATE_LIMIT }, { prefetchCount: 30 }, 2],
  ])("requests %s", (_, worker, queue, expectedCount) => {
    expect(computePollCapacity(createWorkerSnapshot(worker, queue), 0, 0).maxMessages).toBe(expectedCount);
  });

  test("subtracts the slots that open polls have reserved", () => {
    expect(computePollCapacity(createWorkerSnapshot({}, {}), 0, 3).maxMessages).toBe(1);
  });

  test.each([
    ["the circuit breaker's delay", {}, { circuitRetryAtMs: 1250 }, 250],
    ["the next token", { rateLimit: { ...RATE_LIMIT, tokenCount: 0.5 } }, {}, 50],
  ])("returns the time until %s", (_, worker, queue, retryInMs) => {
    expect(computePollCapacity(createWorkerSnapshot(worker, queue), 0, 0)).toEqual({ maxMessages: 0, retryInMs });
  });
});

test("a probe needs a free slot only for long jobs", () => {
  const worker = createWorkerSnapshot({ freeSlotCount: 0 }, {});
  expect(computeProbeCapacity(worker, 0, 0, true).maxMessages).toBe(0);
  expect(computeProbeCapacity(worker, 0, 0, false).maxMessages).toBe(1);
});

describe("MultiQueueSelector", () => {
  const clock = { monotonicMs: () => 1000 };
  const createResult = (count) => ({ deliveries: Array(count).fill({}), hasResponse: true });

  test("in strict order, polls the second queue only after two empty responses from the first", () => {
    const selector = new MultiQueueSelector(2, undefined, clock, () => {});
    const worker = createWorkerSnapshot({}, {}, {});
    const pollEmptyQueue = () => {
      const { queueIndex } = selector.planPoll(worker);
      selector.trackPoll(queueIndex, 1).onResult(createResult(0), 0);
      return queueIndex;
    };
    expect(Array.from({ length: 3 }, pollEmptyQueue)).toEqual([0, 0, 1]);
  });

  test("skips a queue that is down", () => {
    const worker = createWorkerSnapshot(
      {},
      { receiveOutage: new Error("down"), poller: { openPollCount: 1, sparePollCount: 0 } },
      {},
    );
    const selector = new MultiQueueSelector(2, undefined, clock, () => {});
    selector.trackPoll(0, 1);
    expect(selector.planPoll(worker)).toMatchObject({ queueIndex: 1, maxMessages: 4 });
  });

  test("divides the jobs of busy queues by weight", () => {
    const selector = new MultiQueueSelector(2, [3, 1], clock, () => {});
    const worker = createWorkerSnapshot({ freeSlotCount: 1 }, {}, {});
    const jobCounts = [0, 0];
    for (let pollCount = 0; pollCount < 400; pollCount++) {
      const { queueIndex } = selector.planPoll(worker);
      selector.trackPoll(queueIndex, 1).onResult(createResult(1), 1);
      jobCounts[queueIndex]++;
    }
    expect(jobCounts).toEqual([300, 100]);
  });
});
