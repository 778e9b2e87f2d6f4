import { once } from "node:events";
import { createServer } from "node:http";
import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { idempotent, memoryStore, monitor } from "../../src/index.js";
import { createTestEnvironment, getBodies, waitForAbort, waitForEvent } from "../support/test-environment.js";

test("progress is clamped, NaN keeps the previous fraction, and the note is truncated", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const argumentLists = [[NaN], [-1], [0.25, "pass 1"], [NaN, "x".repeat(5000)], [1.5], [Infinity]];
  const handler = ({ progress }) => {
    for (const args of argumentLists) progress(...args);
  };
  const worker = startTestWorker(await seedQueue(["a"]), handler);
  const events = [];
  worker.on("progress", ({ job, progress, note }) => events.push([job.body, progress, note]));
  await waitForEvent(worker, "succeeded");
  expect(events).toEqual([
    ["a", undefined, undefined],
    ["a", 0, undefined],
    ["a", 0.25, "pass 1"],
    ["a", 0.25, `${"x".repeat(199)}…`],
    ["a", 1, undefined],
    ["a", 1, undefined],
  ]);
});

test.each([[["0.5"]], [[]], [[0.5, 7]]])("progress rejects the arguments %j", async (args) => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const worker = startTestWorker(await seedQueue(["a"]), (job) => job.progress(...args));
  expect((await waitForEvent(worker, "failed")).error.message).toContain("job.progress takes a number");
});

test("progress after the job ends is ignored, and inspect(job) omits the function", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const receivedJobs = [];
  const worker = startTestWorker(await seedQueue(["a"]), (job) => receivedJobs.push(job));
  const events = [];
  await waitForEvent(
    worker.on("progress", (event) => events.push(event)),
    "succeeded",
  );
  receivedJobs[0].progress(1);
  expect(events).toEqual([]);
  expect(inspect(receivedJobs[0])).not.toContain("progress");
});

test("worker.jobs() and /jobs list the running jobs, oldest first", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const queue = await seedQueue(["early"]);
  const handler = (job) => {
    if (job.body === "early") job.progress(0.4, "pass 2");
    return waitForAbort(job);
  };
  const worker = startTestWorker(queue, handler, { concurrency: 2 });
  await waitForEvent(worker, "started");
  await clock.advanceSeconds(5);
  await Promise.all([waitForEvent(worker, "started"), queue.send("late")]);
  const expectedJobs = worker.emitted.started.map(({ job, atMs }) => ({
    id: job.id,
    queue: "jobs",
    receiveCount: 1,
    startedAt: expect.toSatisfy((startedAt) => Math.abs(clock.epochMs() - clock.monotonicMs() + atMs - startedAt) <= 2),
  }));
  expect(worker.jobs()).toEqual([{ ...expectedJobs[0], progress: 0.4, note: "pass 2" }, expectedJobs[1]]);

  const server = createServer(monitor(worker)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const responseJobs = await (await fetch(`http://127.0.0.1:${server.address().port}/jobs`)).json();
  expect(responseJobs.map(({ id, progress, note }) => [id, progress, note])).toEqual([
    [expectedJobs[0].id, 0.4, "pass 2"],
    [expectedJobs[1].id, undefined, undefined],
  ]);
  await worker.stop({ graceSeconds: 0 });
  expect(worker.jobs()).toEqual([]);
});

test("a job is aborted stallSeconds after its last report, and is retried", async () => {
  const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
  const handler = async (job) => {
    if (job.receiveCount > 1) return;
    await clock.advanceSeconds(45);
    job.progress(0.1);
    await waitForAbort(job);
  };
  const worker = startTestWorker(await seedQueue(["a"]), handler, { stallSeconds: 60 });
  const { error, durationMs } = await waitForEvent(worker, "failed");
  expect(error.code).toBe("Stalled");
  expect(Math.round(durationMs / 1000)).toBe(105);
  expect(getLedgerEntries("deleted")).toEqual([]);
  expect((await waitForEvent(worker, "succeeded")).job.receiveCount).toBe(2);
});

const makeIdempotent = (handler, store = memoryStore()) => idempotent(handler, { store, key: () => "key" });

test.each([
  ["a plain handler", (handler) => handler],
  ["a copy of the job", (handler) => (job) => handler({ ...job })],
  ["idempotent, twice and with a copy", (handler) => (job) => makeIdempotent(makeIdempotent(handler))({ ...job })],
])("a job that reports progress can run longer than stallSeconds, through %s", async (_, wrapHandler) => {
  const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
  const handler = async ({ progress, signal }) => {
    for (let step = 0; step < 20; step++) {
      await clock.advanceSeconds(59);
      signal.throwIfAborted();
      progress(0.5);
    }
  };
  const worker = startTestWorker(await seedQueue(["a"]), wrapHandler(handler), {
    stallSeconds: 60,
    stopAfter: { jobs: 1 },
  });
  await worker.done;
  expect(getBodies(getLedgerEntries("deleted"))).toEqual(["a"]);
});

test("the stall timer is suspended while waiting for another job's claim, and resumes afterwards", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const encodeVideo = async ({ progress }) => {
    for (let step = 0; step < 30; step++) await clock.advanceSeconds(1).then(() => progress(step / 30));
  };
  const encodeVideoOnce = idempotent(encodeVideo, { store: memoryStore(), key: () => "key", clock });
  const handler = (job) => encodeVideoOnce(job).then(() => waitForAbort(job));
  const worker = startTestWorker(await seedQueue(["a", "b"]), handler, {
    concurrency: 2,
    stallSeconds: 10,
    timeoutSeconds: 100,
  });
  await waitForEvent(worker, "failed", 2);
  expect(worker.emitted.failed.map(({ error }) => error.code)).toEqual(["Stalled", "Stalled"]);
  for (const { durationMs } of worker.emitted.failed) expect(durationMs).toBeGreaterThan(30_000);
});
