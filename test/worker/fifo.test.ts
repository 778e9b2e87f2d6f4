import { expect, test } from "vitest";
import "../../src/queue/scan/peek.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  failEntries,
  getActualDepth,
  getBodies,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const FIFO = { name: "jobs.fifo" };
const createFailingHandler =
  (failingBody, failureCount = Number.POSITIVE_INFINITY) =>
  (job) => {
    if (job.body === failingBody && job.receiveCount <= failureCount) throw new Error("no");
  };

test("groups run concurrently, one job per group, with heartbeats for the waiting messages", async () => {
  const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue([...createBodies(4, "a"), ...createBodies(4, "b")], FIFO);
  const worker = startTestWorker(queue, () => clock.advanceSeconds(100), { concurrency: 8, stopAfter: { jobs: 8 } });
  await worker.done;
  const startTimes = worker.emitted.started.map(({ job, atMs }) => `${job.body}@${Math.round(atMs / 1000)}`).sort();
  expect(startTimes).toEqual(["a0@0", "a1@100", "a2@200", "a3@300", "b0@0", "b1@100", "b2@200", "b3@300"]);
  expect(getLedgerEntries("received")).toHaveLength(8);
});

test("a group with a large backlog does not starve the other groups", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const queue = await seedQueue([...createBodies(20, "a"), "b0", "c0"], FIFO);
  const worker = startTestWorker(queue, () => clock.advanceSeconds(100), { concurrency: 3 });
  await clock.advanceSeconds(1);
  expect(getBodies(worker.emitted.started).sort()).toEqual(["a0", "b0", "c0"]);
});

test("after a failure, the subsequent messages of the group are released without running", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const worker = startTestWorker(await seedQueue(createBodies(3, "a"), FIFO), createFailingHandler("a1", 1), {
    concurrency: 5,
  });
  await waitForEvent(worker, "succeeded", 3);
  expect(getBodies(worker.emitted.started)).toEqual(["a0", "a1", "a1", "a2"]);
});

test("the next job waits until the previous delete is confirmed", async () => {
  const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(2, "a"), FIFO);
  local.setFaults({ serverError: 1, actions: ["DeleteMessageBatch"] });
  const worker = startTestWorker(queue, () => {}, { concurrency: 5 });
  await clock.advanceSeconds(100);
  expect(getBodies(worker.emitted.started)).toEqual(["a0"]);
  local.setFaults({});
  expect((await waitForEvent(worker, "started")).job).toMatchObject({ body: "a1", receiveCount: 1 });
});

test("when a delete fails permanently, the subsequent messages of its group wait for the redelivery", async () => {
  const { seedQueue, connect, startTestWorker, local } = await createTestEnvironment();
  await seedQueue(createBodies(2, "a"), FIFO);
  let deleteCount = 0;
  const { endpoint } = await startStubServer(
    (request) =>
      request.action === "DeleteMessageBatch" && ++deleteCount === 1
        ? failEntries(request, () => true, { Code: "ReceiptHandleIsInvalid", SenderFault: true })
        : request.forward(),
    local.endpoint,
  );
  const worker = startTestWorker(connect({ endpoint }).queue(FIFO.name, { format: "text" }), () => {}, {
    concurrency: 5,
  });
  await waitForEvent(worker, "succeeded", 3);
  expect(getBodies(worker.emitted.started)).toEqual(["a0", "a0", "a1"]);
});

test("a lost lease releases the subsequent messages of its group", async () => {
  const { seedQueue, startTestWorker, local } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(3, "a"), FIFO);
  local.setFaults({ serverError: 1, actions: ["ChangeMessageVisibilityBatch"] });
  const worker = startTestWorker(queue, (job) => job.body === "a0" && job.receiveCount === 1 && waitForAbort(job), {
    concurrency: 5,
  });
  await waitForEvent(worker, "succeeded", 3);
  expect(getBodies(worker.emitted.started)).toEqual(["a0", "a0", "a1", "a2"]);
});

test.each([
  ["succeeds", () => {}],
  ["fails", createFailingHandler("a0", 1)],
])(
  "a message redelivered during its previous execution is not released, and runs after that %s",
  async (_, finishJob) => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["a0"], { ...FIFO, deadLetter: true, maxReceives: 2 });
    local.setFaults({ serverError: 1, actions: ["ChangeMessageVisibilityBatch"] });
    const worker = startTestWorker(queue, (job) => clock.advanceSeconds(60).then(() => finishJob(job)), {
      concurrency: 2,
    });
    await waitForEvent(worker, "leaseLost");
    local.setFaults({});
    await clock.advanceSeconds(200);
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["a0"]);
    expect(getLedgerEntries("deadLettered")).toEqual([]);
  },
);

test.each([
  ["the redrive policy", { deadLetter: "dead.fifo", maxReceives: 3 }, () => ({})],
  ["maxReceives", {}, (deadLetter) => ({ deadLetter, maxReceives: 3 })],
])(
  "under %s, a failing message does not increase the receive count of subsequent messages",
  async (_, settings, createOptions) => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const deadLetterQueue = await seedQueue([], { name: "dead.fifo" });
    const queue = await seedQueue(createBodies(4, "a"), { ...FIFO, ...settings });
    const worker = startTestWorker(queue, createFailingHandler("a0"), {
      concurrency: 10,
      ...createOptions(deadLetterQueue),
    });
    await clock.advanceSeconds(200);
    expect(worker.emitted.succeeded.map(({ job }) => [job.body, job.receiveCount])).toEqual([
      ["a1", 1],
      ["a2", 1],
      ["a3", 1],
    ]);
    expect(await deadLetterQueue.peek()).toMatchObject([{ text: "a0", groupId: "a" }]);
  },
);

test("equal bodies are not dropped by a dead-letter queue with content-based deduplication", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const deadLetter = await seedQueue([], { name: "dead.fifo", contentBasedDeduplication: true });
  await startTestWorker(await seedQueue(["a", "a"], FIFO), createFailingHandler("a"), {
    deadLetter,
    maxReceives: 1,
    stopAfter: { jobs: 2 },
  }).done;
  expect(getActualDepth(deadLetter).visible).toBe(2);
});

test("a poll whose response is lost is retried, so its group is not blocked", async () => {
  const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment({ seed: 1 });
  const queue = await seedQueue(createBodies(30, "a"), { ...FIFO, visibilitySeconds: 600 });
  local.setFaults({ drop: 0.4, actions: ["ReceiveMessage"] });
  await startTestWorker(queue, () => {}, { receiveBatch: 1, stopAfter: { jobs: 30 } }).done;
  expect(local.counts().faults).toBeGreaterThan(5);
  expect(clock.monotonicMs()).toBeLessThan(600_000);
});

test("a stop finishes the running job and releases the rest of its group", async () => {
  const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(5, "a"), FIFO);
  const worker = startTestWorker(queue, () => clock.advanceSeconds(10), { concurrency: 5 });
  await waitForEvent(worker, "started");
  expect(await worker.stop()).toMatchObject({ succeeded: 1, released: getLedgerEntries("received").length - 1 });
  expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 4 });
});

test("on a standard queue, groupId does not serialize jobs", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const queue = await seedQueue([]);
  await queue.sendAll(createBodies(3), { each: () => ({ groupId: "tenant" }) });
  const worker = startTestWorker(queue, () => clock.advanceSeconds(10), { concurrency: 3 });
  await clock.advanceSeconds(3);
  expect(worker.stats().running).toBe(3);
});
