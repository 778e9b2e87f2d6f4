import { expect, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  startStubServer,
  waitForEvent,
} from "../support/test-environment.js";

const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;
const RUN_AT = "sqs-crew.run-at";
const noop = () => {};

/** Creates an environment with an empty queue. Set `permissions.send` to false to deny SendMessage. */
async function createRunAtEnvironment(settings = {}) {
  const permissions = { send: true };
  const environment = await createTestEnvironment({ allow: (action) => action !== "SendMessage" || permissions.send });
  const { clock, seedQueue, startTestWorker } = environment;
  const queue = await seedQueue([], settings);
  const getDateAfter = (seconds) => new Date(clock.epochMs() + seconds * 1000);
  /** Asserts that the next job of `worker` starts within 6 s after `runAt`, and returns the job. */
  const expectStartAt = async (worker, runAt) => {
    const { job } = await waitForEvent(worker, "started");
    expect(clock.epochMs() - runAt).toSatisfy((lateMs) => lateMs >= 0 && lateMs < 6000);
    return job;
  };
  /** Sets the `RUN_AT` attribute without an initial delay, as restoring a saved job does. */
  const sendWithoutDelay = (body, runAt) => queue.send(body, { attributes: { [RUN_AT]: runAt.toJSON() } });
  return {
    ...environment,
    queue,
    permissions,
    getDateAfter,
    expectStartAt,
    sendWithoutDelay,
    startNoopWorker: (options) => startTestWorker(queue, noop, options),
  };
}

test("runAt is stored as a string attribute in ISO 8601", async () => {
  const { queue } = await createRunAtEnvironment();
  await queue.send("job", { runAt: new Date("2020-01-31T10:00+01:00") });
  const [{ rawAttributes }] = await queue.receive();
  expect(rawAttributes).toEqual({ "sqs-crew.run-at": { DataType: "String", StringValue: "2020-01-31T09:00:00.000Z" } });
});

test.each([
  [0, 1],
  [0.3, 1],
  [600, 1],
  [905, 2],
  [2 * HOUR_SECONDS + 100, 9],
])(
  "a job deferred by %d s starts on time after %d sends, regardless of the queue's delaySeconds",
  async (seconds, sendCount) => {
    const { queue, getDateAfter, startNoopWorker, expectStartAt, getLedgerEntries } = await createRunAtEnvironment({
      delaySeconds: 300,
    });
    const runAt = getDateAfter(seconds);
    await queue.sendAll(["job"], { each: () => ({ runAt }) });
    expect((await expectStartAt(startNoopWorker(), runAt)).receiveCount).toBe(1);
    expect(getLedgerEntries("sent")).toHaveLength(sendCount);
  },
);

test.each([
  ["6 hours", "1 hour", 6 * HOUR_SECONDS, HOUR_SECONDS, 905],
  ["15 days", "14 days", 15 * DAY_SECONDS, 14 * DAY_SECONDS, DAY_SECONDS - 100],
])(
  "a job is deferred for %s in a queue with %s of retention and maxReceives 1",
  async (_, __, seconds, retentionSeconds, pauseSeconds) => {
    const environment = await createRunAtEnvironment({ retentionSeconds, deadLetter: true, maxReceives: 1 });
    const { queue, getDateAfter, startNoopWorker, expectStartAt, clock } = environment;
    const runAt = getDateAfter(seconds);
    await queue.send("job", { runAt });
    const worker = startNoopWorker();
    // Pausing between requeues avoids thousands of idle polls.
    const pauseBetweenRequeues = async () => {
      while (runAt > getDateAfter(pauseSeconds + 1000)) {
        worker.pause();
        await clock.advanceSeconds(pauseSeconds);
        worker.resume();
        await clock.advanceSeconds(1);
      }
    };
    await Promise.all([expectStartAt(worker, runAt), pauseBetweenRequeues()]);
  },
);

test("a requeue emits no job event, and the copy is unchanged", async () => {
  const { sqs, getDateAfter, startTestWorker, clock, getLedgerEntries } = await createRunAtEnvironment();
  const validatedValues = [];
  const beforeSend = (draft) => Object.assign(draft, { traceHeader: "Root=1-5759e988-bd862e3fe1be46a994272793" });
  const text = '{ "id":  12345678901234567890 }';
  const attributes = { "sqs-crew.reason": "old", n: { DataType: "Number.id", StringValue: "7" }, b: Buffer.of(0, 255) };
  const options = { runAt: getDateAfter(HOUR_SECONDS), attributes, groupId: "acme" };
  await sqs.queue("jobs", { format: "text", beforeSend }).send(text, options);
  const queue = sqs.queue("jobs", { schema: createSchema((value) => validatedValues.push(value)) });
  const worker = startTestWorker(queue, noop, { stopAfter: { jobs: 1 } });
  await clock.advanceSeconds(HOUR_SECONDS - 10);
  expect(getLedgerEntries("deleted")).toHaveLength(3);
  expect(validatedValues).toEqual([]);
  for (const [name, events] of Object.entries(worker.emitted)) expect(events, name).toEqual([]);
  expect(await worker.done).toMatchObject({ succeeded: 1, failed: 0, postponed: 0, released: 0, undeleted: 0 });
  const { job } = worker.emitted.started[0];
  expect(job).toMatchObject({ text, groupId: "acme", traceHeader: beforeSend({}).traceHeader });
  expect(job.attributes).toEqual({ ...attributes, n: 7, [RUN_AT]: options.runAt.toJSON() });
  expect(job.rawAttributes.n).toEqual(attributes.n);
});

test("requeues consume no rate limit tokens, and the worker is not idle while due jobs may follow them", async () => {
  const { queue, getDateAfter, sendWithoutDelay, startNoopWorker, clock } = await createRunAtEnvironment();
  for (const body of createBodies(30)) await sendWithoutDelay(body, getDateAfter(DAY_SECONDS));
  await queue.send("now");
  const firstWorker = startNoopWorker({ ratePerSecond: 0.1, stopAfter: { jobs: 1, idleSeconds: 0 } });
  expect(await firstWorker.done).toMatchObject({ succeeded: 1 });
  expect(clock.monotonicMs()).toBeLessThan(30_000);
  expect(await startNoopWorker({ stopAfter: { idleSeconds: 600 } }).done).toMatchObject({ reason: "idleSeconds" });
  expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, delayed: 30 });
});

test("frequent requeues do not reset stopAfter.idleSeconds", async () => {
  const { queue, getDateAfter, startNoopWorker, clock } = await createRunAtEnvironment();
  for (let index = 1; index <= 8; index++)
    await queue.send("job", {
      delaySeconds: index * 100,
      attributes: { [RUN_AT]: getDateAfter(DAY_SECONDS).toJSON() },
    });
  expect(await startNoopWorker({ stopAfter: { idleSeconds: 300, seconds: 2000 } }).done).toMatchObject({
    reason: "idleSeconds",
  });
  expect(clock.monotonicMs()).toBeLessThan(330_000);
});

test("requeues on a high-priority queue delay neither a low-priority queue nor the deferred job", async () => {
  const { queue, seedQueue, getDateAfter, sendWithoutDelay, startTestWorker, clock } = await createRunAtEnvironment();
  const runAt = getDateAfter(2000);
  for (const body of createBodies(5)) await sendWithoutDelay(body, runAt);
  const worker = startTestWorker([queue, await seedQueue(createBodies(20, "bulk"), { name: "bulk" })], noop);
  await clock.advanceSeconds(30);
  expect(worker.emitted.started).toHaveLength(20);
  await waitForEvent(worker, "started");
  expect(clock.epochMs() - runAt).toSatisfy((lateMs) => lateMs >= 0 && lateMs < 6000);
});

test.each([600, -600])("a worker with a clock skew of %d s uses the server's time", async (seconds) => {
  const { getDateAfter, sendWithoutDelay, expectStartAt, startTestWorker, connect, clock } =
    await createRunAtEnvironment();
  const runAt = getDateAfter(1000);
  await sendWithoutDelay("job", runAt);
  const sqs = connect({ clock: { ...clock, epochMs: () => clock.epochMs() + seconds * 1000 } });
  await expectStartAt(startTestWorker(sqs.queue("jobs", { format: "text" }), noop), runAt);
});

test.each(["name", "URL"])("a sender whose clock is 200 s behind sends on time, to a queue's %s", async (kind) => {
  const { queue, getDateAfter, expectStartAt, startTestWorker, connect, clock } = await createRunAtEnvironment();
  const runAt = getDateAfter(60);
  const sqs = connect({ clock: { ...clock, epochMs: () => clock.epochMs() - 200_000 } });
  await sqs.queue(kind === "URL" ? await queue.url() : "jobs", { format: "text" }).send("job", { runAt });
  await expectStartAt(startTestWorker(queue, noop), runAt);
});

test("a message with 9 attributes at the size limit is requeued", async () => {
  const { queue, getDateAfter, startNoopWorker, expectStartAt } = await createRunAtEnvironment();
  const attributes = Object.fromEntries(createBodies(9, "a").map((name) => [name, "v"]));
  const options = { runAt: getDateAfter(1000), attributes };
  const body = "x".repeat(2 ** 20 - 9 * "a0Stringv".length - `${RUN_AT}String`.length - 24);
  await expect(queue.send(`${body}x`, options)).rejects.toThrow("1048577 bytes");
  await queue.send(body, options);
  await expectStartAt(startNoopWorker(), options.runAt);
});

test("the original is deleted only after its copy is sent, and a stop waits for both", async () => {
  const { queue, getDateAfter, sendWithoutDelay, startTestWorker, connect, local, getLedgerEntries } =
    await createRunAtEnvironment();
  await sendWithoutDelay("job", getDateAfter(DAY_SECONDS));
  let deleteCountBeforeCopy = -1;
  const { endpoint } = await startStubServer((request) => {
    if (request.action !== "SendMessageBatch") return request.forward();
    void worker.stop({ graceSeconds: 0 });
    return new Promise((resolve) => queue.queueClient.client.clock.after(10_000, resolve)).then(() => {
      deleteCountBeforeCopy = getLedgerEntries("deleted").length;
      return request.forward();
    });
  }, local.endpoint);
  const worker = startTestWorker(connect({ endpoint }).queue("jobs"), noop);
  expect(await worker.done).toMatchObject({ released: 0, undeleted: 0 });
  expect(deleteCountBeforeCopy).toBe(0);
  expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, delayed: 1 });
});

test("a requeue that fails for 2 minutes is reported and causes no redelivery", async () => {
  const { getDateAfter, sendWithoutDelay, startNoopWorker, expectStartAt, local, clock, getLedgerEntries } =
    await createRunAtEnvironment();
  const runAt = getDateAfter(HOUR_SECONDS);
  await sendWithoutDelay("job", runAt);
  local.setFaults({ throttle: 1, actions: ["SendMessageBatch"] });
  const worker = startNoopWorker();
  await clock.advanceSeconds(120);
  local.setFaults({});
  await expectStartAt(worker, runAt);
  expect(getLedgerEntries("received").filter(({ receiveCount }) => receiveCount > 1)).toEqual([]);
  expect(worker.emitted.error[0].message).toContain(`(runAt ${runAt.toJSON()})`);
});

test("a stop keeps a message whose requeue is failing invisible until runAt", async () => {
  const { getDateAfter, sendWithoutDelay, startNoopWorker, expectStartAt, local } = await createRunAtEnvironment();
  const runAt = getDateAfter(HOUR_SECONDS);
  await sendWithoutDelay("job", runAt);
  local.setFaults({ throttle: 1, actions: ["SendMessageBatch"] });
  const worker = startNoopWorker();
  await waitForEvent(worker, "error");
  expect(await worker.stop()).toMatchObject({ released: 0, undeleted: 0 });
  expect((await expectStartAt(startNoopWorker(), runAt)).receiveCount).toBe(2);
});

test.each([
  ["one receive in 12 hours", {}, 13 * HOUR_SECONDS, 3],
  ["no receive, if it is on its last receive", { deadLetter: true, maxReceives: 1 }, HOUR_SECONDS, 1],
])(
  "without the SendMessage permission, a job still starts on time, and uses %s",
  async (_, settings, seconds, expectedReceiveCount) => {
    const { getDateAfter, sendWithoutDelay, startNoopWorker, expectStartAt, permissions } =
      await createRunAtEnvironment(settings);
    const runAt = getDateAfter(seconds);
    await sendWithoutDelay("job", runAt);
    permissions.send = false;
    const worker = startNoopWorker();
    expect((await expectStartAt(worker, runAt)).receiveCount).toBe(expectedReceiveCount);
    expect(worker.emitted.error[0].message).toMatch(/Failed to requeue job.*sqs:SendMessage/is);
  },
);

test("a failed requeue is retried before the retention period ends", async () => {
  const { getDateAfter, sendWithoutDelay, startNoopWorker, expectStartAt, permissions } = await createRunAtEnvironment({
    retentionSeconds: HOUR_SECONDS,
  });
  const runAt = getDateAfter(2 * HOUR_SECONDS);
  await sendWithoutDelay("job", runAt);
  permissions.send = false;
  const worker = startNoopWorker();
  await waitForEvent(worker, "error");
  permissions.send = true;
  await expectStartAt(worker, runAt);
});

test("a message with a checksum mismatch is not requeued", async () => {
  const { getDateAfter, sendWithoutDelay, startTestWorker, connect, local, getLedgerEntries } =
    await createRunAtEnvironment();
  await sendWithoutDelay("intact", getDateAfter(DAY_SECONDS));
  const { endpoint } = await startStubServer(async (request) => {
    const response = await request.forward();
    return { ...response, body: response.body.replace("intact", "broken") };
  }, local.endpoint);
  const worker = startTestWorker(connect({ endpoint }).queue("jobs", { format: "text" }), noop);
  expect((await waitForEvent(worker, "failed")).error.code).toBe("ChecksumMismatch");
  expect(getBodies(getLedgerEntries("sent"))).toEqual(["intact"]);
});

test.each(["tomorrow", "2030-01-31T09:00:00", "2030-02-30T09:00:00Z", 1_900_000_000, Buffer.of(1)])(
  "a job whose run-at attribute is %s is invalid, and is not passed to the handler",
  async (value) => {
    const { queue, startNoopWorker } = await createRunAtEnvironment({ deadLetter: true });
    await queue.send("job", { attributes: { [RUN_AT]: value } });
    const worker = startNoopWorker();
    expect((await waitForEvent(worker, "failed")).error.message).toContain(
      `${RUN_AT} must be a date and time with a zone`,
    );
    expect(worker.emitted.started).toEqual([]);
  },
);

test("the run-at attribute may have a UTC offset", async () => {
  const { queue, getDateAfter, startNoopWorker, expectStartAt } = await createRunAtEnvironment();
  const runAt = getDateAfter(1000);
  const value = new Date(+runAt + 2 * HOUR_SECONDS * 1000).toJSON().replace("Z", "000+02:00");
  await queue.send("job", { attributes: { [RUN_AT]: value } });
  await expectStartAt(startNoopWorker(), runAt);
});

test("a dead letter keeps its run-at attribute, and runs immediately after a redrive", async () => {
  const { queue, sqs, getDateAfter, startNoopWorker, expectStartAt, startTestWorker, clock } =
    await createRunAtEnvironment({ deadLetter: true });
  const runAt = getDateAfter(1000);
  await queue.send("job", { runAt });
  const failingWorker = startTestWorker(queue, () => Promise.reject(new PermanentError("no")));
  await waitForEvent(failingWorker, "deadLettered");
  await failingWorker.stop();
  await clock.advanceSeconds(2);
  await sqs.queue("jobs-dead", { format: "text" }).redrive();
  expect((await expectStartAt(startNoopWorker(), getDateAfter(0))).attributes).toEqual({ [RUN_AT]: runAt.toJSON() });
});

const FUTURE_DATE = new Date("2999-01-01T00:00Z");
const TEN_ATTRIBUTES = Object.fromEntries(createBodies(10).map((name) => [name, 1]));

// Some builds of Node.js omit Temporal.
test.runIf("Temporal" in globalThis).each([
  ["Instant", (instant) => instant],
  ["ZonedDateTime", (instant) => instant.toZonedDateTimeISO("Asia/Tokyo")],
])("runAt accepts a Temporal.%s as it does a Date", async (_, convertInstant) => {
  const { queue, getDateAfter, startNoopWorker, expectStartAt } = await createRunAtEnvironment();
  const date = getDateAfter(600);
  await queue.send("job", { runAt: convertInstant(date.toTemporalInstant()) });
  expect((await expectStartAt(startNoopWorker(), date)).attributes[RUN_AT]).toBe(date.toJSON());
  const plainDateTime = Temporal.PlainDateTime.from("2030-01-31T09:00");
  await expect(queue.send("job", { runAt: plainDateTime })).rejects.toThrow("or Temporal.ZonedDateTime");
});

test.each([
  ["jobs", { runAt: new Date("soon") }, "runAt must be a valid Date"],
  ["jobs", { runAt: "2030-01-31T09:00:00Z" }, "runAt must be a valid Date"],
  ["jobs", { runAt: null }, "runAt must be a valid Date"],
  ["jobs", { runAt: new Date(1.9e15) }, "before the year 10000"],
  ["jobs", { runAt: FUTURE_DATE, delaySeconds: 0 }, "runAt cannot be combined with a delay"],
  ["jobs", { runAt: FUTURE_DATE, attributes: TEN_ATTRIBUTES }, "attributes must have at most 9 entries"],
  ["jobs", { runAt: FUTURE_DATE, attributes: new Map() }, "plain object"],
  ["jobs.fifo", { runAt: FUTURE_DATE, groupId: "a" }, "runAt cannot be used on a FIFO queue"],
  ["jobs.fifo", { attributes: { [RUN_AT]: FUTURE_DATE.toJSON() }, groupId: "a" }, "a FIFO queue does not support"],
])("%s rejects %o", async (name, options, expectedMessage) => {
  const { queue, getLedgerEntries } = await createRunAtEnvironment({ name });
  const expected = { code: "InvalidMessage", message: expect.stringContaining(expectedMessage) };
  await expect(queue.send("job", options)).rejects.toMatchObject(expected);
  expect(getLedgerEntries("sent")).toEqual([]);
});

test("beforeSend receives the run-at attribute, and can unset runAt", async () => {
  const { sqs } = await createRunAtEnvironment();
  const attributeNames = [];
  const beforeSend = (draft) => {
    attributeNames.push(...Object.keys(draft.attributes));
    draft.runAt = undefined;
  };
  const queue = sqs.queue("jobs", { beforeSend });
  await queue.send("job", { runAt: FUTURE_DATE });
  expect(attributeNames).toEqual([RUN_AT]);
  expect((await queue.receive())[0].attributes).toEqual({});
});
