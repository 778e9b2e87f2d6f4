import { expect, test } from "vitest";
import { PermanentError, RetryAfter, startBatchWorker } from "../../src/index.js";
import { estimateProgress } from "../../src/tracker/progress.js";
import { getActualDepth, waitForAbort, waitForEvent } from "../support/test-environment.js";
import { createTrackedEnvironment, createVideos, getId, injectOutage, listJobs, ZERO_COUNTS } from "./support.js";

async function createEnvironmentWithCallback(count, settings) {
  const environment = await createTrackedEnvironment(settings);
  const done = await environment.sqs.createQueue("done");
  const send = () =>
    environment.jobSet.sendAll(environment.queue, createVideos(count), {
      key: getId,
      onComplete: { queue: done, body: "done" },
    });
  await send();
  return { ...environment, done, send };
}

test("a wait ends within 2 s of the last job, on a queue that has other jobs", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createTrackedEnvironment({ server: { realistic: true } });
  await queue.send({ id: "untracked" });
  await jobSet.sendAll(queue, createVideos(20));
  const worker = startTrackedWorker(queue, (job) => (job.jobSet ? clock.advanceSeconds(10) : waitForAbort(job)), {
    concurrency: 5,
  });
  const reports = [];
  await jobSet.waitUntilComplete({ onProgress: (progress) => reports.push(progress) });
  expect(worker.emitted.succeeded).toHaveLength(20);
  expect(clock.monotonicMs() - worker.emitted.succeeded.at(-1).atMs).toBeLessThan(2000);
  expect(reports.at(-1)).toMatchObject({ state: "complete", succeeded: 20 });
  expect(reports.findLast(({ succeeded }) => succeeded === 16).perSecond).toBeCloseTo(0.3, 0);
});

test("onComplete waits for a job's retries, is sent once, and is not repeated by a send that enqueues nothing", async () => {
  const { clock, done, jobSet, queue, send, startTrackedWorker } = await createEnvironmentWithCallback(3, {
    deadLetter: true,
  });
  const depths = [];
  const handleJob = ({ body, receiveCount }) => {
    depths.push(getActualDepth(done).visible);
    if (body.id === "v0" && receiveCount < 3) throw receiveCount === 1 ? new Error("transient") : new RetryAfter(100);
  };
  for (let index = 0; index < 3; index++) startTrackedWorker(queue, handleJob);
  await jobSet.waitUntilComplete();
  await send();
  await clock.advanceSeconds(60);
  expect(depths).toEqual([0, 0, 0, 0, 0]);
  expect(getActualDepth(done).visible).toBe(1);
});

test("another worker sends onComplete if the last one could not", async () => {
  const { done, queue, startTrackedWorker } = await createEnvironmentWithCallback(1);
  const outage = injectOutage((method, collection) => method === "update" && collection === "sets");
  await startTrackedWorker(queue, () => {}, { stopAfter: { jobs: 1 } }).done;
  outage.isDown = false;
  expect(getActualDepth(done).visible).toBe(0);
  expect(
    (
      await waitForEvent(
        startTrackedWorker(done, () => {}),
        "started",
      )
    ).job.body,
  ).toBe("done");
});

test("onComplete is sent again if its sender died before it recorded the send", async () => {
  const { done, jobSet, queue, startTrackedWorker } = await createEnvironmentWithCallback(1);
  const outage = injectOutage(() => getActualDepth(done).visible > 0);
  await startTrackedWorker(queue, () => {}, { stopAfter: { jobs: 1 } }).done;
  outage.isDown = false;
  await jobSet.waitUntilComplete();
  expect(getActualDepth(done).visible).toBe(2);
});

test("an empty set completes at once", async () => {
  const { done, jobSet } = await createEnvironmentWithCallback(0);
  expect(getActualDepth(done).visible).toBe(1);
  expect(await jobSet.waitUntilComplete()).toEqual(ZERO_COUNTS);
});

test("an invalid onComplete is rejected before any job is sent", async () => {
  const { local, jobSet, queue } = await createTrackedEnvironment();
  const send = (onComplete) => jobSet.sendAll(queue, createVideos(1), { onComplete });
  await expect(send({ queue: "done", body: 1 })).rejects.toThrow("onComplete.queue must be a Queue");
  await expect(send({ queue })).rejects.toThrow("onComplete.body cannot be sent");
  expect(local.counts().sent).toBe(0);
});

test("a job fans out into renditions on its own queue, and a fourth job reads their results", async () => {
  const { tracker, queue, startTrackedWorker } = await createTrackedEnvironment({
    deadLetter: true,
    server: { realistic: true },
  });
  const renditions = tracker.getJobSet("renditions/v1");
  const packaged = Promise.withResolvers();
  startTrackedWorker(queue, async ({ body }) => {
    if (body.height)
      return body.height === 480 ? Promise.reject(new PermanentError("too small")) : `${body.height}.mp4`;
    if (body.step === "package") return packaged.resolve([await renditions.getCounts(), await listJobs(renditions)]);
    const onComplete = { queue, body: { step: "package" } };
    await renditions.sendAll(
      queue,
      [1080, 720, 480].map((height) => ({ height })),
      { onComplete },
    );
  });
  await queue.send({ step: "probe" });
  const [counts, jobs] = await packaged.promise;
  expect(counts).toEqual({ ...ZERO_COUNTS, total: 3, succeeded: 2, failed: 1 });
  expect(jobs.map(({ result, error }) => result ?? error)).toEqual(["1080.mp4", "720.mp4", "too small"]);
});

test("flushed jobs become missing after the quiet period, and complete the set without a wait", async () => {
  const { clock, done, jobSet, queue, startTrackedWorker } = await createEnvironmentWithCallback(150);
  await queue.purge();
  startTrackedWorker(queue, () => {});
  await clock.advanceSeconds(55);
  expect(await jobSet.getCounts()).toMatchObject({ pending: 150 });
  await clock.advanceSeconds(30);
  expect(await jobSet.getCounts()).toMatchObject({ missing: 150 });
  expect((await jobSet.getJob("v0")).error).toContain("Its queue is empty");
  expect(getActualDepth(done).visible).toBe(1);
});

test("a job that only waits, for a worker, a delay or a retry, never becomes missing", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createTrackedEnvironment({ server: { realistic: true } });
  const each = (_, index) => (index === 0 ? { runAt: new Date(clock.epochMs() + 1_150_000) } : {});
  await jobSet.sendAll(queue, createVideos(2), { each });
  let maxMissingCount = 0;
  const onProgress = ({ missing }) => {
    maxMissingCount = Math.max(maxMissingCount, missing);
  };
  const completion = jobSet.waitUntilComplete({ onProgress });
  await clock.advanceSeconds(80);
  startTrackedWorker(
    queue,
    ({ body, receiveCount }) => body.id === "v1" && receiveCount === 1 && Promise.reject(new RetryAfter(1050)),
  );
  expect(await completion).toMatchObject({ succeeded: 2 });
  expect(maxMissingCount).toBe(0);
});

test("a FIFO job that is held behind a postponed one never becomes missing", async () => {
  const { jobSet, queue, startTrackedWorker } = await createTrackedEnvironment({
    name: "videos.fifo",
    deadLetter: true,
    maxReceives: 2,
  });
  await jobSet.sendAll(queue, createVideos(2), { each: () => ({ groupId: "group" }) });
  startTrackedWorker(
    queue,
    ({ body, receiveCount }) => body.id === "v0" && receiveCount === 1 && Promise.reject(new RetryAfter(1050)),
    { receiveBatch: 10, concurrency: 10 },
  );
  const missingCounts = new Set();
  await jobSet.waitUntilComplete({ onProgress: ({ missing }) => missingCounts.add(missing) });
  expect(missingCounts).toEqual(new Set([0]));
});

test("on a queue that is never empty, a flushed job becomes missing once no message has been visible for long", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createEnvironmentWithCallback(1);
  await queue.delete((await queue.receive())[0]);
  await queue.send({ id: "untracked" });
  startTrackedWorker(queue, waitForAbort);
  const onProgress = () => clock.blockEventLoop(15);
  expect(await jobSet.waitUntilComplete({ quietSeconds: 10, onProgress })).toMatchObject({ missing: 1 });
  expect((await jobSet.getJob("v0")).error).toContain("its queue has no visible message");
});

test("cancelling a complete set leaves its history and its time of completion", async () => {
  const { clock, jobSet } = await createEnvironmentWithCallback(1);
  await jobSet.cancel();
  const status = await jobSet.getStatus();
  clock.blockEventLoop(60);
  await jobSet.cancel();
  expect(await jobSet.getStatus()).toEqual(status);
});

test("a job that waits for its batch to fill never becomes missing", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createEnvironmentWithCallback(1);
  startTrackedWorker(queue, () => {}, { waitMs: 1_200_000 }, startBatchWorker);
  const onProgress = () => clock.blockEventLoop(15);
  expect(await jobSet.waitUntilComplete({ onProgress })).toMatchObject({ succeeded: 1 });
});

test("behind a backlog, an expired job becomes missing after the retention period", async () => {
  const { clock, jobSet, queue } = await createEnvironmentWithCallback(1, { retentionSeconds: 120 });
  const controller = new AbortController();
  const backlog = (async () => {
    for (; !controller.signal.aborted; await clock.advanceSeconds(50)) await queue.send("untracked");
  })();
  expect(await jobSet.waitUntilComplete()).toMatchObject({ missing: 1 });
  controller.abort();
  await backlog;
  expect((await jobSet.getJob("v0")).error).toContain("retention period");
});

test("a job whose worker dies on its last receive becomes missing, and a redrive still runs it", async () => {
  let canSend = true;
  const server = { allow: (action) => canSend || !action.startsWith("SendMessage") };
  const { sqs, jobSet, queue, startTrackedWorker } = await createEnvironmentWithCallback(1, {
    deadLetter: true,
    maxReceives: 1,
    server,
  });
  const dyingWorker = startTrackedWorker(queue, () => new Promise(() => {})).on("interrupted", () => {});
  await waitForEvent(dyingWorker, "started");
  // Like a killed worker, it can neither requeue the job nor record its end.
  canSend = false;
  await dyingWorker.stop({ graceSeconds: 0 });
  canSend = true;
  await queue.send({ id: "untracked" });
  const worker = startTrackedWorker(queue, (job) => job.jobSet ?? waitForAbort(job), { concurrency: 2 });
  expect(await jobSet.waitUntilComplete()).toMatchObject({ missing: 1 });
  expect((await jobSet.getJob("v0")).error).toContain("during its last receive");
  const succeeded = waitForEvent(worker, "succeeded");
  await sqs.queue("videos-dead").redrive();
  await succeeded;
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 1, missing: 0 });
});

test("the remaining time ignores the time before the first job ended", () => {
  const samples = [
    [0, 0, 0, 0, 0],
    [3_600_000, 10, 0, 0, 0],
    [3_610_000, 100, 10, 500, 0],
  ];
  const counts = { ...ZERO_COUNTS, succeeded: 200, failed: 10, pending: 990, running: 10 };
  expect(estimateProgress(samples, counts, 3_620_000)).toEqual({ perSecond: 10, secondsLeft: 100 });
  expect(estimateProgress(samples.slice(0, 1), counts, 3_620_000).secondsLeft).toBeUndefined();
});

test("a worker that stops renewing its record expires", async () => {
  const { clock, tracker, queue, startTrackedWorker } = await createTrackedEnvironment();
  startTrackedWorker(queue, () => {});
  await clock.advanceSeconds(60);
  expect(await tracker.listWorkers()).toMatchObject([
    { status: "active", version: expect.stringMatching(/^\d+\.\d+\./) },
  ]);
  injectOutage();
  await clock.advanceSeconds(25);
  expect(await tracker.listWorkers()).toEqual([]);
  expect(await tracker.listWorkers({ includeGone: true })).toMatchObject([{ status: "dead" }]);
});

test("a send that enqueues nothing keeps the completion time and history, and one that adds a job does not", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createTrackedEnvironment();
  startTrackedWorker(queue, () => clock.advanceSeconds(10));
  const complete = async (count) => {
    await jobSet.sendAll(queue, createVideos(count));
    await jobSet.waitUntilComplete();
    const { completedAt, history } = await jobSet.getStatus();
    await clock.advanceSeconds(5);
    return { completedAt, history };
  };
  const first = await complete(3);
  expect(await complete(3)).toEqual(first);
  expect((await complete(4)).completedAt.getTime()).toBeGreaterThan(first.completedAt.getTime());
});
