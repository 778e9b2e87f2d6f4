// These tests use virtual time, so they measure round trips and requests, not CPU speed.
import { describe, expect, test } from "vitest";
import { PermanentError, startWorker } from "../../src/index.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  getActualDepth,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const noop = () => {};

/** For tests of long jobs that do not depend on renewals, which would be most of their requests. */
const LONG_LEASES = { visibilitySeconds: 3600 };

/** Creates an environment with one queue for each entry of `messageCounts`, which maps a name to a number of messages. */
async function createMultiQueueEnvironment(messageCounts, serverOptions = {}) {
  const environment = await createTestEnvironment({ latencyMs: [10, 40], ...serverOptions });
  const queues = [];
  for (const [name, messageCount] of Object.entries(messageCounts))
    queues.push(await environment.seedQueue(createBodies(messageCount, ""), { name }));
  return { ...environment, queues };
}

const getStartedQueueNames = (worker) => worker.emitted.started.map(({ job }) => job.queue);
const countOccurrences = (names, name) => names.filter((other) => other === name).length;
const WORKLOADS = [
  [0.02, 1],
  [0.02, 20],
  [2, 1],
  [2, 8],
  [60, 1],
  [60, 8],
];

describe("in strict order", () => {
  test.each(WORKLOADS)(
    "jobs of %s s in %i slots: a lower-priority queue is not received from while a higher one has messages",
    async (seconds, concurrency) => {
      const { queues, startTestWorker, clock, getLedgerEntries } = await createMultiQueueEnvironment({
        paid: 40,
        trial: 20,
        bulk: 20,
      });
      const worker = startTestWorker(queues, () => clock.advanceSeconds(seconds), { concurrency, ...LONG_LEASES });
      await waitForEvent(worker, "succeeded", 80);
      expect(
        getLedgerEntries("received")
          .map(({ queue }) => queue)
          .join(),
      ).toMatch(/^(paid,){40}(trial,){20}(bulk,?){20}$/);
    },
  );

  test.each(WORKLOADS)(
    "jobs of %s s in %i slots: high-priority jobs run before a low-priority backlog, with no redelivery",
    async (seconds, concurrency) => {
      const { queues, startTestWorker, clock, getLedgerEntries } = await createMultiQueueEnvironment({
        paid: 0,
        bulk: 40 * concurrency + 200,
      });
      const worker = startTestWorker(queues, () => clock.advanceSeconds(seconds), { concurrency });
      await waitForEvent(worker, "started", 20 * concurrency);
      await queues[0].sendAll(createBodies(40));
      await clock.advanceSeconds(0.1);
      const bulkReceiveCount = getLedgerEntries("received", "bulk").length;
      while (getLedgerEntries("received", "paid").length < 40) await waitForEvent(worker, "started");
      const lastPaidMs = getLedgerEntries("received", "paid").at(-1).atMs;
      expect(getLedgerEntries("received", "bulk").filter(({ atMs }) => atMs < lastPaidMs)).toHaveLength(
        bulkReceiveCount,
      );
      await waitForEvent(worker, "succeeded", 60);
      expect(worker.stats().released).toBe(0);
      expect(Math.max(...worker.emitted.started.map(({ job }) => job.receiveCount))).toBe(1);
    },
  );

  test("a low rate of high-priority jobs does not starve the low-priority queue", async () => {
    const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({ paid: 0, bulk: 1300 });
    const worker = startTestWorker(queues, () => clock.advanceSeconds(0.1), { concurrency: 5 });
    for (const body of createBodies(20)) await Promise.all([queues[0].send(body), clock.advanceSeconds(1)]);
    await clock.advanceSeconds(2);
    expect(worker.stats("paid").succeeded).toBe(20);
    expect(worker.stats().succeeded / (22 * 50)).toBeGreaterThan(0.85);
  });

  test("a high-latency queue is not treated as empty", async () => {
    const { queues, startTestWorker, clock, local, connect, getLedgerEntries } = await createMultiQueueEnvironment({
      paid: 0,
      bulk: 300,
    });
    const { endpoint } = await startStubServer(
      ({ forward }) => clock.advanceSeconds(0.4).then(() => forward()),
      local.endpoint,
    );
    const paidQueue = connect({ endpoint }).queue("paid", { format: "text" });
    const worker = startTestWorker([paidQueue, queues[1]], () => clock.advanceSeconds(3), { concurrency: 6 });
    await waitForEvent(worker, "succeeded", 50);
    await queues[0].sendAll(createBodies(300));
    while (worker.stats("paid").succeeded < 30) await waitForEvent(worker, "succeeded");
    const bulkReceiveCount = getLedgerEntries("received", "bulk").length;
    await waitForEvent(worker, "succeeded", 100);
    expect(getLedgerEntries("received", "bulk")).toHaveLength(bulkReceiveCount);
  });

  test("the last of 50 queues is polled within 8 s", async () => {
    const { queues, startTestWorker, clock } = await createMultiQueueEnvironment(
      Object.fromEntries(createBodies(50, "q").map((name) => [name, +(name === "q49")])),
    );
    const startMs = clock.monotonicMs();
    await waitForEvent(startTestWorker(queues, noop), "started");
    expect(clock.monotonicMs() - startMs).toBeLessThan(8000);
  });
});

describe("a backlog on many queues, in strict order", () => {
  /** Only exact counts enable reading ahead, and a false empty response may reorder two queues. */
  const EXACT_SERVER = { realistic: false };
  const createBacklog = (queueCount, messageCount) =>
    createMultiQueueEnvironment(
      Object.fromEntries(createBodies(queueCount, "q").map((name) => [name, messageCount])),
      EXACT_SERVER,
    );
  const getStartedIndexes = (worker) => getStartedQueueNames(worker).map((name) => Number(name.slice(1)));

  test("starts the jobs in order, and overlaps the confirmations that each queue is empty", async () => {
    const { queues, startTestWorker, clock } = await createBacklog(20, 20);
    const startMs = clock.monotonicMs();
    const worker = startTestWorker(queues, noop, { concurrency: 20 });
    await waitForEvent(worker, "succeeded", 400);
    expect(getStartedIndexes(worker)).toEqual(getStartedIndexes(worker).toSorted((a, b) => a - b));
    // In sequence, the confirmations alone would take 2 s.
    expect(clock.monotonicMs() - startMs).toBeLessThan(1200);
  });

  test("stops reading ahead of a queue that has more messages than its count", async () => {
    const { queues, startTestWorker, getLedgerEntries } = await createBacklog(20, 20);
    const worker = startTestWorker(queues, noop, { concurrency: 4 });
    await waitForEvent(worker, "started");
    await queues[2].sendAll(createBodies(500));
    await waitForEvent(worker, "succeeded", 500);
    const laterEntries = getLedgerEntries("received").filter(({ queue }) => Number(queue.slice(1)) > 2);
    expect(laterEntries.length).toBeLessThanOrEqual(20);
  });

  test("prefetches no long jobs on the evidence of one queue of short ones", async () => {
    const { queues, startTestWorker, clock, getLedgerEntries } = await createBacklog(6, 40);
    startTestWorker(queues, ({ queue }) => queue === "q0" || clock.advanceSeconds(300), { concurrency: 5 });
    await clock.advanceSeconds(10);
    expect(getLedgerEntries("received")).toHaveLength(45);
  });

  test("reaches stopAfter.jobs at once, although that limit prevents the last confirmations", async () => {
    const { queues, startTestWorker, clock } = await createBacklog(10, 20);
    const startMs = clock.monotonicMs();
    await waitForEvent(startTestWorker(queues, noop, { concurrency: 20, stopAfter: { jobs: 141 } }), "succeeded", 141);
    expect(clock.monotonicMs() - startMs).toBeLessThan(1000);
  });

  test("a stop runs the prefetched jobs that it cannot return to their queue", async () => {
    let canSend = true;
    const allow = (action) => canSend || action !== "SendMessage";
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({
      latencyMs: 20,
      allow,
      ...EXACT_SERVER,
    });
    const queues = [];
    for (const name of createBodies(10, "q"))
      queues.push(await seedQueue(createBodies(10), { name, deadLetter: true, maxReceives: 1 }));
    canSend = false;
    const worker = startTestWorker(queues, noop, { concurrency: 10 });
    await waitForEvent(worker, "succeeded", 20);
    await clock.advanceSeconds(0.05);
    const { waiting } = worker.stats();
    await worker.stop();
    expect(waiting).toBeGreaterThan(0);
    expect(worker.stats().succeeded).toBeGreaterThanOrEqual(20 + waiting);
  });
});

/** The duration of each workload on a single queue, which does not depend on the weights. */
const singleQueueDurations = new Map();

describe.each([[undefined], [[3, 1]]])("with weights %j", (weights) => {
  test.each(WORKLOADS)(
    "an empty high-priority queue costs jobs of %s s in %i slots under 10%% of throughput",
    async (seconds, concurrency) => {
      const measuredJobCount = Math.max(15 * concurrency, seconds < 1 ? 200 : 0);
      const measureDurationMs = async (isSingleQueue) => {
        const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({
          paid: 0,
          bulk: measuredJobCount + 10 * concurrency + 50,
        });
        const options = { concurrency, weights: isSingleQueue ? undefined : weights, ...LONG_LEASES };
        const worker = startTestWorker(
          isSingleQueue ? queues[1] : queues,
          () => clock.advanceSeconds(seconds),
          options,
        );
        await waitForEvent(worker, "succeeded", 2 * concurrency);
        const startMs = clock.monotonicMs();
        await waitForEvent(worker, "succeeded", measuredJobCount);
        const elapsedMs = clock.monotonicMs() - startMs;
        await worker.stop({ graceSeconds: 0 });
        return elapsedMs;
      };
      const singleQueueMs = await singleQueueDurations.getOrInsertComputed(`${seconds} ${concurrency}`, () =>
        measureDurationMs(true),
      );
      expect(singleQueueMs / (await measureDurationMs(false))).toBeGreaterThan(0.9);
    },
  );

  test.each([1, 4])("a job on any queue starts immediately on an idle worker with %i slots", async (concurrency) => {
    const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({ paid: 0, bulk: 0 });
    const worker = startTestWorker(queues, noop, { concurrency, weights });
    for (const queue of [queues[1], queues[0], queues[1]]) {
      await clock.advanceSeconds(61.3);
      const startMs = clock.monotonicMs();
      await Promise.all([queue.send("now"), waitForEvent(worker, "started")]);
      expect(clock.monotonicMs() - startMs).toBeLessThan(150);
    }
  });

  test.each([1, 3])("a worker with %i slots and long jobs does not prefetch", async (concurrency) => {
    const { queues, startTestWorker, clock, getLedgerEntries } = await createMultiQueueEnvironment({
      paid: 0,
      bulk: 30,
    });
    const worker = startTestWorker(queues, () => clock.advanceSeconds(300), { concurrency, weights });
    for (let iteration = 0; iteration < 4; iteration++) {
      await clock.advanceSeconds(150);
      await queues[0].send("paid");
      await clock.advanceSeconds(170);
      expect(getLedgerEntries("received")).toHaveLength(worker.emitted.started.length);
    }
    expect(worker.stats()).toMatchObject({ released: 0, running: concurrency });
    expect(countOccurrences(getStartedQueueNames(worker), "paid")).toBeGreaterThanOrEqual(3);
  });

  test.each([0.05, 60])("an outage of one queue does not block the other's jobs of %s s", async (seconds) => {
    const { queues, startTestWorker, clock, local, connect } = await createMultiQueueEnvironment({
      paid: 0,
      bulk: 500,
    });
    let isDown = false;
    const respond = ({ forward }) => (isDown ? createErrorResponse("InternalError", 500) : forward());
    const paidQueue = connect({ endpoint: (await startStubServer(respond, local.endpoint)).endpoint }).queue("paid", {
      format: "text",
    });
    const worker = startTestWorker([paidQueue, queues[1]], () => clock.advanceSeconds(seconds), {
      weights,
      idleWaitSeconds: 1,
    });
    await waitForEvent(worker, "succeeded");
    isDown = true;
    while (worker.health().status !== "cannotPoll") await waitForEvent(worker, "succeeded");
    await waitForEvent(worker, "succeeded", 5);
    expect(worker.health()).toMatchObject({ ok: true, status: "cannotPoll" });
    isDown = false;
    await queues[0].send("back");
    while (worker.stats("paid").succeeded === 0) await waitForEvent(worker, "succeeded");
  });
});

describe("by weight", () => {
  test.each(WORKLOADS)(
    "non-empty queues share the starts of jobs of %s s in %i slots",
    async (seconds, concurrency) => {
      const jobCount = seconds < 1 ? 600 + 18 * concurrency : 120;
      const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({
        a: jobCount,
        empty: 0,
        b: jobCount,
        c: jobCount,
      });
      const worker = startTestWorker(queues, () => clock.advanceSeconds(seconds), {
        concurrency,
        weights: [1, 10, 3, 2],
        ...LONG_LEASES,
      });
      await waitForEvent(worker, "started", jobCount);
      const queueNames = getStartedQueueNames(worker).slice(0, jobCount);
      for (const [name, weight] of Object.entries({ a: 1, b: 3, c: 2 }))
        expect(Math.abs(countOccurrences(queueNames, name) / ((jobCount * weight) / 6) - 1), name).toBeLessThanOrEqual(
          0.1,
        );
    },
  );

  test("a queue accumulates no credit while it is empty", async () => {
    const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({ a: 0, b: 200 });
    const worker = startTestWorker(queues, () => clock.advanceSeconds(2), { concurrency: 2, weights: [1, 1] });
    await waitForEvent(worker, "started", 100);
    await queues[0].sendAll(createBodies(100));
    await waitForEvent(worker, "started", 40);
    expect(Math.abs(countOccurrences(getStartedQueueNames(worker), "a") - 20)).toBeLessThanOrEqual(2);
  });
});

describe.each([
  [0.2, 1, 10],
  [0.2, 1, 1],
  [0.5, 4, 10],
  [0.5, 4, 1],
])("a FIFO queue with jobs of %s s in %i groups, with receiveBatch %i,", (seconds, groupCount, receiveBatch) => {
  async function measureBulkShare(weights, concurrency = groupCount) {
    const { queues, seedQueue, startTestWorker, clock } = await createMultiQueueEnvironment({ bulk: 300 });
    const bodies = createBodies(240, "").map((index) => "abcd"[index % groupCount] + index);
    const paidQueue = await seedQueue(bodies, { name: "paid.fifo" });
    const worker = startTestWorker([paidQueue, ...queues], () => clock.advanceSeconds(seconds), {
      concurrency,
      weights,
      receiveBatch,
    });
    await waitForEvent(worker, "started", 200);
    return countOccurrences(getStartedQueueNames(worker), "bulk") / 200;
  }

  test("keeps its slots in strict order, although SQS returns no messages of an in-flight group", async () => {
    expect(await measureBulkShare(undefined)).toBeLessThan(0.02);
  });

  test("yields the slots that it cannot use to a lower-priority queue", async () => {
    expect(await measureBulkShare(undefined, 2 * groupCount)).toBeGreaterThan(0.1);
  });

  test.each([
    [3, 1],
    [1, 3],
  ])("receives its share with weights %i and %i", async (paidWeight, bulkWeight) => {
    // A wider tolerance than for standard queues: with no more groups than slots, it cannot compensate for a missed poll.
    expect(Math.abs((await measureBulkShare([paidWeight, bulkWeight])) / (bulkWeight / 4) - 1)).toBeLessThanOrEqual(
      0.2,
    );
  });
});

test("an idle worker with a slot for each queue polls each 3 times per minute", async () => {
  const { queues, startTestWorker, clock, getRequestCount } = await createMultiQueueEnvironment({ paid: 0, bulk: 0 });
  startTestWorker(queues, noop, { concurrency: 2 });
  await clock.advanceSeconds(90);
  const initialCount = getRequestCount("ReceiveMessage");
  await clock.advanceSeconds(601);
  expect(getRequestCount("ReceiveMessage") - initialCount).toBe(60);
});

test.each([[undefined], [[3, 1]]])("with weights %j, two backlogs cost no more than one", async (weights) => {
  const measureCost = async (messageCounts) => {
    const { queues, startTestWorker, clock } = await createMultiQueueEnvironment(messageCounts);
    const startMs = clock.monotonicMs();
    const worker = startTestWorker(queues, () => clock.advanceSeconds(0.05), {
      concurrency: 50,
      weights: queues[1] && weights,
    });
    await waitForEvent(worker, "succeeded", 1500);
    return { elapsedMs: clock.monotonicMs() - startMs, pollCount: (await worker.stop()).requests.receive };
  };
  const singleQueueCost = await measureCost({ bulk: 2000 });
  const multiQueueCost = await measureCost({ paid: 2000, bulk: 800 });
  expect(multiQueueCost.elapsedMs / singleQueueCost.elapsedMs).toBeLessThan(1.1);
  expect(multiQueueCost.pollCount / singleQueueCost.pollCount).toBeLessThan(1.2);
});

test("queue type, dead-letter queue and stats are per queue", async () => {
  const { sqs, seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const maxReceives = 3;
  const queues = [
    await seedQueue(["a1", "a2", "a3"], { name: "paid.fifo", deadLetter: "paid-dead.fifo", maxReceives }),
    await seedQueue(["b1", "b2"], { name: "bulk", deadLetter: "bulk-dead", maxReceives }),
  ];
  const failSecondJob = ({ body }) => Promise.resolve(body.endsWith("2") && Promise.reject(new PermanentError("no")));
  const worker = startTestWorker(queues, failSecondJob, { concurrency: 3 });
  await waitForEvent(worker, "deadLettered", 2);
  await clock.advanceSeconds(5);
  expect(worker.emitted.started.map(({ job }) => job.body).filter((body) => body[0] === "a")).toEqual([
    "a1",
    "a2",
    "a3",
  ]);
  expect(getActualDepth(sqs.queue("paid-dead.fifo")).visible).toBe(1);
  expect(getActualDepth(sqs.queue("bulk-dead")).visible).toBe(1);
  expect(worker.stats("paid.fifo").succeeded).toBe(2);
  expect(worker.stats("bulk").succeeded).toBe(1);
  expect(worker.stats().succeeded).toBe(3);
  expect(() => worker.stats("other")).toThrow('no queue named "other"');
});

test("the circuit breaker opens only for the high-priority queue whose jobs all fail", async () => {
  const { queues, startTestWorker } = await createMultiQueueEnvironment({ paid: 400, bulk: 100 });
  const worker = startTestWorker(queues, ({ queue }) => queue === "paid" && Promise.reject(new Error("no")));
  await waitForEvent(worker, "succeeded", 100);
  expect(worker.health().status).toBe("slowed");
  expect(worker.stats("paid").failed).toBeLessThan(100);
});

test("stopAfter.jobs is not exceeded when two probe polls each return a message", async () => {
  const { queues, startTestWorker, clock } = await createMultiQueueEnvironment({ paid: 0, bulk: 0 });
  const worker = startTestWorker(queues, () => clock.advanceSeconds(1), { concurrency: 2, stopAfter: { jobs: 1 } });
  await clock.advanceSeconds(10);
  await Promise.all(queues.map((queue) => queue.send("one")));
  expect(await worker.done).toMatchObject({ succeeded: 1, reason: "jobs" });
});

test("the worker is not idle until every queue has been found empty", async () => {
  const { queues, startTestWorker } = await createMultiQueueEnvironment({ a: 0, b: 0, c: 0, d: 0, e: 1 });
  expect(await startTestWorker(queues, noop, { stopAfter: { idleSeconds: 0 } }).done).toMatchObject({
    succeeded: 1,
  });
});

test("a forced stop releases the jobs of every queue", async () => {
  const { queues, startTestWorker } = await createMultiQueueEnvironment({ paid: 1, bulk: 1 });
  const worker = startTestWorker(queues, waitForAbort, { concurrency: 2 });
  await waitForEvent(worker, "started", 2);
  expect(await worker.stop({ graceSeconds: 0 })).toMatchObject({ released: 2 });
  expect(queues.map((queue) => getActualDepth(queue).visible)).toEqual([1, 1]);
});

test("a missing queue stops the worker before it receives a message", async () => {
  const { queues, startTestWorker, sqs, getLedgerEntries } = await createMultiQueueEnvironment({ paid: 5 });
  await expect(startTestWorker([...queues, sqs.queue("missing")], noop).done).rejects.toMatchObject({
    code: "QueueDoesNotExist",
  });
  expect(getLedgerEntries("received")).toEqual([]);
});

test("invalid queues and weights are rejected", async () => {
  const { queues } = await createMultiQueueEnvironment({ paid: 0, bulk: 0 });
  expect(() => startWorker([], noop)).toThrow("takes a Queue");
  expect(() => startWorker([queues[0], "bulk"], noop)).toThrow("takes a Queue");
  expect(() => startWorker([...queues, queues[0]], noop)).toThrow("paid is given twice");
  expect(() => startWorker(queues, noop, { weights: [1] })).toThrow("one number for each queue");
  expect(() => startWorker(queues, noop, { weights: [1, 0] })).toThrow("weights must be");
});
