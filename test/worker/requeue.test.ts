// A job reaches the dead-letter queue only because it failed, and a job that keeps failing still reaches it.
import { describe, expect, test, vi } from "vitest";
import { RetryAfter, startBatchWorker } from "../../src/index.js";
import { createSnsEvent } from "../support/events.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const STATE = "sqs-crew.state";
const POLICY = { deadLetter: true };
const FIFO_POLICY = { name: "jobs.fifo", deadLetter: true };
const postponeJob = (seconds) => Promise.reject(new RetryAfter(seconds));
const denySends = (isDenied) => ({ allow: (action) => !(isDenied() && action.startsWith("SendMessage")) });
const getDeadBodies = ({ ledger }) =>
  getBodies(ledger.filter(({ event, queue }) => event === "deadLettered" || (event === "sent" && /dead/.test(queue))));

describe("RetryAfter", () => {
  test.each([
    ["standard", POLICY, 60],
    ["standard", POLICY, 1000],
    ["standard", { ...POLICY, maxReceives: 1 }, 60],
    ["FIFO", FIFO_POLICY, 60],
  ])("on a %s queue with %j, a job survives 12 delays of %i s", async (_, settings, seconds) => {
    const { seedQueue, startTestWorker, local } = await createTestEnvironment();
    const queue = await seedQueue([], settings);
    const { id } = await queue.send("job", { groupId: "a", attributes: { tenant: "acme" } });
    let attemptCount = 0;
    const worker = startTestWorker(queue, () => ++attemptCount <= 12 && postponeJob(seconds));
    const { job } = await waitForEvent(worker, "succeeded");
    expect(job).toMatchObject({ id, groupId: "a" });
    expect(job.attributes).toEqual({ tenant: "acme" });
    expect(Object.keys(job.rawAttributes)).toEqual(["tenant"]);
    const startTimes = worker.emitted.started.map(({ atMs }) => atMs);
    const gapsMs = startTimes.slice(1).map((atMs, index) => atMs - startTimes[index]);
    expect(Math.min(...gapsMs)).toBeGreaterThanOrEqual(seconds * 1000 - 1000);
    expect(Math.max(...gapsMs)).toBeLessThan(seconds * 1000 + 25_000);
    expect(await worker.stop()).toMatchObject({ postponed: 12, failed: 0, succeeded: 1 });
    expect(getDeadBodies(local)).toEqual([]);
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
    expect(job.receiveCount).toBe(13);
    if (queue.isFifo) return;
    expect(job.messageId).not.toBe(id);
    expect(job.sentAt).toEqual(worker.emitted.started[0].job.sentAt);
  });

  test("a tenant limit of one job at a time dead-letters none of 36 jobs", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(36), POLICY);
    let isBusy = false;
    const handler = async () => {
      if (isBusy) throw new RetryAfter(2);
      isBusy = true;
      await clock.advanceSeconds(1);
      isBusy = false;
    };
    await waitForEvent(startTestWorker(queue, handler, { concurrency: 10 }), "succeeded", 36);
    expect(getDeadBodies(local)).toEqual([]);
  });

  test("a FIFO job that is held occupies no slot, and a stop releases it with its remaining delay", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["a0"], { ...FIFO_POLICY, maxReceives: 2 });
    const worker = startTestWorker(queue, ({ body }) => body === "a0" && postponeJob(600));
    await waitForEvent(worker, "failed");
    await queue.send("b0", { groupId: "b" });
    await waitForEvent(worker, "succeeded");
    await worker.stop();
    expect(clock.monotonicMs()).toBeLessThan(60_000);
    expect(getLedgerEntries("visibilityChanged").at(-1).seconds).toBeGreaterThan(540);
  });

  test.each([
    ["standard", POLICY, 60],
    ["standard", POLICY, 1500],
    ["standard", POLICY, 4000],
    ["FIFO", FIFO_POLICY, 60],
  ])(
    "on a %s queue with %j, delays of %i s end in a dead letter within the retention period",
    async (_, settings, seconds) => {
      const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
      const queue = await seedQueue(["job"], { ...settings, retentionSeconds: 3600 });
      const { error } = await waitForEvent(
        startTestWorker(queue, () => postponeJob(seconds)),
        "deadLettered",
      );
      expect(error.message).toContain("retention period of 3600 s");
      expect(clock.monotonicMs() / 1000).toBeGreaterThan(3600 - seconds - 65);
      expect(clock.monotonicMs() / 1000).toBeLessThan(3600);
    },
  );

  test("postponements do not use up the attempts of the worker's maxReceives", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const handler = ({ receiveCount }) => (receiveCount <= 3 ? postponeJob(1) : Promise.reject(new Error("no")));
    const worker = startTestWorker(await seedQueue(["job"], POLICY), handler, { deadLetter: true, maxReceives: 3 });
    await waitForEvent(worker, "deadLettered");
    expect(worker.stats()).toMatchObject({ postponed: 3, failed: 3 });
  });

  test("an unreadable redrive policy is reported once", async () => {
    let isDenied = false;
    const { seedQueue, startTestWorker } = await createTestEnvironment({
      allow: (action) => !(isDenied && action === "GetQueueAttributes"),
    });
    const queue = await seedQueue(["job"], POLICY);
    isDenied = true;
    const worker = startTestWorker(queue, () => postponeJob(1));
    await waitForEvent(worker, "failed", 3);
    expect(worker.emitted.error.map(String)).toEqual([expect.stringMatching(/never failed.*sqs:GetQueueAttributes/)]);
  });

  test.each([undefined, 0])(
    "a stop with graceSeconds %s uses only one receive of a held FIFO job",
    async (graceSeconds) => {
      const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
      const worker = startTestWorker(
        await seedQueue(["a0"], { ...FIFO_POLICY, maxReceives: 2 }),
        () => postponeJob(1),
        { concurrency: 2 },
      );
      await clock.advanceSeconds(35.5);
      await worker.stop({ graceSeconds });
      await clock.advanceSeconds(30);
      expect(getLedgerEntries("received")).toHaveLength(1);
    },
  );

  test("a job that alternates between failing and being postponed is dead-lettered", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const handler = ({ receiveCount }) => (receiveCount % 2 ? postponeJob(1) : Promise.reject(new Error("no")));
    const worker = startTestWorker(await seedQueue(["job"], POLICY), handler, { backoff: () => 1 });
    await waitForEvent(worker, "deadLettered");
    // 2 failures precede the first requeue, and 10 are counted after it.
    expect(worker.stats().failed).toBe(12);
    expect(worker.emitted.started.map(({ job }) => job.isLastAttempt).indexOf(true)).toBe(22);
  });
});

describe("when a requeue is not possible", () => {
  test.each([
    ["sqs:SendMessage", {}],
    ["10 attributes", Object.fromEntries(createBodies(10).map((name) => [name, 1]))],
  ])("the job is held on its last receive, and a stop reports %s", async (expectedCause, attributes) => {
    let isDenied = false;
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment(denySends(() => isDenied));
    const queue = await seedQueue([], { ...POLICY, maxReceives: 4 });
    await queue.send("job", { attributes });
    isDenied = expectedCause === "sqs:SendMessage";
    const worker = startTestWorker(queue, () => postponeJob(60));
    await clock.advanceSeconds(1200);
    expect(worker.stats().postponed).toBeGreaterThan(15);
    expect(getDeadBodies(local)).toEqual([]);
    expect(worker.emitted.error[0].message).toMatch(/may later dead-letter job .* even if it never failed/);
    await worker.stop();
    expect(worker.emitted.error.at(-1).message).toMatch(/will now dead-letter job .* even if it never failed/);
    expect(worker.emitted.error.at(-1).message).toContain(expectedCause);
  });
});

describe("a forced stop", () => {
  test.each([
    ["observes", waitForAbort],
    ["ignores", () => new Promise(() => {})],
  ])("does not dead-letter a job that %s its signal", async (_, handler) => {
    const { seedQueue, startTestWorker, local } = await createTestEnvironment();
    const queue = await seedQueue(["job"], { ...POLICY, maxReceives: 2 });
    for (let stopCount = 0; stopCount < 6; stopCount++) {
      const worker = startTestWorker(queue, handler);
      await waitForEvent(worker, "started");
      await worker.stop({ graceSeconds: 0 });
    }
    await waitForEvent(
      startTestWorker(queue, () => {}),
      "succeeded",
    );
    expect(getDeadBodies(local)).toEqual([]);
  });
});

describe("batches", () => {
  const failRow = (jobs) => jobs.find(({ body }) => body === "a3")?.fail(new Error("bad row"));
  const throwForRow = (jobs) => jobs.some(({ body }) => body === "a3") && Promise.reject(new Error("bad row"));
  const hangForRow = (jobs) => jobs.some(({ body }) => body === "a3") && waitForAbort(jobs[0]);

  test.each([
    ["FIFO", "calls job.fail", FIFO_POLICY, failRow],
    ["FIFO", "throws", FIFO_POLICY, throwForRow],
    ["FIFO", "times out", FIFO_POLICY, hangForRow],
    ["FIFO", "throws on the only receive", { ...FIFO_POLICY, maxReceives: 1 }, throwForRow],
    ["standard", "throws", POLICY, throwForRow],
  ])("on a %s queue, a handler that %s dead-letters only the bad job", async (_, __, settings, handler) => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const bodies = createBodies(10, "a");
    const queue = await seedQueue(bodies, settings);
    const worker = startTestWorker(queue, handler, { backoff: () => 1, timeoutSeconds: 5 }, startBatchWorker);
    await clock.advanceSeconds(400);
    expect(getDeadBodies(local)).toEqual(["a3"]);
    expect(getBodies(worker.emitted.succeeded).sort()).toEqual(bodies.filter((body) => body !== "a3"));
    if (queue.isFifo) expect(getBodies(getLedgerEntries("deleted"))).toEqual(bodies);
  });
});

test("a batch handler that returns the messageId of a requeued job stops the worker", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const queue = await seedQueue(["job"], { ...POLICY, maxReceives: 2 });
  await queue.peek();
  const worker = startTestWorker(queue, ([job]) => new Set([job.messageId]), {}, startBatchWorker);
  await expect(worker.done).rejects.toThrow("returned job IDs");
});

describe("the state attribute", () => {
  const VERSION_1 =
    '{"v":1,"id":"first-id","sentAt":1700000000000,"receives":7,"failures":2,"lineage":"first-id","generation":3}';
  const sendRaw = (queue, StringValue, MessageBody = "job") =>
    queue.queueClient.callBatch("SendMessageBatch", [
      { MessageBody, MessageAttributes: { [STATE]: { DataType: "String", StringValue } } },
    ]);

  test("version 1 is read, and written with the fields of later releases", async () => {
    const { seedQueue } = await createTestEnvironment();
    const queue = await seedQueue([], { ...POLICY, maxReceives: 2 });
    await sendRaw(queue, VERSION_1.replace("}", ',"future":[1]}'));
    expect(await queue.peek()).toMatchObject([{ id: "first-id", receiveCount: 8, sentAt: new Date(1700000000000) }]);
    let records = [];
    while (records.length === 0) records = (await receiveLambdaEvent(queue, 30)).Records;
    expect(records[0].messageAttributes[STATE].stringValue).toBe(
      '{"v":1,"id":"first-id","sentAt":1700000000000,"receives":8,"failures":2,"lineage":"first-id","generation":4,"future":[1]}',
    );
  });

  test.each(["null", "{", VERSION_1.replace('"v":1', '"v":2'), VERSION_1.replace("7", '"7"')])(
    "%s is ignored",
    async (text) => {
      const { seedQueue } = await createTestEnvironment();
      const queue = await seedQueue([]);
      const [{ MessageId }] = await sendRaw(queue, text);
      expect(await queue.peek()).toMatchObject([{ id: MessageId, receiveCount: 1, body: "job", attributes: {} }]);
    },
  );

  test("a send and a redrive do not pass it on", async () => {
    const { seedQueue } = await createTestEnvironment();
    const [queue, source] = [await seedQueue([]), await seedQueue([], { name: "source" })];
    await queue.send("sent", { attributes: { [STATE]: VERSION_1 } });
    await sendRaw(source, VERSION_1);
    await source.redrive({ to: queue });
    expect(await queue.peek()).toMatchObject([{ receiveCount: 1 }, { receiveCount: 1 }]);
  });
});

describe("duplicates", () => {
  test("of deferred jobs do not multiply", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment({ seed: 17 });
    const queue = await seedQueue([], POLICY);
    await queue.sendAll(createBodies(10), { each: () => ({ runAt: new Date(clock.epochMs() + 6 * 3_600_000) }) });
    // 56 times the rates for 6 hours, which compounds like the rates of 0.1% for two weeks.
    local.setFaults({ drop: 0.056, duplicate: 0.056 });
    const worker = startTestWorker(queue, () => {});
    await clock.advanceSeconds(5 * 3600);
    // A duplicate of the last copy cannot be recognized, and is not the result of multiplying.
    local.setFaults({});
    await clock.advanceSeconds(3600 + 1000);
    expect(new Set(getBodies(worker.emitted.succeeded)).size).toBe(10);
    expect(worker.stats().succeeded).toBe(10);
    expect(local.counts().faults).toBeGreaterThan(30);
  });

  test("a message is not dropped while the send of its copy is unconfirmed", async () => {
    const { seedQueue, startTestWorker, connect, local } = await createTestEnvironment();
    await seedQueue(["job"], { ...POLICY, maxReceives: 4 });
    const { endpoint } = await startStubServer(
      (request) => (request.action === "SendMessageBatch" ? { status: 500, body: {} } : request.forward()),
      local.endpoint,
    );
    const handler = ({ receiveCount }) => receiveCount < 4 && postponeJob(1);
    await waitForEvent(startTestWorker(connect({ endpoint }).queue("jobs", { format: "text" }), handler), "succeeded");
    expect(getDeadBodies(local)).toEqual([]);
  });
});

describe("deferred jobs", () => {
  test("2,000 of them delay a due job by under 3 s", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 20, ledger: false });
    const queue = await seedQueue([], POLICY);
    const attributes = { "sqs-crew.run-at": new Date(clock.epochMs() + 86_400_000).toJSON() };
    await queue.sendAll(createBodies(2000), { each: () => ({ attributes }) });
    await queue.send("due");
    const startMs = clock.monotonicMs();
    await waitForEvent(
      startTestWorker(queue, () => {}),
      "started",
    );
    expect(clock.monotonicMs() - startMs).toBeLessThan(3000);
  });

  test("a time inside an SNS envelope is honoured", async () => {
    const { seedQueue, startTestWorker, clock, sqs } = await createTestEnvironment();
    const runAtMs = clock.epochMs() + 3_600_000;
    await seedQueue([
      createSnsEvent("1", { "sqs-crew.run-at": { Type: "String", Value: new Date(runAtMs).toJSON() } }),
    ]);
    await waitForEvent(
      startTestWorker(sqs.queue("jobs", { envelope: "sns" }), () => {}),
      "started",
    );
    expect(clock.epochMs()).toBeGreaterThanOrEqual(runAtMs);
  });

  test("one is not redriven to a FIFO queue, and does not run if another producer puts it there", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const [dead, fifo] = [await seedQueue([], { name: "dead" }), await seedQueue([], { name: "jobs.fifo" })];
    const time = { DataType: "String", StringValue: new Date(clock.epochMs() + 30 * 86_400_000).toJSON() };
    const MessageAttributes = { "sqs-crew.run-at": time };
    await dead.send("job", { attributes: MessageAttributes });
    expect(await dead.redrive({ to: fifo })).toMatchObject({
      moved: 0,
      failed: [{ error: { message: expect.stringContaining("FIFO") } }],
    });
    const entry = { MessageBody: "job", MessageGroupId: "a", MessageDeduplicationId: "a", MessageAttributes };
    await fifo.queueClient.callBatch("SendMessageBatch", [entry]);
    const handler = vi.fn();
    expect((await waitForEvent(startTestWorker(fifo, handler), "failed")).error.code).toBe("InvalidMessage");
    expect(handler).not.toHaveBeenCalled();
  });
});
