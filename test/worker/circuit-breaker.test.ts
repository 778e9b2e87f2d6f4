import { describe, expect, test } from "vitest";
import { PermanentError, RetryAfter } from "../../src/index.js";
import { createBodies, createTestEnvironment, waitForEvent } from "../support/test-environment.js";

const failJob = () => Promise.reject(new Error("disk full"));
const failPoisonJob = ({ body }) => body.startsWith("poison") && failJob();

describe("the circuit breaker", () => {
  test.each([1, 5, 100])(
    "at concurrency %i, limits a failing worker to 200 receives in 10 minutes, until a job succeeds",
    async (concurrency) => {
      const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
      let isUnhealthy = true;
      const worker = startTestWorker(await seedQueue(createBodies(600)), () => isUnhealthy && failJob(), {
        concurrency,
      });
      await clock.advanceSeconds(600);
      expect(getLedgerEntries("received").length).toBeLessThanOrEqual(200);
      expect(worker.health()).toMatchObject({ status: "slowed", reason: expect.stringContaining("20 jobs in a row") });

      isUnhealthy = false;
      await waitForEvent(worker, "succeeded", 600);
      expect(clock.monotonicMs()).toBeLessThan(720_000);
      expect(worker.health().reason).toBeUndefined();
    },
  );

  test("opens even if every message has already failed on another worker", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(300));
    await startTestWorker(queue, failJob, { concurrency: 50, slowDownOnFailures: false, stopAfter: { jobs: 300 } })
      .done;
    await clock.advanceSeconds(15);
    startTestWorker(queue, failJob, { concurrency: 5 });
    await clock.advanceSeconds(600);
    expect(getLedgerEntries("received").length - 300).toBeLessThanOrEqual(200);
  });

  test.each([new RetryAfter(600), new PermanentError("corrupt")])(
    "stays closed after consecutive failures with %s",
    async (error) => {
      const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 10 });
      const worker = startTestWorker(await seedQueue(createBodies(100)), () => Promise.reject(error), {
        concurrency: 5,
      });
      await clock.advanceSeconds(4);
      expect(worker.emitted.failed).toHaveLength(100);
      expect(worker.health().status).toBe("idle");
    },
  );

  test("is disabled by slowDownOnFailures: false", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 10 });
    const worker = startTestWorker(await seedQueue(createBodies(100)), failJob, {
      concurrency: 5,
      slowDownOnFailures: false,
    });
    await clock.advanceSeconds(4);
    expect(worker.stats().failed).toBe(100);
  });
});

describe.each([1, 10])("at concurrency %i, poison messages delay valid jobs by at most 15 s", (concurrency) => {
  test.each([30, 80])("when %i are at the head of the queue", async (poisonCount) => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 20 });
    const worker = startTestWorker(
      await seedQueue([...createBodies(poisonCount, "poison"), ...createBodies(50)]),
      failPoisonJob,
      {
        concurrency,
      },
    );
    await waitForEvent(worker, "succeeded", 50);
    expect(clock.monotonicMs()).toBeLessThan(15_000);
  });

  test("when their retries are repeatedly redelivered together", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 20 });
    const queue = await seedQueue(createBodies(30, "poison"));
    const worker = startTestWorker(queue, failPoisonJob, { concurrency, backoff: () => 60 });
    for (const idleMinutes of [1, 5, 1]) {
      await clock.advanceSeconds(idleMinutes * 60 + 1);
      const sentAtMs = clock.monotonicMs();
      await Promise.all([queue.send("good"), waitForEvent(worker, "succeeded")]);
      expect(clock.monotonicMs() - sentAtMs).toBeLessThan(15_000);
    }
    expect(worker.emitted.error).toHaveLength(1);
  });
});
