import { describe, expect, test } from "vitest";
import { DeadLetterCounter } from "../../src/queue/stats/dead-letter-counter.js";
import { waitUntilDrained } from "../../src/queue/stats/drained.js";
import { createBodies, createTestEnvironment, EMPTY_STATS, getActualDepth } from "../support/test-environment.js";

describe.each([1, 2, 3])("drained, against the realistic server with seed %i,", (seed) => {
  const createRealisticEnvironment = () => createTestEnvironment({ realistic: true, seed });

  test("waits for a batch that the counts do not show yet, and for a job that awaits its retry", async () => {
    const { clock, seedQueue, startTestWorker } = await createRealisticEnvironment();
    const queue = await seedQueue(createBodies(5));
    let lastEndMs = 0;
    const handler = async ({ text, receiveCount }) => {
      await clock.advanceSeconds(10);
      if (text === "job0" && receiveCount === 1) throw new Error("once");
      lastEndMs = clock.monotonicMs();
    };
    const worker = startTestWorker(queue, handler, { backoff: { baseSeconds: 300 } });
    await queue.drained();
    expect(worker.stats().succeeded).toBe(5);
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
    expect((clock.monotonicMs() - lastEndMs) / 1000).toSatisfy((seconds) => seconds >= 60 && seconds < 125);
  });

  test("reports a stable rate although the count lag varies", async () => {
    const { clock, seedQueue, startTestWorker } = await createRealisticEnvironment();
    const queue = await seedQueue(createBodies(300));
    startTestWorker(queue, () => clock.advanceSeconds(1));
    const rates = [];
    const onProgress = ({ perSecond }) => perSecond !== undefined && rates.push(-perSecond);
    await queue.drained({ onProgress });
    expect(rates.filter((rate) => rate > 0.6 && rate < 1.4).length / rates.length).toBeGreaterThan(0.85);
  });

  async function countDeadLetters(queue, deadLetterQueue) {
    const counter = new DeadLetterCounter(deadLetterQueue.queueClient, 60_000);
    await waitUntilDrained(queue.queueClient, {}, (options) => counter.update(options));
    return counter.count;
  }

  test.each([0, 2])(
    "counts %i new dead letters while the lagging counts still include redriven ones",
    async (failingCount) => {
      const { clock, seedQueue, startTestWorker } = await createRealisticEnvironment();
      const [queue, deadLetterQueue] = [await seedQueue([]), await seedQueue(createBodies(5), { name: "dead" })];
      await clock.advanceSeconds(100);
      await deadLetterQueue.redrive({ to: queue });
      const handler = async ({ text }) => {
        await clock.advanceSeconds(20);
        if (Number(text.at(-1)) < failingCount) throw new Error("again");
      };
      startTestWorker(queue, handler, { deadLetter: deadLetterQueue, maxReceives: 1 });
      expect(await countDeadLetters(queue, deadLetterQueue)).toBe(failingCount);
    },
  );

  test("counts dead letters that were flushed during the wait, but not those that preceded it", async () => {
    const { clock, seedQueue } = await createRealisticEnvironment();
    const [queue, deadLetterQueue] = [await seedQueue(["a"]), await seedQueue(["old"], { name: "dead" })];
    await clock.advanceSeconds(100);
    const countPromise = countDeadLetters(queue, deadLetterQueue);
    await clock.advanceSeconds(10);
    await deadLetterQueue.sendAll(createBodies(3));
    await clock.advanceSeconds(200);
    await Promise.all([deadLetterQueue.flush(), queue.flush()]);
    expect(await countPromise).toBe(3);
  });
});

describe("drained", () => {
  test("waits for a delayed message until its signal aborts, without receiving", async () => {
    const { clock, seedQueue, getRequestCount } = await createTestEnvironment();
    const queue = await seedQueue(["a"], { delaySeconds: 900 });
    const controller = new AbortController();
    clock.after(200_000, () => controller.abort(new Error("cancelled")));
    await expect(queue.drained({ signal: controller.signal })).rejects.toThrow("cancelled");
    expect(getRequestCount("ReceiveMessage")).toBe(0);
  });

  test("requires all queues to be empty at the same time", async () => {
    const { clock, seedQueue, startTestWorker } = await createTestEnvironment();
    const [first, second] = [await seedQueue(["a"]), await seedQueue([], { name: "next" })];
    startTestWorker(first, () => clock.advanceSeconds(100).then(() => second.send("b")));
    startTestWorker(second, () => clock.advanceSeconds(100));
    await waitUntilDrained([first.queueClient, second.queueClient]);
    expect(clock.monotonicMs()).toBeGreaterThanOrEqual(260_000);
  });

  test.each([
    ["excludes a short outage from quietSeconds", 10, 70],
    ["restarts quietSeconds after a long outage", 300, 390],
  ])("%s, and reports it once", async (_, outageSeconds, endSeconds) => {
    const { clock, local, seedQueue } = await createTestEnvironment();
    const queue = await seedQueue([]);
    const errors = [];
    const drained = queue.drained({ onError: (error) => errors.push(error.status) });
    await clock.advanceSeconds(30);
    local.setFaults({ serverError: 1 });
    await clock.advanceSeconds(outageSeconds);
    local.setFaults({});
    await drained;
    expect(clock.monotonicMs() / 1000).toSatisfy((seconds) => seconds >= endSeconds && seconds < endSeconds + 3);
    expect(errors).toEqual([500]);
  });

  test("resolves under constant throttling", async () => {
    const { clock, local, seedQueue } = await createTestEnvironment({ seed: 1 });
    const queue = await seedQueue([]);
    local.setFaults({ throttle: 0.3 });
    await queue.drained({ onError() {} });
    expect(clock.monotonicMs()).toBeLessThan(200_000);
  });

  test("rejects a missing queue and an invalid option", async () => {
    const queue = (await createTestEnvironment()).sqs.queue("missing");
    await expect(queue.drained()).rejects.toMatchObject({ code: "QueueDoesNotExist" });
    await expect(queue.drained({ quietSeconds: -1 })).rejects.toThrow("quietSeconds must be");
  });
});
