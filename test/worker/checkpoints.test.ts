import { EventEmitter, once } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { idempotent, memoryStore, PermanentError, RetryAfter, startBatchWorker } from "../../src/index.js";
import { testJob } from "../../src/job/testing.js";
import { lambdaHandler } from "../../src/lambda/index.js";
import { receiveLambdaEvent, runTrigger } from "../support/lambda-trigger.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const POLICY = { deadLetter: true, maxReceives: 3 };

/** Returns a handler that works in segments, and the list of the segments that it has finished. */
function createSegmentHandler(clock, segmentCount, segmentSeconds = 60) {
  const segments = [];
  const handler = async (job) => {
    for (let index = job.checkpoint?.next ?? 0; index < segmentCount; index++) {
      await Promise.race([clock.advanceSeconds(segmentSeconds), waitForAbort(job)]);
      job.signal.throwIfAborted();
      segments.push(index);
      await job.saveCheckpoint({ next: index + 1 });
    }
  };
  return { handler, segments, expectedSegments: [...Array(segmentCount).keys()] };
}

describe("a stop", () => {
  const wrapWithIdempotent = (handler, clock) =>
    idempotent(handler, { store: memoryStore({ clock }), key: ({ body }) => body, clock });

  test.each([
    ["a function", (handler) => handler, undefined],
    ["idempotent", wrapWithIdempotent, undefined],
    [
      "a batch",
      (handler) =>
        ([job]) =>
          handler(job),
      startBatchWorker,
    ],
    ["a handler that catches every error", (handler) => (job) => handler(job).catch(() => {}), undefined],
  ])("ends %s at its next checkpoint, and other workers resume it", async (_, wrapHandler, start) => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["job"], POLICY);
    const { handler, segments, expectedSegments } = createSegmentHandler(clock, 12);
    const wrappedHandler = wrapHandler(handler, clock);
    for (let stopCount = 0; stopCount < 5; stopCount++) {
      const worker = startTestWorker(queue, wrappedHandler, {}, start);
      const interruption = waitForEvent(worker, "interrupted");
      await waitForEvent(worker, "started");
      await clock.advanceSeconds(70);
      const stopMs = clock.monotonicMs();
      expect(await worker.stop()).toMatchObject({ released: 1, failed: 0, succeeded: 0 });
      expect(clock.monotonicMs() - stopMs).toBeLessThan(55_000);
      expect((await interruption).summary).toContain("resume from its checkpoint");
    }
    await waitForEvent(startTestWorker(queue, wrappedHandler, {}, start), "succeeded");
    expect(segments).toEqual(expectedSegments);
  });

  test.each([
    ["observes", waitForAbort],
    ["ignores", () => new Promise(() => {})],
  ])("that is forced keeps the checkpoint of a handler that %s its signal", async (_, waitForever) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const worker = startTestWorker(queue, (job) => job.saveCheckpoint(7).then(() => waitForever(job)));
    await waitForEvent(worker, "started");
    await worker.stop({ graceSeconds: 0 });
    expect(
      (
        await waitForEvent(
          startTestWorker(queue, () => {}),
          "started",
        )
      ).job.checkpoint,
    ).toBe(7);
  });

  test("fires job.stopping, and a handler that then returns has succeeded", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), (job) => waitForAbort({ signal: job.stopping }));
    await waitForEvent(worker, "started");
    expect(await worker.stop()).toMatchObject({ succeeded: 1 });
  });

  test("releases a job whose call is aborted by job.stopping", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const handler = ({ stopping }) => once(new EventEmitter(), "never", { signal: stopping });
    const worker = startTestWorker(await seedQueue(["job"]), handler);
    await waitForEvent(worker, "started");
    expect(await worker.stop()).toMatchObject({ released: 1, failed: 0 });
  });
});

describe("attempts", () => {
  test.each([
    ["a failure", () => Promise.reject(new Error("no"))],
    ["a timeout", waitForAbort],
    ["a RetryAfter", () => Promise.reject(new RetryAfter(1))],
  ])("that advance the checkpoint before %s count towards no limit", async (_, endAttempt) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const handler = async (job) => {
      await job.saveCheckpoint((job.checkpoint ?? 0) + 1);
      if (job.checkpoint < 20) await endAttempt(job);
    };
    const options = { timeoutSeconds: 5, deadLetter: true, maxReceives: 1 };
    const worker = startTestWorker(await seedQueue(["job"], POLICY), handler, options);
    expect((await waitForEvent(worker, "succeeded")).job.receiveCount).toBe(20);
  });

  test.each([
    ["the redrive policy", POLICY, {}],
    ["the worker's maxReceives", {}, { deadLetter: "dead", maxReceives: 3 }],
  ])("that save the same checkpoint end at %s", async (_, settings, options) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    await seedQueue([], { name: "dead" });
    const handler = (job) => job.saveCheckpoint({ next: 1 }).then(() => Promise.reject(new Error("no")));
    const worker = startTestWorker(await seedQueue(["job"], settings), handler, options);
    await waitForEvent(worker, "deadLettered");
    expect(worker.stats().failed).toBe(4);
  });

  test("that always advance and fail end with the retention period", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const handler = (job) => job.saveCheckpoint(job.receiveCount).then(() => Promise.reject(new Error("no")));
    const worker = startTestWorker(await seedQueue(["job"], { ...POLICY, retentionSeconds: 600 }), handler);
    expect((await waitForEvent(worker, "deadLettered")).error.message).toContain("retention period");
  });
});

test("a job runs for 30 hours, and loses no lease", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const { handler, segments, expectedSegments } = createSegmentHandler(clock, 60, 1800);
  const worker = startTestWorker(await seedQueue(["job"], POLICY), handler).on("interrupted", () => {});
  await waitForEvent(worker, "succeeded");
  expect(segments).toEqual(expectedSegments);
  expect(worker.stats()).toMatchObject({ leasesLost: 0, failed: 0, released: 2 });
});

test("a dead letter and its redrive keep the checkpoint, and an edit drops it", async () => {
  const { seedQueue, startTestWorker, sqs, clock } = await createTestEnvironment();
  const queue = await seedQueue(["kept", "edited"], { deadLetter: true });
  const checkpoint = { next: 2, name: "é\uffff\ud800" };
  const worker = startTestWorker(queue, (job) =>
    job.saveCheckpoint(checkpoint).then(() => Promise.reject(new PermanentError("no"))),
  );
  await waitForEvent(worker, "deadLettered", 2);
  await worker.stop();
  const dead = sqs.queue("jobs-dead", { format: "text" });
  expect(await dead.peek()).toMatchObject(Array(2).fill({ checkpoint, deadLetter: { reason: "no" } }));
  await dead.redrive({ edit: ({ body }) => body.replace("edited", "changed") });
  let record = null;
  while (!record) record = (await receiveLambdaEvent(queue, 1)).Records.find(({ body }) => body === "kept");
  await clock.advanceSeconds(2);
  expect(record.messageAttributes["sqs-crew.state"].stringValue).toBe(
    '{"v":1,"checkpoint":{"next":2,"name":"é\\uffff\\ud800"}}',
  );
  const checkpoints = Object.fromEntries((await queue.peek()).map((message) => [message.body, message.checkpoint]));
  expect(checkpoints).toEqual({ kept: checkpoint, changed: undefined });
});

test("on Lambda, a job that needs several invocations resumes in each", async () => {
  vi.spyOn(console, "error").mockImplementation(() => {});
  const { seedQueue, sqs, clock, local } = await createTestEnvironment();
  const queue = await seedQueue(["job"], POLICY);
  const { handler, segments, expectedSegments } = createSegmentHandler(clock, 20, 12);
  const handleEvent = lambdaHandler(handler, { sqs, format: "text" });
  while (Object.values(getActualDepth(queue)).some(Boolean)) await runTrigger(queue, handleEvent, 40);
  expect(segments).toEqual(expectedSegments);
  expect(local.depth("jobs-dead")).toEqual(EMPTY_STATS);
});

describe("saveCheckpoint rejects", () => {
  const circular = {};
  circular.self = circular;

  test.each([
    ["x".repeat(8191), "8193 bytes"],
    [undefined, "JSON would change"],
    [{ at: new Date() }, "JSON would change"],
    [[Number.NaN], "JSON would change"],
    [new Map([[1, 2]]), "JSON would change"],
    [{ offset: 2n ** 60n }, "not JSON"],
    [circular, "not JSON"],
  ])("an invalid value (%#)", async (value, expectedMessage) => {
    await expect(testJob("job").saveCheckpoint(value)).rejects.toThrow(expectedMessage);
  });

  test.each([
    ["FIFO", "jobs.fifo", {}],
    ["10 attributes", "jobs", Object.fromEntries(createBodies(10).map((name) => [name, 1]))],
  ])("a checkpoint that cannot be kept, naming %s", async (expectedMessage, name, attributes) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue([], { name });
    await queue.send("job", { groupId: "a", attributes });
    const { error } = await waitForEvent(
      startTestWorker(queue, (job) => job.saveCheckpoint(1)),
      "failed",
    );
    expect(error.message).toContain(expectedMessage);
  });
});

test("a checkpoint that is lost for lack of a permission is reported", async () => {
  let isDenied = false;
  const { seedQueue, startTestWorker } = await createTestEnvironment({
    allow: (action) => !(isDenied && action === "SendMessage"),
  });
  const queue = await seedQueue(["job"]);
  isDenied = true;
  const worker = startTestWorker(queue, (job) => job.saveCheckpoint(1).then(() => Promise.reject(new Error("no"))));
  expect((await waitForEvent(worker, "error")).message).toMatch(/checkpoint is lost.*sqs:SendMessage/);
});

test("testJob keeps the checkpoint, and ends the attempt while it is stopping", async () => {
  const job = testJob("job", { checkpoint: 1, stopping: AbortSignal.abort() });
  await expect(job.saveCheckpoint(job.checkpoint + 1)).rejects.toMatchObject({ name: "JobAborted", code: "Shutdown" });
  expect(job.checkpoint).toBe(2);
});
