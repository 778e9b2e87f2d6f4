import { expect, test } from "vitest";
import { PermanentError, SendAllError } from "../../src/index.js";
import { createSchema, getActualDepth, waitForAbort, waitForEvent } from "../support/test-environment.js";
import {
  createTrackedEnvironment,
  createVideos,
  getId,
  injectOutage,
  listJobs,
  listKeys,
  ZERO_COUNTS,
} from "./support.js";

const NONE_ENQUEUED = { new: 0, failed: 0, cancelled: 0, missing: 0, unconfirmed: 0 };

test("a second send skips the pending, running and succeeded keys, and counts each", async () => {
  const { jobSet, queue, startTrackedWorker } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(3));
  const worker = startTrackedWorker(queue, (job) => job.body.id === "v0" || waitForAbort(job));
  await waitForEvent(worker, "started", 2);
  await expect.poll(() => worker.stats().succeeded).toBe(1);
  expect(await jobSet.sendAll(queue, [...createVideos(4), { id: "v3" }])).toEqual({
    sent: 1,
    enqueued: { ...NONE_ENQUEUED, new: 1 },
    skipped: { succeeded: 1, running: 1, pending: 1, duplicate: 1 },
  });
});

test("two inputs with one key and different bodies are an error that names both", async () => {
  const { jobSet, queue } = await createTrackedEnvironment();
  const bodies = [{ id: 7, size: 1 }, { id: 8 }, { id: 7, size: 2 }];
  const error = await jobSet.sendAll(queue, bodies, { key: getId }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(SendAllError);
  expect(error.message).toContain('inputs 0 and 2 have the key "7" and different bodies');
  expect(error.failed).toMatchObject([{ index: 2, body: bodies[2] }]);
  expect((await jobSet.getJob(7)).body).toEqual(bodies[0]);
});

test("only a key that has ended without success can get another body, and its old message does not run", async () => {
  const { jobSet, queue, startTrackedWorker } = await createTrackedEnvironment();
  const send = (size) => jobSet.sendAll(queue, [{ id: "a", size }], { key: getId });
  await send(1);
  await expect(send(2)).rejects.toThrow('the key "a" is pending with another body');
  await jobSet.cancel(["a"]);
  await send(2);
  const sizes = [];
  startTrackedWorker(queue, ({ body }) => sizes.push(body.size));
  await jobSet.waitUntilComplete();
  expect(sizes).toEqual([2]);
  await expect(send(3)).rejects.toThrow('the key "a" has succeeded with another body');
});

test.for([undefined, "", 1.5, {}, "x".repeat(513), "\ud800"])("the key %j fails only its input", async (id) => {
  const { jobSet, queue } = await createTrackedEnvironment();
  const sending = jobSet.sendAll(queue, ["a", "b"], { key: (body) => (body === "a" ? id : body) });
  await expect(sending).rejects.toThrow("1 sent, 1 failed. Input 0: Not sent: key must be an integer, or a string");
});

test("an input that the schema rejects is missing, and the set does not complete until a send succeeds", async () => {
  const { sqs, jobSet, startTrackedWorker } = await createTrackedEnvironment();
  const queue = sqs.queue("videos", { schema: createSchema(({ size }) => size > 0) });
  const onComplete = { queue: await sqs.createQueue("done"), body: "done" };
  const send = (size) =>
    jobSet.sendAll(
      queue,
      [
        { id: "a", size: 1 },
        { id: "b", size },
      ],
      { key: getId, onComplete },
    );
  await expect(send(0)).rejects.toThrow(SendAllError);
  expect(await jobSet.getJob("b")).toMatchObject({ status: "missing", error: expect.stringContaining("Not sent") });
  startTrackedWorker(queue, () => {});
  await expect(jobSet.waitUntilComplete()).rejects.toMatchObject({ code: "SendUnfinished" });
  expect(getActualDepth(onComplete.queue).visible).toBe(0);
  expect(await send(1)).toMatchObject({ sent: 1, enqueued: { missing: 1 } });
  expect(await jobSet.waitUntilComplete()).toMatchObject({ total: 2, succeeded: 2 });
  expect(getActualDepth(onComplete.queue).visible).toBe(1);
});

test("the keys of a send that died before SQS confirmed them are sent again, and run once", async () => {
  const { local, jobSet, queue, connect, startTrackedWorker } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(2), { key: getId });
  // The send records its keys, and can then reach neither SQS nor the store, as if it had been killed.
  const outage = Object.assign(injectOutage(), { isDown: false });
  const dyingQueue = connect().queue("videos", {
    beforeSend() {
      outage.isDown = true;
      throw new Error("killed");
    },
  });
  await expect(jobSet.sendAll(dyingQueue, createVideos(5), { key: getId })).rejects.toThrow("killed");
  outage.isDown = false;
  const result = await jobSet.sendAll(queue, createVideos(6), { key: getId });
  expect(result).toMatchObject({ enqueued: { ...NONE_ENQUEUED, new: 1, unconfirmed: 3 }, skipped: { pending: 2 } });
  startTrackedWorker(queue, () => {});
  expect(await jobSet.waitUntilComplete()).toEqual({ ...ZERO_COUNTS, total: 6, succeeded: 6 });
  expect(local.counts().sent).toBe(6);
});

test("a send after a flush enqueues the flushed jobs, once the counts can no longer lag", async () => {
  const { clock, jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(3));
  await queue.purge();
  const startMs = clock.monotonicMs();
  expect(await jobSet.sendAll(queue, createVideos(3))).toMatchObject({ sent: 3, enqueued: { missing: 3 } });
  expect(clock.monotonicMs() - startMs).toBeGreaterThanOrEqual(59_000);
});

test("a second send enqueues nothing while the counts of a realistic server lag", async () => {
  const { jobSet, queue } = await createTrackedEnvironment({ server: { realistic: true } });
  await jobSet.sendAll(queue, createVideos(30));
  expect(await jobSet.sendAll(queue, createVideos(30))).toMatchObject({ sent: 0, skipped: { pending: 30 } });
});

test("a send fails before any message if the store is down", async () => {
  const { local, jobSet, queue } = await createTrackedEnvironment();
  injectOutage((_method, collection) => collection.startsWith("jobs/"));
  await expect(jobSet.sendAll(queue, createVideos(3))).rejects.toThrow(
    "0 sent, 0 failed. Stopped early: Cannot use the tracker",
  );
  expect(local.counts().sent).toBe(0);
});

test("an input is sent without waiting for the later ones of a slow stream, and the set stays open", async () => {
  const { clock, jobSet, queue, startTrackedWorker } = await createTrackedEnvironment();
  const worker = startTrackedWorker(queue, () => {});
  let statusInBetween = {};
  async function* generateVideos() {
    const succeeded = waitForEvent(worker, "succeeded");
    yield { id: "a" };
    await succeeded;
    await clock.advanceSeconds(120);
    statusInBetween = await jobSet.getStatus();
    yield { id: "b" };
  }
  await jobSet.sendAll(queue, generateVideos(), { key: getId });
  expect(statusInBetween).toMatchObject({ state: "sending", counts: { total: 1, succeeded: 1 } });
  expect(await listKeys(jobSet)).toEqual(["a", "b"]);
});

test("each and the hooks get the caller's bodies, and a job forwards no reference with its attributes", async () => {
  const { sqs, jobSet, startTrackedWorker } = await createTrackedEnvironment();
  const queue = sqs.queue("videos", { beforeSend: (draft) => Object.assign(draft.attributes, { id: draft.body.id }) });
  const next = await sqs.createQueue("next");
  await jobSet.sendAll(queue, createVideos(1));
  await jobSet.cancel();
  await jobSet.sendAll(queue, createVideos(2).reverse(), { each: (_, index) => ({ attributes: { index } }) });
  startTrackedWorker(queue, ({ body, rawAttributes }) => next.send(body, { attributes: rawAttributes }));
  await jobSet.waitUntilComplete();
  expect((await next.receive({ max: 10 })).map(({ attributes, jobSet }) => ({ ...attributes, jobSet }))).toEqual([
    { id: "v1", index: 0, jobSet: undefined },
    { id: "v0", index: 1, jobSet: undefined },
  ]);
});

test("a tracked job can have nine attributes", async () => {
  const { jobSet, queue } = await createTrackedEnvironment();
  const each = (count) => ({ attributes: Object.fromEntries(createVideos(count).map(({ id }) => [id, id])) });
  await expect(jobSet.sendAll(queue, [9, 10], { each })).rejects.toThrow(
    /1 sent, 1 failed. Input 1: .* the limit is 9 in a job set/,
  );
});

test("the reference in a message has the stored format of version 1", async () => {
  const { jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(1), { key: getId });
  const [input] = queue.queueClient.createReceiveRequest(1, 0);
  const { Messages } = await queue.queueClient.call("ReceiveMessage", input);
  expect(JSON.parse(Messages[0].MessageAttributes["sqs-crew.state"].StringValue)).toEqual({
    v: 1,
    jobSet: { name: "launch", key: "v0", trackerId: expect.any(String), setId: expect.any(String), generation: 1 },
  });
});

test("retry sends the failed jobs from their stored inputs, and a cancelled one only by its key", async () => {
  const { jobSet, queue, startTrackedWorker } = await createTrackedEnvironment({ deadLetter: true });
  await jobSet.sendAll(queue, createVideos(3), {
    key: getId,
    each: ({ id }) => ({ groupId: id, attributes: { size: 7 } }),
  });
  await jobSet.cancel(["v2"]);
  let isFixed = false;
  startTrackedWorker(queue, ({ body, groupId, attributes }) => {
    if (body.id === "v1" && !isFixed) throw new PermanentError("broken");
    return [groupId, attributes.size];
  });
  await jobSet.waitUntilComplete();
  isFixed = true;
  expect(await jobSet.retry()).toEqual({ sent: 1, unknownKeys: [] });
  expect(await jobSet.waitUntilComplete()).toMatchObject({ succeeded: 2, cancelled: 1 });
  expect(await jobSet.retry(["v0", "v2", "v9"])).toEqual({ sent: 1, unknownKeys: ["v9"] });
  await jobSet.waitUntilComplete();
  expect(await listJobs(jobSet)).toMatchObject(createVideos(3).map((body) => ({ body, result: [body.id, 7] })));
});

test("retry keeps each job's format, and its runAt", async () => {
  const { clock, sqs, jobSet, queue } = await createTrackedEnvironment();
  const runAt = new Date(clock.epochMs() + 86_400_000);
  await jobSet.sendAll(sqs.queue("videos", { format: "text" }), ["17"], { key: () => "text" });
  await jobSet.sendAll(queue, [17], { key: () => "json", each: () => ({ runAt }) });
  await jobSet.cancel();
  await queue.purge();
  await jobSet.retry(["text", "json"]);
  expect((await listJobs(jobSet)).map(({ body }) => body)).toEqual(["17", 17]);
  expect((await queue.receive({ max: 10 })).at(-1).rawAttributes["sqs-crew.run-at"].StringValue).toBe(runAt.toJSON());
});

test("retry sends what beforeSend made of the input, to each job's queue", async () => {
  const { sqs, jobSet, startTrackedWorker } = await createTrackedEnvironment({ name: "videos.fifo" });
  const beforeSend = (draft) => Object.assign(draft, { body: [draft.body], groupId: "g", attributes: { tenant: "a" } });
  const queues = [sqs.queue("videos.fifo", { beforeSend }), await sqs.createQueue("clips")];
  for (const queue of queues) await jobSet.sendAll(queue, [queue.name], { key: (name) => name });
  await jobSet.cancel();
  expect(await jobSet.retry(["clips", "videos.fifo"])).toMatchObject({ sent: 2 });
  startTrackedWorker(queues, ({ queue, body, groupId, attributes }) => ({ queue, body, groupId, attributes }));
  await jobSet.waitUntilComplete();
  expect(await listJobs(jobSet)).toMatchObject([
    { body: "videos.fifo", result: { body: ["videos.fifo"], groupId: "g", attributes: { tenant: "a" } } },
    { body: "clips", result: { queue: "clips", body: "clips" } },
  ]);
});

test("after the retry of an edited job, the original input is still skipped", async () => {
  const { sqs, tracker, jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(1), { key: getId });
  await queue.redrive({ to: await sqs.createQueue("clips"), tracker, edit: (body) => ({ ...body, size: 2 }) });
  await jobSet.cancel();
  await jobSet.retry(["v0"]);
  expect(await jobSet.sendAll(queue, createVideos(1), { key: getId })).toMatchObject({ skipped: { pending: 1 } });
});

test("onProgress counts the inputs of a send that skips all of them", async () => {
  const { jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, createVideos(150));
  const skippedCounts = [];
  await jobSet.sendAll(queue, createVideos(150), { onProgress: ({ skipped }) => skippedCounts.push(skipped) });
  expect(skippedCounts).toEqual([100, 150]);
});

test("an input that is too large to store keeps its short columns, and retry sends only the others", async () => {
  const { jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, [{ id: "a", data: "x".repeat(70_000) }, { id: "b" }], { key: getId });
  await jobSet.cancel();
  expect(await jobSet.getJob("a")).toMatchObject({ status: "cancelled", body: undefined });
  expect((await Array.fromAsync(jobSet.createReport())).join("")).toContain("\na,,a,cancelled,");
  await expect(jobSet.retry(["a", "b"])).rejects.toThrow(/^Sent 1 job again. .* such as "a"/);
});

test("a send with another kind of key is rejected, because it would run every job again", async () => {
  const { local, jobSet, queue } = await createTrackedEnvironment();
  await jobSet.sendAll(queue, []);
  await jobSet.sendAll(queue, createVideos(2), { key: getId });
  await expect(jobSet.sendAll(queue, createVideos(2))).rejects.toThrow(
    "keyed by the key function, and this send by a hash",
  );
  expect(local.counts().sent).toBe(2);
});

test("a report in JSON Lines has each body's exact numbers", async () => {
  const { sqs, jobSet } = await createTrackedEnvironment();
  const texts = ['{\n"id": 12345678901234567890, "price": 1.10}', "not JSON"];
  await jobSet.sendWith(sqs.queue("videos", { format: "text" }), texts, {}, { hasJsonText: true });
  const lines = (await Array.fromAsync(jobSet.createReport({ format: "jsonl" }))).join("").trimEnd().split("\n");
  expect(lines[0]).toContain('"body":{"id": 12345678901234567890, "price": 1.10}}');
  expect(JSON.parse(lines[1])).toMatchObject({ status: "pending", body: "not JSON" });
});
