import { availableParallelism } from "node:os";
import { describe, expect, test, vi } from "vitest";
import { enqueueBacklog } from "../support/backlog.js";
import { createBodies, createTestEnvironment, waitForEvent } from "../support/test-environment.js";

const MIB = 2 ** 20;

describe("concurrency", () => {
  test("setConcurrency raises it at once, and lowers it as jobs end", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(createBodies(50)), () => clock.advanceSeconds(100), {
      concurrency: 2,
    });
    await clock.advanceSeconds(10);
    worker.setConcurrency(6);
    await clock.advanceSeconds(10);
    expect(worker.stats()).toMatchObject({ concurrency: 6, running: 6 });
    worker.setConcurrency(1);
    expect(worker.stats()).toMatchObject({ concurrency: 1, running: 6 });
    await clock.advanceSeconds(110);
    expect(worker.stats()).toMatchObject({ running: 1, waiting: 0, succeeded: 6, released: 0 });
    expect(() => worker.setConcurrency(0)).toThrow("concurrency must be an integer from 1");
  });

  test("a percentage is of the available CPUs, and is at least 1", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue([]);
    const getSlotCount = (concurrency) => startTestWorker(queue, () => {}, { concurrency }).stats().concurrency;
    expect(getSlotCount("300%")).toBe(3 * availableParallelism());
    expect(getSlotCount("0.01%")).toBe(1);
    for (const value of ["0%", "-5%", "50", "half"]) expect(() => getSlotCount(value)).toThrow('such as "50%"');
  });
});

describe("minFreeMemoryMb", () => {
  /** Each job takes 1,000 MiB, half a second after its start. */
  async function startMemoryWorker(initialFreeMb, jobSeconds = 60) {
    const environment = await createTestEnvironment();
    const { seedQueue, startTestWorker, clock } = environment;
    const memory = { freeMb: initialFreeMb };
    vi.spyOn(process, "constrainedMemory").mockReturnValue(0);
    vi.spyOn(process, "availableMemory").mockImplementation(() => memory.freeMb * MIB);
    const handler = async () => {
      await clock.advanceSeconds(0.5);
      memory.freeMb -= 1000;
      await clock.advanceSeconds(jobSeconds);
      memory.freeMb += 1000;
    };
    const worker = startTestWorker(await seedQueue(createBodies(100)), handler, {
      concurrency: 10,
      minFreeMemoryMb: 1500,
    });
    return { ...environment, worker, memory };
  }

  test("starts are spaced out, end when memory is low, and resume when it is freed", async () => {
    const { worker, clock, memory, getLedgerEntries } = await startMemoryWorker(4000);
    await clock.advanceSeconds(30);
    expect(worker.stats()).toMatchObject({ running: 3, waiting: 0 });
    expect(getLedgerEntries("received")).toHaveLength(3);
    memory.freeMb += 2000;
    await clock.advanceSeconds(15);
    expect(worker.stats().running).toBe(5);
  });

  test("one job always runs", async () => {
    const { worker, clock } = await startMemoryWorker(10, 5);
    await clock.advanceSeconds(60);
    expect(worker.stats().succeeded).toBeGreaterThanOrEqual(8);
    expect(worker.stats().succeeded).toBeLessThanOrEqual(11);
  });

  test("with enough memory, short jobs reach the full concurrency", async () => {
    const { worker, clock } = await startMemoryWorker(1_000_000, 0.1);
    await waitForEvent(worker, "succeeded", 100);
    expect(clock.monotonicMs()).toBeLessThan(25_000);
  });
});

describe("concurrencyPerGroup", () => {
  async function startGroupWorker(bodies, seconds, getQueues = (queue) => queue) {
    const environment = await createTestEnvironment();
    const { seedQueue, startTestWorker, clock, local } = environment;
    const queue = await seedQueue([], { deadLetter: true });
    enqueueBacklog(local, queue.name, bodies, (body) => body[0]);
    const [runningCounts, peakCounts] = [{}, {}];
    const handler = async ({ groupId }) => {
      runningCounts[groupId] = (runningCounts[groupId] ?? 0) + 1;
      peakCounts[groupId] = Math.max(peakCounts[groupId] ?? 0, runningCounts[groupId]);
      await clock.advanceSeconds(seconds);
      runningCounts[groupId]--;
    };
    const worker = startTestWorker(await getQueues(queue, environment), handler, {
      concurrency: 6,
      concurrencyPerGroup: 2,
    });
    return { ...environment, queue, worker, peakCounts };
  }

  test("a second customer starts within 10 s behind 60 jobs, and every job runs once", async () => {
    const { worker, peakCounts, clock, local } = await startGroupWorker(
      [...createBodies(60, "a"), ...createBodies(6, "b")],
      2,
    );
    await waitForEvent(worker, "succeeded", 66);
    expect(worker.emitted.started.find(({ job }) => job.groupId === "b").atMs).toBeLessThan(10_000);
    expect(peakCounts).toEqual({ a: 2, b: 2 });
    expect(new Set(worker.emitted.succeeded.map(({ job }) => job.body)).size).toBe(66);
    expect(clock.monotonicMs()).toBeLessThan(100_000);
    expect(local.depth("jobs-dead").visible).toBe(0);
  });

  test.each([2, 3600])(
    "a queue of one saturated group with jobs of %i s costs at most 5 requests a second",
    async (seconds) => {
      const { worker, clock, local } = await startGroupWorker(createBodies(2000, "a"), seconds);
      const countRequests = () => Object.values(local.counts().requests).reduce((sum, count) => sum + count);
      const initialCount = countRequests();
      await clock.advanceSeconds(300);
      expect((countRequests() - initialCount) / 300).toBeLessThanOrEqual(5);
      expect(worker.stats().succeeded).toBeGreaterThanOrEqual(Math.floor((0.95 * 2 * 300) / seconds));
      expect(local.depth("jobs-dead").visible).toBe(0);
    },
  );

  test("short jobs of one group run at nearly the rate of its limit", async () => {
    const { worker, clock, peakCounts } = await startGroupWorker(createBodies(1000, "a"), 0.05);
    await waitForEvent(worker, "succeeded", 900);
    expect(clock.monotonicMs()).toBeLessThan(1.25 * 900 * 25);
    expect(peakCounts).toEqual({ a: 2 });
  });

  test("a short backlog does not wait long for its last jobs", async () => {
    const { worker, clock } = await startGroupWorker(createBodies(40, "a"), 0.2);
    await waitForEvent(worker, "succeeded", 40);
    expect(clock.monotonicMs()).toBeLessThan(13_000);
  });

  test("a saturated group does not starve a lower queue", async () => {
    const addQueue = async (queue, { seedQueue }) => [queue, await seedQueue(createBodies(8), { name: "bulk" })];
    const { worker, clock } = await startGroupWorker(createBodies(500, "a"), 5, addQueue);
    await clock.advanceSeconds(60);
    expect(worker.stats("bulk").succeeded).toBe(8);
  });

  test("a stop releases the jobs that wait for their group", async () => {
    const { worker, local, clock } = await startGroupWorker(createBodies(4, "a"), 10);
    await clock.advanceSeconds(5);
    expect(await worker.stop()).toMatchObject({ succeeded: 2, released: 2, waiting: 0 });
    expect(local.depth("jobs")).toEqual({ visible: 2, inFlight: 0, delayed: 0 });
  });
});
