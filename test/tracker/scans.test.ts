import { expect, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import { getActualDepth, waitForEvent } from "../support/test-environment.js";
import { createTrackedEnvironment, createVideos, getId, injectOutage, listJobs } from "./support.js";

async function createEnvironmentWithFailures() {
  const environment = await createTrackedEnvironment({ deadLetter: true });
  const { clock, sqs, jobSet, queue, startTrackedWorker } = environment;
  await jobSet.sendAll(queue, createVideos(2), { key: getId });
  const worker = startTrackedWorker(queue, () => Promise.reject(new PermanentError("broken")));
  await jobSet.waitUntilComplete();
  await worker.stop();
  await clock.advanceSeconds(5);
  return { ...environment, deadLetters: sqs.queue("videos-dead") };
}

test("a redrive with the tracker reopens the set at once, also into another queue", async () => {
  const { clock, sqs, tracker, jobSet, deadLetters, startTrackedWorker } = await createEnvironmentWithFailures();
  const slowQueue = await sqs.createQueue("slow");
  await deadLetters.redrive({ tracker, to: slowQueue });
  expect(await jobSet.getStatus()).toMatchObject({
    state: "working",
    queues: ["videos", "slow"],
    counts: { pending: 2 },
  });
  const completion = jobSet.waitUntilComplete();
  await clock.advanceSeconds(90);
  startTrackedWorker(slowQueue, () => {});
  expect(await completion).toMatchObject({ succeeded: 2 });
});

test("an edit is recorded, and a later send accepts the old body and the new one", async () => {
  const { tracker, jobSet, queue, deadLetters, startTrackedWorker } = await createEnvironmentWithFailures();
  await deadLetters.redrive({ tracker, edit: ({ body }) => ({ ...body, isFixed: true }) });
  startTrackedWorker(queue, () => {});
  await jobSet.waitUntilComplete();
  expect((await jobSet.getJob("v0")).body).toEqual({ id: "v0", isFixed: true });
  const result = await jobSet.sendAll(queue, [{ id: "v0" }, { id: "v1", isFixed: true }], { key: getId });
  expect(result.skipped.succeeded).toBe(2);
});

test.for([true, false])(
  "after the set's cancellation, a redrive runs its failed jobs (tracker: %s)",
  async (hasTracker) => {
    const { clock, tracker, jobSet, queue, deadLetters, startTrackedWorker } = await createEnvironmentWithFailures();
    await jobSet.cancel();
    await clock.advanceSeconds(1);
    await deadLetters.redrive({ tracker: hasTracker ? tracker : undefined });
    await waitForEvent(
      startTrackedWorker(queue, () => clock.advanceSeconds(10)),
      "succeeded",
      2,
    );
    expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 2 });
  },
);

test("an edit of a dead letter whose key has been sent again is rejected, and not silently discarded", async () => {
  const { tracker, jobSet, deadLetters } = await createEnvironmentWithFailures();
  await jobSet.retry(["v0"]);
  const { moved, failed } = await deadLetters.redrive({ tracker, edit: () => ({ id: "edited" }) });
  expect(moved).toBe(1);
  expect(failed).toMatchObject([
    { error: { message: expect.stringContaining('"v0" of the job set "launch" has been sent again') } },
  ]);
});

test("a redrive leaves a dead letter that the tracker cannot record", async () => {
  const { tracker, deadLetters } = await createEnvironmentWithFailures();
  injectOutage();
  expect(await deadLetters.redrive({ tracker })).toMatchObject({ moved: 0, failed: [{}, {}] });
  expect(getActualDepth(deadLetters).visible).toBe(2);
});

test("a flush with the tracker makes its jobs missing at once, on a queue that has other messages", async () => {
  const { clock, tracker, jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(2), { key: getId });
  await queue.send("untracked", { delaySeconds: 900 });
  await clock.advanceSeconds(5);
  await queue.flush({ tracker, dryRun: true });
  expect(await jobSet.getCounts()).toMatchObject({ pending: 2 });
  await queue.flush({ tracker, filter: ({ body }) => body.id === "v0" });
  expect(await listJobs(jobSet)).toMatchObject([
    { status: "missing", error: "Its message was flushed." },
    { status: "pending" },
  ]);
  expect(await jobSet.sendAll(queue, createVideos(2), { key: getId })).toMatchObject({ sent: 1 });
});

test("a flush of the dead letters leaves their jobs failed", async () => {
  const { tracker, jobSet, deadLetters } = await createEnvironmentWithFailures();
  expect(await deadLetters.flush({ tracker })).toMatchObject({ deleted: 2 });
  expect(await listJobs(jobSet)).toMatchObject([{ status: "failed" }, { status: "failed" }]);
});
