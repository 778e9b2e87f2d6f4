import { expect, test, vi } from "vitest";
import { idempotent, memoryStore, PermanentError, RetryAfter, startBatchWorker } from "../../src/index.js";
import { lambdaHandler } from "../../src/lambda/index.js";
import { runTrigger } from "../support/lambda-trigger.js";
import { EMPTY_STATS, getActualDepth, waitForAbort, waitForEvent } from "../support/test-environment.js";
import {
  createSqliteUrl,
  createTrackedEnvironment,
  createVideos,
  duplicateMessages,
  getId,
  injectOutage,
  listJobs,
} from "./support.js";

const ONE_GROUP = { key: getId, each: () => ({ groupId: "group" }) };

async function createEnvironmentWithJobs(count, settings, sendOptions = { key: getId }) {
  const environment = await createTrackedEnvironment(settings);
  await environment.jobSet.sendAll(environment.queue, createVideos(count), sendOptions);
  return environment;
}

test("the record follows a job through its progress, a failure and its success", async () => {
  const { clock, tracker, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  const worker = startTrackedWorker(queue, async ({ receiveCount, progress }) => {
    progress(0.4, "second pass");
    await clock.advanceSeconds(100);
    if (receiveCount === 1) throw new Error("GET https://s3/a?X-Amz-Signature=0123456789abcdef failed");
    return 0;
  });
  await clock.advanceSeconds(50);
  const [{ id: workerId, jobs }] = await tracker.listWorkers();
  expect(jobs).toMatchObject([{ queue: "videos", jobSet: "launch", key: "v0" }]);
  expect(await jobSet.getJob("v0")).toMatchObject({
    status: "running",
    worker: workerId,
    progress: 0.4,
    note: "second pass",
  });
  await waitForEvent(worker, "failed");
  const failedJob = await jobSet.getJob("v0");
  expect(failedJob).toMatchObject({
    status: "pending",
    attemptCount: 1,
    error: expect.stringContaining("GET https://s3/a"),
  });
  expect(failedJob.error).not.toContain("0123456789abcdef");
  await jobSet.waitUntilComplete();
  expect(await jobSet.getJob("v0")).toMatchObject({
    status: "succeeded",
    attemptCount: 2,
    durationMs: 100_000,
    progress: 1,
    result: 0,
    error: undefined,
  });
});

test("a duplicate of a running job takes no slot and is not dead-lettered, however long it waits", async () => {
  const { clock, jobSet, queue, sqs, startTrackedWorker } = await createEnvironmentWithJobs(1, {
    deadLetter: true,
    maxReceives: 4,
  });
  await duplicateMessages(queue);
  await jobSet.sendAll(queue, createVideos(2), { key: getId });
  const worker = startTrackedWorker(queue, ({ body }) => body.id === "v0" && clock.advanceSeconds(150), {
    concurrency: 2,
  });
  expect((await waitForEvent(worker, "succeeded")).job.body.id).toBe("v1");
  expect(await waitForEvent(worker, "discarded")).toMatchObject({ reason: "finished" });
  await worker.stop();
  expect(worker.emitted.started).toHaveLength(2);
  expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  expect(getActualDepth(sqs.queue("videos-dead"))).toEqual(EMPTY_STATS);
});

test("a stale attempt is aborted, and does not overwrite the newer one", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  await duplicateMessages(queue);
  const staleEnd = Promise.withResolvers();
  const staleWorker = startTrackedWorker(queue, () => staleEnd.promise);
  const { job } = await waitForEvent(staleWorker, "started");
  // The first claim cannot be renewed, and expires.
  const outage = injectOutage();
  await clock.advanceSeconds(40);
  const newWorker = startTrackedWorker(queue, () => "new");
  vi.restoreAllMocks();
  const renewalOutage = injectOutage((method, collection) => method === "get" && collection.startsWith("jobs/"));
  outage.isDown = false;
  await waitForEvent(newWorker, "succeeded");
  renewalOutage.isDown = false;
  await waitForAbort(job);
  staleEnd.resolve("stale");
  await waitForEvent(staleWorker, "discarded");
  expect(job.signal.reason.code).toBe("ClaimLost");
  expect(await jobSet.getJob("v0")).toMatchObject({ status: "succeeded", result: "new", attemptCount: 2 });
});

test("the late end of a cancelled attempt does not overwrite the attempt of a later send", async () => {
  const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  const ends = [Promise.withResolvers(), Promise.withResolvers()];
  let startCount = 0;
  const worker = startTrackedWorker(queue, () => ends[startCount++].promise, { concurrency: 2 });
  await waitForEvent(worker, "started");
  injectOutage((method, collection) => method === "get" && collection.startsWith("jobs/"));
  const restarted = waitForEvent(worker, "started");
  await jobSet.cancel();
  await jobSet.sendAll(queue, createVideos(1), { key: getId });
  await restarted;
  ends[0].resolve("old");
  expect(await waitForEvent(worker, "discarded")).toMatchObject({ reason: "superseded" });
  expect(await jobSet.getCounts()).toMatchObject({ running: 1, succeeded: 0 });
  ends[1].resolve("new");
  await jobSet.waitUntilComplete();
  expect(await listJobs(jobSet)).toMatchObject([{ result: "new" }]);
});

const circularValue = {};
circularValue.self = circularValue;

test.for([
  ["too large", "x".repeat(20_000), "The result has 20002 bytes as JSON; the limit is 16384"],
  ["circular", circularValue, "The result is not JSON: Converting circular structure to JSON"],
  ["a bigint", 1n, "The result is not JSON: Do not know how to serialize a BigInt"],
  ["a Map", { sizes: new Map() }, "The result is not JSON: result.sizes is"],
])("a result that is %s is dropped, and the job runs once", async ([, value, resultError]) => {
  const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  startTrackedWorker(queue, () => value);
  await jobSet.waitUntilComplete();
  expect(await jobSet.getJob("v0")).toMatchObject({
    status: "succeeded",
    attemptCount: 1,
    result: undefined,
    resultError: expect.stringContaining(resultError),
  });
});

test("idempotent passes the result on", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  startTrackedWorker(
    queue,
    idempotent(() => "done", { store: memoryStore(), key: ({ body }) => body.id, clock }),
  );
  await jobSet.waitUntilComplete();
  expect((await jobSet.getJob("v0")).result).toBe("done");
});

test("cancelling aborts the running job within 5 s, deletes the waiting ones unrun, and a new send runs them", async () => {
  const { clock, jobSet, queue, connectTracker, startTrackedWorker } = await createEnvironmentWithJobs(4);
  let isCancelling = true;
  const worker = startTrackedWorker(queue, (job) => isCancelling && waitForAbort(job));
  const { job } = await waitForEvent(worker, "started");
  const [startMs, discarded] = [clock.monotonicMs(), waitForEvent(worker, "discarded", 4)];
  expect(await (await connectTracker()).getJobSet("launch").cancel()).toMatchObject({ cancelled: 4 });
  await discarded;
  expect(clock.monotonicMs() - startMs).toBeLessThan(5000);
  expect(job.signal.reason.code).toBe("Cancelled");
  expect(worker.stats()).toMatchObject({ succeeded: 0, failed: 0 });
  expect(worker.emitted.started).toHaveLength(1);
  isCancelling = false;
  expect(await jobSet.sendAll(queue, createVideos(4), { key: getId })).toMatchObject({ enqueued: { cancelled: 4 } });
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 4 });
});

test("a set's cancellation holds although it was interrupted before it wrote the jobs' records", async () => {
  const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(3);
  const worker = startTrackedWorker(queue, waitForAbort);
  await waitForEvent(worker, "started");
  const outage = injectOutage((method, collection) => method === "update" && collection.startsWith("jobs/"));
  await expect(jobSet.cancel()).rejects.toThrow("disk I/O error");
  outage.isDown = false;
  expect(await jobSet.waitUntilComplete()).toMatchObject({ cancelled: 3 });
  expect(worker.emitted.started).toHaveLength(1);
});

test("cancel rejects a string, which would name each of its characters", async () => {
  const { jobSet } = await createEnvironmentWithJobs(1);
  await expect(jobSet.cancel("v0")).rejects.toThrow("keys must be an array of keys");
});

test("while the store is down, jobs wait without failing and health says so", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(3, {
    deadLetter: true,
    maxReceives: 2,
  });
  const outage = injectOutage(() => worker.emitted.started.length > 0);
  const worker = startTrackedWorker(queue, () => {}, {
    timeoutSeconds: 5,
    stallSeconds: 5,
  });
  await clock.advanceSeconds(150);
  expect(worker.health()).toMatchObject({
    ok: false,
    status: "cannotRun",
    reason: expect.stringContaining("disk I/O error"),
  });
  expect(worker.emitted.started).toHaveLength(1);
  expect(getActualDepth(queue)).toMatchObject({ inFlight: expect.toSatisfy((count) => count >= 2) });
  outage.isDown = false;
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 3 });
  expect(worker.emitted.started).toHaveLength(3);
  expect(worker.emitted.failed).toEqual([]);
  await clock.advanceSeconds(2);
  expect(worker.health().ok).toBe(true);
});

test("a stop during an outage releases the job that waits for its claim", async () => {
  const { clock, queue, startTrackedWorker } = await createEnvironmentWithJobs(1);
  injectOutage();
  const worker = startTrackedWorker(queue, () => {});
  worker.on("interrupted", () => {});
  await clock.advanceSeconds(10);
  expect(await worker.stop()).toMatchObject({ succeeded: 0, failed: 0, released: 1 });
  expect(getActualDepth(queue).visible).toBe(1);
});

test.for([
  ["no tracker", async () => undefined, /job set "launch", but this worker has no tracker\. Set the option tracker/],
  [
    "another tracker",
    async (connect) => connect(await createSqliteUrl()),
    /but this worker uses another tracker, sqlite:/,
  ],
])("a worker with %s fails a tracked job without running it", async ([, openOther, expected]) => {
  const { jobSet, queue, connectTracker, startTrackedWorker } = await createEnvironmentWithJobs(1);
  const worker = startTrackedWorker(queue, () => {}, { tracker: await openOther(connectTracker) });
  expect((await waitForEvent(worker, "failed")).error.message).toMatch(expected);
  await worker.stop();
  expect(worker.emitted.started).toEqual([]);
  startTrackedWorker(queue, () => {});
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 1 });
});

test("a job of a deleted set is dead-lettered, also if a new set has its name and key", async () => {
  const { tracker, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1, { deadLetter: true });
  await tracker.deleteJobSet("launch");
  await jobSet.sendAll(queue, createVideos(1), { key: getId, each: () => ({ delaySeconds: 60 }) });
  const worker = startTrackedWorker(queue, () => {});
  expect((await waitForEvent(worker, "deadLettered")).error.message).toContain(
    'its job set "launch" was deleted or has expired',
  );
  expect(worker.emitted.started).toEqual([]);
});

test.for([
  ["the worker", { deadLetter: true }],
  ["SQS", {}],
])("a job that %s dead-letters is failed, and a redrive runs it and completes the set again", async ([, options]) => {
  const { clock, sqs, jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1, {
    deadLetter: true,
    maxReceives: 2,
  });
  const handler = ({ body }) => body.isFixed ?? Promise.reject(new Error("broken"));
  const worker = startTrackedWorker(queue, handler, options);
  expect(await jobSet.waitUntilComplete()).toMatchObject({ failed: 1 });
  await clock.advanceSeconds(30);
  const succeeded = waitForEvent(worker, "succeeded");
  await sqs.queue("videos-dead").redrive({ edit: ({ body }) => ({ ...body, isFixed: true }) });
  await succeeded;
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 1, failed: 0 });
});

test("with no dead-letter queue, a permanent failure ends a job only if the tracker has stored its input", async () => {
  const { jobSet, queue, startTrackedWorker } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, [{ id: "small" }, { id: "large", data: "x".repeat(70_000) }], { key: getId });
  const worker = startTrackedWorker(queue, () => Promise.reject(new PermanentError("broken")));
  await waitForEvent(worker, "failed", 2);
  await worker.stop();
  expect(await listJobs(jobSet)).toMatchObject([{ status: "failed", error: "broken" }, { status: "pending" }]);
  expect((await queue.receive({ max: 10 })).map(({ body }) => body.id)).toEqual(["large"]);
  expect(await jobSet.retry()).toMatchObject({ sent: 1 });
});

test("a duplicate of a failed job is deleted unrun", async () => {
  const { clock, queue, startTrackedWorker } = await createEnvironmentWithJobs(1, { deadLetter: true });
  await duplicateMessages(queue);
  await clock.advanceSeconds(5);
  const worker = startTrackedWorker(queue, () => Promise.reject(new PermanentError("broken")));
  expect(await waitForEvent(worker, "discarded")).toMatchObject({ reason: "finished" });
  expect(worker.emitted.started).toHaveLength(1);
});

test("a job stays tracked through requeues and a distant runAt", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createTrackedEnvironment({
    deadLetter: true,
    maxReceives: 2,
  });
  await jobSet.sendAll(queue, createVideos(1), {
    key: getId,
    each: () => ({ runAt: new Date(clock.epochMs() + 910_000) }),
  });
  let startCount = 0;
  startTrackedWorker(queue, () => (++startCount < 5 ? Promise.reject(new RetryAfter(30)) : undefined));
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 1 });
  expect(await jobSet.getJob("v0")).toMatchObject({ attemptCount: 5, error: undefined });
});

test.for(["videos", "videos.fifo"])(
  "on %s, a checkpoint survives a worker that never settles its message",
  async (name) => {
    const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(1, { name }, ONE_GROUP);
    const saved = Promise.withResolvers();
    const worker = startTrackedWorker(queue, async (job) => {
      await job.saveCheckpoint({ segment: 3 });
      saved.resolve();
      await new Promise(() => {});
    });
    worker.on("interrupted", () => {});
    await saved.promise;
    expect((await jobSet.getJob("v0")).checkpoint).toEqual({ segment: 3 });
    await worker.stop({ graceSeconds: 0 });
    startTrackedWorker(queue, ({ checkpoint }) => checkpoint);
    await jobSet.waitUntilComplete();
    expect((await jobSet.getJob("v0")).result).toEqual({ segment: 3 });
  },
);

test("a FIFO group keeps its order past a cancelled key, which can be sent again at once", async () => {
  const settings = { name: "videos.fifo", contentBasedDeduplication: true };
  const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(4, settings, ONE_GROUP);
  await jobSet.cancel(["v1"]);
  await jobSet.sendAll(queue, createVideos(4), ONE_GROUP);
  const ids = [];
  startTrackedWorker(queue, ({ body }) => ids.push(body.id), { concurrency: 4 });
  await jobSet.waitUntilComplete();
  expect(ids).toEqual(["v0", "v2", "v3", "v1"]);
});

test.for(["videos", "videos.fifo"])(
  "on %s, cancelling one job of a batch costs the others no failure",
  async (name) => {
    const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(4, { name }, ONE_GROUP);
    await jobSet.cancel(["v0"]);
    const batches = [];
    const handleBatch = async (jobs) => {
      if (batches.push(jobs.map(({ body }) => body.id)) > 1) return;
      await jobSet.cancel(["v2"]);
      await waitForAbort(jobs[0]);
    };
    const worker = startTrackedWorker(queue, handleBatch, { size: 4 }, startBatchWorker).on("interrupted", () => {});
    expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 2, cancelled: 2 });
    expect(batches.flat()).toEqual(["v1", "v2", "v3", "v1", "v3"]);
    expect(worker.emitted.failed).toEqual([]);
  },
);

test("a failed batch isolates its jobs, and only the broken one is failed", async () => {
  const { jobSet, queue, startTrackedWorker } = await createEnvironmentWithJobs(3, {
    deadLetter: true,
    maxReceives: 3,
  });
  const handleBatch = (jobs) =>
    jobs.some(({ body }) => body.id === "v1") ? Promise.reject(new Error("broken")) : undefined;
  startTrackedWorker(queue, handleBatch, { size: 3 }, startBatchWorker);
  await jobSet.waitUntilComplete();
  expect((await listJobs(jobSet)).map(({ status }) => status)).toEqual(["succeeded", "failed", "succeeded"]);
});

test("a duplicate of a finished job with a large body is deleted without a download", async () => {
  const { sqs, jobSet, startTrackedWorker } = await createTrackedEnvironment();
  const objects = new Map();
  const largeBodies = {
    maxBytes: 2 ** 24,
    maxMessageBytes: 2000,
    deleteAfterSuccess: true,
    createLocation: () => ({ bucket: "bodies", key: String(objects.size) }),
    upload: async ({ key }, text) => void objects.set(key, text),
    download: vi.fn(async ({ key }) => objects.get(key)),
    delete: async ({ key }) => void objects.delete(key),
  };
  const queue = sqs.queue("videos", { largeBodies });
  await jobSet.sendAll(queue, [{ id: "a", data: "x".repeat(5000) }], { key: getId });
  await duplicateMessages(queue);
  await waitForEvent(
    startTrackedWorker(queue, ({ body }) => body.data.length),
    "discarded",
  );
  expect((await jobSet.getJob("a")).result).toBe(5000);
  expect(largeBodies.download).toHaveBeenCalledOnce();
});

test("a Lambda function records its jobs, skips a cancelled one, and sends onComplete before it returns", async () => {
  const { sqs, tracker, jobSet, queue } = await createTrackedEnvironment();
  const done = await sqs.createQueue("done");
  await jobSet.sendAll(queue, createVideos(3), { key: getId, onComplete: { queue: done, body: "done" } });
  await jobSet.cancel(["v1"]);
  await runTrigger(
    queue,
    lambdaHandler(({ body }) => body.id, { sqs, tracker }),
    60,
  );
  expect((await listJobs(jobSet)).map(({ result }) => result)).toEqual(["v0", undefined, "v2"]);
  expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  expect(getActualDepth(done).visible).toBe(1);
  expect(await tracker.listWorkers()).toEqual([]);
});

test("a Lambda function that cannot send onComplete keeps the last message, whose redelivery sends it", async () => {
  let isDenied = true;
  const server = {
    allow: (action, queueName) => !(isDenied && action.startsWith("SendMessage") && queueName === "done"),
  };
  const { clock, sqs, tracker, jobSet, queue } = await createTrackedEnvironment({ server });
  const done = await sqs.createQueue("done");
  await jobSet.sendAll(queue, createVideos(1), { onComplete: { queue: done, body: "done" } });
  const handler = vi.fn();
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const handleEvent = lambdaHandler(handler, { sqs, tracker, logger });
  await runTrigger(queue, handleEvent, 60);
  isDenied = false;
  await clock.advanceSeconds(70);
  expect(await runTrigger(queue, handleEvent, 60)).toBe(1);
  expect(getActualDepth(done).visible).toBe(1);
  expect(handler).toHaveBeenCalledOnce();
});
