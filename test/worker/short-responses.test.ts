// These tests use virtual time, so they measure round trips and requests, not CPU speed.
import { describe, expect, test } from "vitest";
import { createBodies, createTestEnvironment, waitForEvent } from "../support/test-environment.js";

const noop = () => {};
const WORKER_ACTIONS = ["ReceiveMessage", "DeleteMessageBatch", "ChangeMessageVisibilityBatch", "GetQueueAttributes"];

async function startIdleWorker(handler, options, serverOptions) {
  const environment = await createTestEnvironment({ latencyMs: [10, 40], ...serverOptions });
  const queue = await environment.seedQueue([]);
  const worker = environment.startTestWorker(queue, (job) => handler(job, environment.clock), options);
  await environment.clock.advanceSeconds(45);
  const getTotalRequestCount = () =>
    WORKER_ACTIONS.reduce((sum, action) => sum + environment.getRequestCount(action), 0);
  const initialCount = getTotalRequestCount();
  return { ...environment, queue, worker, getNewRequestCount: () => getTotalRequestCount() - initialCount };
}

describe("a burst of 900 messages at an idle worker", () => {
  test.each([
    ["empty jobs", noop, 100, 450],
    ["jobs of 500 ms", (_, clock) => clock.advanceSeconds(0.5), 200, 2800],
  ])("of %s takes few round trips and requests", async (_, handler, concurrency, limitMs) => {
    const { queue, worker, clock, getNewRequestCount, getLedgerEntries } = await startIdleWorker(handler, {
      concurrency,
    });
    await Promise.all([queue.sendAll(createBodies(900)), waitForEvent(worker, "succeeded", 900)]);
    expect(clock.monotonicMs() - getLedgerEntries("sent")[0].atMs).toBeLessThan(limitMs);
    await clock.advanceSeconds(0.2);
    expect(getNewRequestCount() / 900).toBeLessThan(0.75);
  });

  test("leaves one poll open after the queue drains", async () => {
    const { queue, clock, getRequestCount } = await startIdleWorker(noop, { concurrency: 100 });
    await queue.sendAll(createBodies(900));
    await clock.advanceSeconds(45);
    const initialCount = getRequestCount("ReceiveMessage");
    await clock.advanceSeconds(601);
    expect(getRequestCount("ReceiveMessage") - initialCount).toBe(30);
  });
});

test.each([20, 2])(
  "1 job per second costs at most 2.1 requests per job, with polls of %i s",
  async (idleWaitSeconds) => {
    const { queue, worker, clock, getNewRequestCount } = await startIdleWorker(noop, {
      concurrency: 100,
      idleWaitSeconds,
    });
    for (const body of createBodies(100)) await Promise.all([queue.send(body), clock.advanceSeconds(1)]);
    await clock.advanceSeconds(1);
    expect(worker.stats().succeeded).toBe(100);
    expect(getNewRequestCount() / 100).toBeLessThanOrEqual(2.1);
  },
);

test.each([
  [0.05, 20],
  [0.5, 50],
  [3, 20],
])(
  "with a large backlog and partial or false empty responses, jobs of %s s use 95%% of %i slots",
  async (seconds, concurrency) => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({
      shortRepliesBelow: Infinity,
      falseEmpties: 0.05,
      latencyMs: [10, 40],
    });
    const worker = startTestWorker(await seedQueue(createBodies(850)), () => clock.advanceSeconds(seconds), {
      concurrency,
    });
    await waitForEvent(worker, "succeeded", 200);
    const startMs = clock.monotonicMs();
    await waitForEvent(worker, "succeeded", 500);
    expect((500 * seconds * 1000) / concurrency / (clock.monotonicMs() - startMs)).toBeGreaterThanOrEqual(0.95);
  },
);

test("with 20 workers and a few slow jobs, prefetch causes a redelivery for under 2% of the messages", async () => {
  const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: [10, 40] });
  const queue = await seedQueue(createBodies(2000, ""));
  // A pseudo-random 3% of the jobs are slow.
  const handler = ({ body }) => clock.advanceSeconds((Number(body) ** 2 * 7919 + Number(body)) % 1009 < 30 ? 8 : 0.02);
  const workers = Array.from({ length: 20 }, () => startTestWorker(queue, handler));
  while (getLedgerEntries("deleted").length < 2000) await clock.advanceSeconds(1);
  const slowJobs = workers.flatMap(({ emitted }) => emitted.succeeded).filter(({ durationMs }) => durationMs > 7000);
  expect(slowJobs.length).toBeGreaterThan(45);
  expect(getLedgerEntries("received").length).toBeLessThan(2040);
});
