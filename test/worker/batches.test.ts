import { expect, test } from "vitest";
import { FatalError, idempotent, memoryStore, PermanentError, RetryAfter, startBatchWorker } from "../../src/index.js";
import { testJob } from "../../src/job/testing.js";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  matchApproximateMs,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const FIFO = { name: "jobs.fifo" };

/** Creates an environment whose `startTestWorker` starts a batch worker and records each batch's bodies in `batches`. */
async function createBatchEnvironment(serverOptions) {
  const environment = await createTestEnvironment(serverOptions);
  const batches = [];
  const startTestWorker = (queue, handler, options) => {
    const recordBatch = (jobs) => {
      batches.push(jobs.map(({ body }) => body));
      return handler(jobs);
    };
    return environment.startTestWorker(queue, recordBatch, options, startBatchWorker);
  };
  return { ...environment, startTestWorker, batches };
}

test("batches fill across polls, and a partial batch starts after waitMs", async () => {
  const { seedQueue, startTestWorker, batches, getLedgerEntries } = await createBatchEnvironment();
  const queue = await seedQueue(createBodies(250));
  const worker = startTestWorker(queue, () => {}, { size: 100, waitMs: 30_000 });
  await waitForEvent(worker, "succeeded", 250);
  await worker.stop();
  expect(batches.map(({ length }) => length)).toEqual([100, 100, 50]);
  expect(worker.emitted.started.at(-1).atMs - worker.emitted.started[199].atMs).toBeGreaterThan(25_000);
  expect(getLedgerEntries("received")).toHaveLength(250);
  expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
});

test("a batch that fills for longer than the visibility timeout keeps its leases", async () => {
  const { seedQueue, startTestWorker, batches, getLedgerEntries, clock } = await createBatchEnvironment();
  const queue = await seedQueue(["a"], { visibilitySeconds: 10 });
  const worker = startTestWorker(queue, () => {}, { waitMs: 120_000 });
  await clock.advanceSeconds(60);
  await queue.send("b");
  await waitForEvent(worker, "succeeded", 2);
  expect(batches).toEqual([["a", "b"]]);
  expect(getLedgerEntries("received")).toHaveLength(2);
  expect(worker.emitted.started[0].atMs - getLedgerEntries("received")[0].atMs).toEqual(matchApproximateMs(120_000));
});

test("concurrency counts batches, and long batches disable prefetch", async () => {
  const { seedQueue, startTestWorker, batches, clock } = await createBatchEnvironment();
  const queue = await seedQueue(createBodies(3));
  const worker = startTestWorker(queue, () => clock.advanceSeconds(1000), { size: 20, concurrency: 2, waitMs: 5000 });
  await waitForEvent(worker, "started", 3);
  await queue.sendAll(createBodies(100, "later"));
  await clock.advanceSeconds(100);
  expect(batches.map(({ length }) => length)).toEqual([3, 20]);
  expect(getActualDepth(queue)).toMatchObject({ visible: 80, inFlight: 23 });
});

test("a batch of large messages starts at the byte limit, and prefetch is bounded", async () => {
  const { seedQueue, startTestWorker, batches, clock } = await createBatchEnvironment({ ledger: false });
  const queue = await seedQueue(Array(110).fill("x".repeat(2 ** 20)));
  const worker = startTestWorker(queue, () => clock.advanceSeconds(100), { size: 1000, waitMs: 60_000 });
  await waitForEvent(worker, "started");
  await clock.advanceSeconds(5);
  expect(batches[0]).toHaveLength(64);
  expect(getActualDepth(queue).inFlight).toBeLessThanOrEqual(64 + 32);
});

test("each job.fail error determines that job's disposition, and the other jobs are deleted", async () => {
  const { seedQueue, startTestWorker, getLedgerEntries } = await createBatchEnvironment();
  const queue = await seedQueue(["good", "plain", "permanent", "later"], { deadLetter: true });
  const errors = { plain: undefined, permanent: new PermanentError("never"), later: new RetryAfter(600) };
  const handler = (jobs) => {
    for (const job of jobs) if (job.body in errors) job.fail(errors[job.body]);
  };
  const result = await startTestWorker(queue, handler, { size: 4, waitMs: 60_000, stopAfter: { jobs: 4 } }).done;
  expect(result).toMatchObject({ succeeded: 1, failed: 2, postponed: 1, deadLettered: 1 });
  expect(getBodies(getLedgerEntries("deleted")).sort()).toEqual(["good", "permanent"]);
});

test.each([new Error("down"), new PermanentError("one bad row")])(
  "throwing %s retries every job of the batch",
  async (error) => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createBatchEnvironment();
    const queue = await seedQueue(createBodies(30), { deadLetter: true });
    const worker = startTestWorker(queue, () => Promise.reject(error), { size: 30, waitMs: 60_000 });
    await waitForEvent(worker, "failed", 30);
    expect(worker.emitted.failed.filter(({ retryInSeconds }) => retryInSeconds > 0)).toHaveLength(30);
    expect(worker.health().status).toBe("idle");
    expect(getLedgerEntries("deleted")).toEqual([]);
  },
);

test("20 consecutive failed batches open the circuit breaker", async () => {
  const { seedQueue, startTestWorker, batches } = await createBatchEnvironment();
  const worker = startTestWorker(await seedQueue(createBodies(200)), () => Promise.reject(new Error("down")), {
    size: 5,
    backoff: () => 900,
  });
  await waitForEvent(worker, "error");
  expect(batches).toHaveLength(20);
});

test("an invalid message fails individually and is not passed to the handler", async () => {
  const { sqs, seedQueue, startTestWorker, batches } = await createBatchEnvironment();
  await seedQueue(["1", "{", "3"]);
  const result = await startTestWorker(sqs.queue("jobs"), () => {}, { waitMs: 60_000, stopAfter: { jobs: 3 } }).done;
  expect(batches.map((batch) => batch.sort())).toMatchObject([[1, 3]]);
  expect(result).toMatchObject({ succeeded: 2, failed: 1 });
});

test("a slow schema does not split a batch", async () => {
  const { sqs, seedQueue, startTestWorker, batches, clock } = await createBatchEnvironment();
  await seedQueue(["1", "2", "3"]);
  const queue = sqs.queue("jobs", { schema: createSchema((seconds) => clock.advanceSeconds(seconds * 3)) });
  const worker = startTestWorker(queue, () => {}, { size: 3, waitMs: 60_000 });
  await waitForEvent(worker, "succeeded", 3);
  expect(batches).toEqual([[1, 2, 3]]);
  expect(worker.emitted.started[0].atMs).toBeLessThan(30_000);
});

test("no job is deleted if the handler observes the abort signal of one job", async () => {
  const { seedQueue, startTestWorker, getLedgerEntries } = await createBatchEnvironment();
  const options = { timeoutSeconds: 5, waitMs: 60_000, stopAfter: { jobs: 3 } };
  const worker = startTestWorker(await seedQueue(createBodies(3)), (jobs) => waitForAbort(jobs[0]), options);
  await worker.done;
  expect(worker.emitted.failed.map(({ error }) => error.code)).toEqual(Array(3).fill("Timeout"));
  expect(getLedgerEntries("deleted")).toEqual([]);
});

test("progress on one job resets the stall timer of the whole batch", async () => {
  const { seedQueue, startTestWorker, clock } = await createBatchEnvironment();
  const handler = async (jobs) => {
    for (const job of jobs) {
      await clock.advanceSeconds(8);
      job.signal.throwIfAborted();
      job.progress(1);
    }
  };
  const worker = startTestWorker(await seedQueue(createBodies(4)), handler, {
    stallSeconds: 10,
    waitMs: 60_000,
    stopAfter: { jobs: 4 },
  });
  expect(await worker.done).toMatchObject({ succeeded: 4, failed: 0 });
});

test("a partial batch that ignores its abort sets the status to stuck, and is reported once", async () => {
  const { seedQueue, startTestWorker, clock } = await createBatchEnvironment();
  const worker = startTestWorker(await seedQueue(createBodies(2)), () => clock.advanceSeconds(100), {
    timeoutSeconds: 5,
    waitMs: 5000,
  });
  await clock.advanceSeconds(50);
  expect(worker.health().status).toBe("stuck");
  expect(worker.emitted.error).toHaveLength(1);
});

test("a stop releases a batch that is still filling", async () => {
  const { seedQueue, startTestWorker, clock, batches } = await createBatchEnvironment();
  const queue = await seedQueue(createBodies(3));
  const worker = startTestWorker(queue, () => {}, { waitMs: 600_000 });
  await clock.advanceSeconds(10);
  expect(await worker.stop()).toMatchObject({ released: 3 });
  expect(batches).toEqual([]);
  expect(getActualDepth(queue).visible).toBe(3);
});

test.each([
  ["a list of 2 for 3", (jobs) => jobs.slice(1).map(({ id }) => ({ MessageId: id }))],
  ["a list of 0 for 3", () => []],
  ["a list of 2 for 3", (jobs) => jobs.map((job, index) => (index > 0 ? job : undefined))],
  ["errors", (jobs) => jobs.map(() => new Error("no"))],
  ["errors", (jobs) => jobs.map(({ body }) => ({ body, error: new Error("no") }))],
  ["an error", () => new Error("no")],
  ["job IDs", (jobs) => jobs.map(({ id }) => ({ itemIdentifier: id }))],
  ["job IDs", (jobs) => jobs.map(({ id }) => id)],
  ["one of its jobs", (jobs) => jobs[0]],
  ["rejections", (jobs) => Promise.allSettled(jobs.map((_, index) => index === 1 && Promise.reject(new Error("no"))))],
  ["batchItemFailures", (jobs) => ({ batchItemFailures: [{ itemIdentifier: jobs[0].id }] })],
  ["promises", (jobs) => jobs.map(() => Promise.reject(new Error("unhandled")))],
])("a handler that returns %s stops the worker, and nothing is deleted", async (expectedMessage, handler) => {
  const { seedQueue, startTestWorker, getLedgerEntries } = await createBatchEnvironment();
  const error = await startTestWorker(await seedQueue(createBodies(3)), handler, {
    size: 3,
    waitMs: 60_000,
  }).done.catch((rejection) => rejection);
  expect(error).toBeInstanceOf(FatalError);
  expect(error.message).toContain(expectedMessage);
  expect(getLedgerEntries("deleted")).toEqual([]);
});

test.each([
  ["a header and no fields", [{ affectedRows: 3 }, undefined]],
  ["an inserted ID", [17]],
  ["an empty subclass of Array", new (class Result extends Array {})()],
  ["an empty array with a count", Object.assign([], { count: 3 })],
])("a database driver's result with %s is a success", async (_, result) => {
  const { seedQueue, startTestWorker } = await createBatchEnvironment();
  const options = { size: 3, waitMs: 60_000, stopAfter: { jobs: 3 } };
  const worker = startTestWorker(await seedQueue(createBodies(3)), () => result, options);
  expect(await worker.done).toMatchObject({ succeeded: 3 });
});

test("job.fail inside idempotent does not mark the key as done", async () => {
  const { seedQueue, startTestWorker, clock } = await createBatchEnvironment();
  const receiveCounts = [];
  const handleJob = (job) => receiveCounts.push(job.receiveCount) === 1 && job.fail();
  const handleOnce = idempotent(handleJob, { store: memoryStore(), key: ({ body }) => body, clock });
  await waitForEvent(
    startTestWorker(await seedQueue(["job"]), async (jobs) => void (await handleOnce(jobs[0]))),
    "succeeded",
  );
  expect(receiveCounts).toEqual([1, 2]);
});

test.each(["the same batch", "another worker"])(
  "a graceful stop aborts no running job for a duplicate that waits for %s",
  async (owner) => {
    const { seedQueue, startTestWorker, clock } = await createBatchEnvironment();
    const options = { store: memoryStore(), key: ({ body }) => body[0], clock };
    const abortedBodies = [];
    const handleOnce = idempotent(async ({ body, signal }) => {
      await clock.advanceSeconds(body === "a-other" ? 100 : 20);
      if (signal.aborted) abortedBodies.push(body);
    }, options);
    const handler = async (jobs) => void (await Promise.all(jobs.map((job) => handleOnce(job).catch(job.fail))));
    const isSameBatch = owner === "the same batch";
    if (!isSameBatch) void handleOnce(testJob("a-other"));
    const queue = await seedQueue(isSameBatch ? ["a1", "a2", "b"] : ["a1", "b", "c"]);
    const worker = startTestWorker(queue, handler, { size: 3, waitMs: 60_000 });
    await waitForEvent(worker, "started");
    await clock.advanceSeconds(1);
    expect(await worker.stop()).toMatchObject(
      isSameBatch ? { succeeded: 3 } : { succeeded: 2, released: 1, failed: 0 },
    );
    expect(abortedBodies).toEqual([]);
    expect(clock.monotonicMs()).toBeLessThan(60_000);
  },
);

test("returning all the jobs is a success, and job.fail throws after the handler returns", async () => {
  const { seedQueue, startTestWorker } = await createBatchEnvironment();
  const receivedJobs = [];
  const worker = startTestWorker(await seedQueue(["a"]), (jobs) => receivedJobs.push(...jobs) && jobs, {
    stopAfter: { jobs: 1 },
  });
  expect(await worker.done).toMatchObject({ succeeded: 1 });
  expect(() => receivedJobs[0].fail()).toThrow("too late");
});

test("on a FIFO queue, a failure releases the subsequent jobs of its group only", async () => {
  const { seedQueue, startTestWorker, getLedgerEntries } = await createBatchEnvironment();
  const bodies = [...createBodies(4, "a"), ...createBodies(4, "b")];
  const handler = (jobs) => jobs.find((job) => job.body === "a1" && job.receiveCount === 1)?.fail();
  const worker = startTestWorker(await seedQueue(bodies, FIFO), handler, { waitMs: 1000 });
  await waitForEvent(worker, "succeeded", 8);
  expect(await worker.stop()).toMatchObject({ succeeded: 8, failed: 1 });
  const deletedBodies = getBodies(getLedgerEntries("deleted"));
  expect(deletedBodies.filter((body) => body[0] === "a")).toEqual(createBodies(4, "a"));
  expect(deletedBodies.slice(-3)).toEqual(["a1", "a2", "a3"]);
});

test("on a FIFO queue, the jobs after an invalid message do not run", async () => {
  const { sqs, startTestWorker, batches, clock } = await createBatchEnvironment({ realistic: false });
  const queue = await sqs.createQueue("jobs.fifo", { format: "text" });
  await queue.sendAll(["1", "{", "3"], { each: () => ({ groupId: "g" }) });
  const worker = startTestWorker(sqs.queue("jobs.fifo"), () => {});
  await clock.advanceSeconds(3);
  expect(batches).toMatchObject([[1]]);
  expect(worker.stats()).toMatchObject({ succeeded: 1, failed: 1, released: 1 });
});

test("a single FIFO group runs in order, one receive response per batch, without waiting for waitMs", async () => {
  const { seedQueue, startTestWorker, batches, clock } = await createBatchEnvironment({ realistic: false });
  const queue = await seedQueue(createBodies(50, "a"), { ...FIFO, deadLetter: true });
  await startTestWorker(queue, () => {}, { size: 100, concurrency: 3, stopAfter: { jobs: 50 } }).done;
  expect(batches.flat()).toEqual(createBodies(50, "a"));
  expect(batches).toHaveLength(5);
  expect(clock.monotonicMs()).toBeLessThan(1500);
});

test("batches of the same FIFO group never run concurrently", async () => {
  const { seedQueue, startTestWorker, batches, clock } = await createBatchEnvironment();
  const queue = await seedQueue(createBodies(20, "a"), FIFO);
  const options = { size: 3, receiveBatch: 10, concurrency: 4, stopAfter: { jobs: 20 } };
  const worker = startTestWorker(queue, () => clock.advanceSeconds(1), options);
  await worker.done;
  expect(batches.flat()).toEqual(createBodies(20, "a"));
  expect(new Set(worker.emitted.started.map(({ atMs }) => Math.floor(atMs / 1000))).size).toBe(batches.length);
});

test.each([
  [{ size: 0 }, "size"],
  [{ waitMs: -1 }, "waitMs"],
  [{ size: 10_000, concurrency: 11 }, "times size"],
  [{ batchSize: 5 }, "batchSize"],
])("%o is rejected with an error that names the option", async (options, expectedMessage) => {
  const { sqs } = await createTestEnvironment();
  expect(() => startBatchWorker(sqs.queue("jobs"), () => {}, options)).toThrow(expectedMessage);
});
