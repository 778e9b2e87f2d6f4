import { describe, expect, test } from "vitest";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  getBodies,
  waitForEvent,
} from "../support/test-environment.js";

const hangForever = () => new Promise(() => {});
const noop = () => {};

/** Seeds a text queue with `bodies`, and opens it with a schema that calls `validate`. */
async function createQueueWithSchema(validate, bodies = [], name = "jobs") {
  const environment = await createTestEnvironment({ latencyMs: 10 });
  await environment.seedQueue(bodies, { name });
  const schema = createSchema((body) => validate(body, environment.clock));
  return { ...environment, queue: environment.sqs.queue(name, { format: "text", schema }) };
}

describe("sending with an async schema", () => {
  test("sendAll runs up to 100 validations concurrently, and fills its batches", async () => {
    let [runningCount, maxRunningCount] = [0, 0];
    const { queue, clock, getRequestCount } = await createQueueWithSchema(async (_, clock) => {
      maxRunningCount = Math.max(maxRunningCount, ++runningCount);
      await clock.advanceSeconds(0.02);
      runningCount--;
    });
    expect(await queue.sendAll(createBodies(200))).toEqual({ sent: 200 });
    expect(maxRunningCount).toBe(100);
    expect(getRequestCount("SendMessageBatch")).toBe(20);
    expect(clock.monotonicMs()).toBeLessThan(150);
  });

  test.each([
    ["jobs", ["a1", "b0"]],
    ["jobs.fifo", ["b0"]],
  ])("on %s, a hung validation blocks only its FIFO group, and times out after 60 s", async (name, expectedBodies) => {
    const { queue, clock, getLedgerEntries } = await createQueueWithSchema(
      (body) => body !== "a0" || hangForever(),
      [],
      name,
    );
    const sends = Promise.allSettled(["a0", "a1", "b0"].map((body) => queue.send(body, { groupId: body[0] })));
    await clock.advanceSeconds(1);
    expect(getBodies(getLedgerEntries("sent"))).toEqual(expectedBodies);
    const [hungSend, nextSend] = await sends;
    expect(hungSend.reason).toMatchObject({ code: "EncodeFailed", retryable: true });
    expect(nextSend.status).toBe("fulfilled");
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(60);
  });

  test("in sendAll, a slow validation failure still fails the rest of its FIFO group", async () => {
    const rejectSlowly = (body, clock) => body !== "a0" || clock.advanceSeconds(1).then(() => false);
    const { queue, getLedgerEntries } = await createQueueWithSchema(rejectSlowly, [], "jobs.fifo");
    const sendPromise = queue.sendAll(["a0", "a1", "b0"], { each: (body) => ({ groupId: body[0] }) });
    await expect(sendPromise).rejects.toMatchObject({
      stoppedEarly: false,
      failed: [{ error: { code: "InvalidMessage" } }, { error: { code: "NotSent" } }],
    });
    expect(getBodies(getLedgerEntries("sent"))).toEqual(["b0"]);
  });
});

describe("working with an async schema", () => {
  test("a slow decode blocks no other message of its poll, and keeps its lease", async () => {
    const { queue, startTestWorker, clock, getLedgerEntries } = await createQueueWithSchema(
      (body, clock) => body !== "job0" || clock.advanceSeconds(50),
      createBodies(3),
    );
    const worker = startTestWorker(queue, noop, { concurrency: 3 });
    await clock.advanceSeconds(1);
    expect(getBodies(worker.emitted.succeeded)).toEqual(["job1", "job2"]);
    await clock.advanceSeconds(60);
    expect(getLedgerEntries("received").length).toBe(3);
    expect(getLedgerEntries("deleted").length).toBe(3);
    expect(worker.emitted.leaseLost).toEqual([]);
  });

  test("a FIFO group keeps its order when decodes complete out of order", async () => {
    const { queue, startTestWorker } = await createQueueWithSchema(
      (body, clock) => clock.advanceSeconds(3 - body[1]),
      createBodies(3, "a"),
      "jobs.fifo",
    );
    const worker = startTestWorker(queue, noop, { concurrency: 3 });
    await waitForEvent(worker, "succeeded", 3);
    expect(getBodies(worker.emitted.started)).toEqual(createBodies(3, "a"));
  });

  test("a schema that never settles fails its message after 60 s", async () => {
    const { queue, startTestWorker, clock, getLedgerEntries } = await createQueueWithSchema(hangForever, ["job"]);
    const { error } = await waitForEvent(startTestWorker(queue, noop), "failed");
    expect(error.code).toBe("DecodeFailed");
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(60);
    expect(getLedgerEntries("received").length).toBe(1);
  });

  test("while the schema's backend is down, the worker backs off and reports cannotRun", async () => {
    let isDown = true;
    const { queue, startTestWorker, clock, getLedgerEntries } = await createQueueWithSchema(
      () => !isDown || Promise.reject(new Error("registry is down")),
      createBodies(300),
    );
    const worker = startTestWorker(queue, noop, { concurrency: 5 });
    await clock.advanceSeconds(3);
    expect(getLedgerEntries("received").length).toBeLessThan(60);
    expect(worker.health()).toMatchObject({
      ok: false,
      status: "cannotRun",
      reason: expect.stringContaining("registry is down"),
    });
    isDown = false;
    await clock.advanceSeconds(60);
    expect(worker.stats().succeeded).toBe(300);
    expect(worker.health().ok).toBe(true);
  });

  test("invalid messages do not make the worker unhealthy", async () => {
    const { queue, startTestWorker, clock } = await createQueueWithSchema(() => false, createBodies(100));
    const worker = startTestWorker(queue, noop, { concurrency: 5 });
    await clock.advanceSeconds(3);
    expect(worker.stats().failed).toBe(100);
    expect(worker.health().status).toBe("idle");
  });
});
