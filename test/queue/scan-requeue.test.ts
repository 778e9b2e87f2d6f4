// A scan never dead-letters a message, and never processes more than it was asked to.
import { expect, test, vi } from "vitest";
import { createBodies, createTestEnvironment, getActualDepth, getBodies } from "../support/test-environment.js";

const SCANS = {
  peek: (queue, options) => queue.peek({ max: 100, ...options }),
  peekSummary: (queue, options) => queue.peekSummary(options),
  "a dry run": (queue, options) => queue.flush({ dryRun: true, ...options }),
  "a filtered redrive": (queue, options) => queue.redrive({ filter: () => false, ...options }),
};

test.each(Object.keys(SCANS))("12 calls of %s dead-letter nothing, and keep the IDs", async (name) => {
  const { seedQueue, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(20), { deadLetter: true });
  const ids = getLedgerEntries("sent").map(({ id }) => id);
  for (let scanCount = 0; scanCount < 12; scanCount++) await SCANS[name](queue);
  const messages = await queue.peek({ max: 100 });
  expect(messages.map(({ id }) => id).sort()).toEqual(ids.sort());
  expect(messages.map(({ receiveCount }) => receiveCount)).toEqual(Array(20).fill(13));
  expect(getLedgerEntries("deadLettered")).toEqual([]);
});

test.each(Object.keys(SCANS))("%s needs force on a FIFO queue with a redrive policy", async (name) => {
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { seedQueue, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue(["a"], { name: "jobs.fifo", deadLetter: true, maxReceives: 1 });
  await expect(SCANS[name](queue)).rejects.toThrow("force must be true");
  expect(getLedgerEntries("received")).toEqual([]);
  await SCANS[name](queue, { force: true });
  expect(consoleError.mock.calls.join()).toMatch(/will now dead-letter 1 scanned message.* never failed.*FIFO/);
});

test("without the permission to send, a scan releases its messages and logs the risk", async () => {
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  let isDenied = false;
  const { seedQueue } = await createTestEnvironment({ allow: (action) => !(isDenied && action.startsWith("Send")) });
  const queue = await seedQueue(createBodies(3), { deadLetter: true, maxReceives: 2 });
  isDenied = true;
  await queue.peek();
  expect(consoleError.mock.calls).toEqual([
    [expect.stringMatching(/3 scanned messages.* never failed.*sqs:SendMessage/)],
  ]);
  expect(getActualDepth(queue).visible).toBe(3);
});

test("without the permission to delete, a scan duplicates at most one message", async () => {
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { seedQueue, getLedgerEntries } = await createTestEnvironment({
    allow: (action) => action !== "DeleteMessage",
  });
  await (await seedQueue(createBodies(30), { deadLetter: true, maxReceives: 2 })).peekSummary();
  expect(getLedgerEntries("sent")).toHaveLength(31);
  expect(consoleError.mock.calls.join()).toMatch(/may run twice.*29 scanned messages.*sqs:DeleteMessage/s);
});

test("a requeued dead letter keeps the source that SQS recorded", async () => {
  const { seedQueue, sqs } = await createTestEnvironment();
  await seedQueue([], { name: "dead", deadLetter: "deeper", maxReceives: 1 });
  const queue = await seedQueue(["job"], { deadLetter: "dead", maxReceives: 1 });
  while (getActualDepth(queue).visible > 0) await queue.receive({ visibilitySeconds: 0, waitSeconds: 1 });
  await sqs.queue("dead").peek();
  expect(await sqs.queue("dead").redrive()).toMatchObject({ moved: 1 });
  expect(getActualDepth(queue).visible).toBe(1);
});

test("flush spares a message that its client sends 10 ms after the call, even with one receive", async () => {
  const { seedQueue, clock } = await createTestEnvironment({ latencyMs: 2 });
  const queue = await seedQueue([], { deadLetter: true, maxReceives: 1 });
  for (let round = 0; round < 8; round++) {
    await queue.send("before");
    await clock.advanceSeconds(0.137);
    const flush = queue.flush();
    await clock.advanceSeconds(0.01);
    await queue.send("after");
    await flush;
    const messages = await queue.receive({ max: 10, waitSeconds: 1 });
    expect(messages.map(({ text }) => text)).toEqual(["after"]);
    await queue.delete(messages[0]);
  }
});

test.each([10, 1])("with %i receives, a slow scan of mixed sizes visits each message once", async (maxReceives) => {
  const { seedQueue, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 5 });
  const bodies = [...createBodies(500), ...createBodies(80, "large").map((body) => body.padEnd(500_000))];
  const queue = await seedQueue(bodies, { deadLetter: true, maxReceives });
  await clock.advanceSeconds(2);
  const visitedIds = [];
  const result = await queue.peekEach(({ id }) => visitedIds.push(id) && clock.advanceSeconds(0.2));
  expect(result).toEqual({ count: 580, remaining: 0 });
  expect(new Set(visitedIds).size).toBe(580);
  const receivesByBody = Map.groupBy(getBodies(getLedgerEntries("received")), (body) => body.slice(0, 12));
  expect(Math.max(...receivesByBody.values().map(({ length }) => length))).toBeLessThanOrEqual(2);
  await clock.advanceSeconds(60);
  expect(getActualDepth(queue).visible).toBe(580);
  expect(getLedgerEntries("deadLettered")).toEqual([]);
});

test.each(["filter", "beforeDelete", "abort"])("flush deletes nothing further after a failure in %s", async (cause) => {
  const { seedQueue } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(1000));
  const controller = new AbortController();
  let callCount = 0;
  const failOnce = () => {
    if (++callCount !== 30) return true;
    if (cause !== "abort") throw new Error("failed once");
    controller.abort();
    return true;
  };
  const options = cause === "beforeDelete" ? { beforeDelete: failOnce } : { filter: failOnce };
  await expect(queue.flush({ ...options, signal: controller.signal })).rejects.toThrow(/failed once|aborted/);
  expect(getActualDepth(queue).visible).toBeGreaterThanOrEqual(cause === "beforeDelete" ? 650 : 960);
});
