import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { startWorker } from "../../src/index.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  IS_REALISTIC,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const noop = () => {};

describe("receiving", () => {
  test("every job runs once, with batched requests and never more than the concurrency", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(1000));
    let runningCount = 0;
    let maxRunningCount = 0;
    const worker = startTestWorker(
      queue,
      async () => {
        maxRunningCount = Math.max(maxRunningCount, ++runningCount);
        await clock.advanceSeconds(0.02);
        runningCount--;
      },
      { concurrency: 7, stopAfter: { jobs: 1000 } },
    );

    const { requests, ...counts } = await worker.done;
    expect(counts).toMatchObject({ succeeded: 1000, failed: 0, released: 0, undeleted: 0, reason: "jobs" });
    expect(maxRunningCount).toBe(7);
    expect(getLedgerEntries("received")).toHaveLength(1000);
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
    expect(requests.receive + requests.delete + requests.changeVisibility).toBeLessThan(IS_REALISTIC ? 680 : 220);
  });

  test("with a large backlog at startup, it fills 100 slots in one round trip and receives no more", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({
      latencyMs: 100,
      falseEmpties: 0,
      countLagSeconds: 0,
    });
    const worker = startTestWorker(await seedQueue(createBodies(1200)), () => clock.advanceSeconds(60), {
      concurrency: 100,
    });
    await waitForEvent(worker, "started", 100);
    await clock.advanceSeconds(30);
    expect(new Set(worker.emitted.started.map(({ atMs }) => atMs)).size).toBe(1);
    expect(getLedgerEntries("received")).toHaveLength(100);
  });

  test.each([
    ["15", 2],
    ["5000", 10],
    ["0", 1],
    ["-25", 1],
    ["many", 1],
  ])(
    "with ApproximateNumberOfMessages %s at startup, it opens %i polls",
    async (ApproximateNumberOfMessages, pollCount) => {
      const { connect, startTestWorker, clock } = await createTestEnvironment();
      const attributes = { body: { Attributes: { VisibilityTimeout: "30", ApproximateNumberOfMessages } } };
      const { endpoint, receivedRequests } = await startStubServer(
        ({ action }) => action === "GetQueueAttributes" && attributes,
      );
      startTestWorker(connect({ endpoint }).queue(`${endpoint}/1/jobs`), noop, { concurrency: 500 });
      await clock.advanceSeconds(0.5);
      expect(receivedRequests.filter(({ action }) => action === "ReceiveMessage")).toHaveLength(pollCount);
    },
  );

  test("a slow job does not block the other slots", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["slow", ...createBodies(30)]);
    const worker = startTestWorker(queue, ({ body }) => clock.advanceSeconds(body === "slow" ? 100 : 2), {
      concurrency: 2,
    });
    await waitForEvent(worker, "succeeded", 31);
    expect(getBodies(worker.emitted.succeeded).at(-1)).toBe("slow");
  });

  test("8 workers with 8 long jobs run one each", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(8));
    const workers = Array.from({ length: 8 }, () => startTestWorker(queue, () => clock.advanceSeconds(600)));
    await clock.advanceSeconds(610);
    expect(workers.map((worker) => worker.stats().succeeded)).toEqual(Array(8).fill(1));
    expect(getLedgerEntries("received")).toHaveLength(8);
  });

  test("with long jobs it does not prefetch, even after one short job", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(["quick", ...createBodies(40)]);
    const worker = startTestWorker(queue, ({ body }) => (body === "quick" ? undefined : clock.advanceSeconds(20)), {
      concurrency: 4,
    });
    for (let second = 0; second < 100; second++) {
      await clock.advanceSeconds(1);
      expect(getLedgerEntries("received").length).toBeLessThanOrEqual(worker.stats().succeeded + 4);
    }
    expect(worker.stats()).toMatchObject({ succeeded: 17, released: 0 });
  });

  test("when jobs become slow, messages buffered for 20 s are released and prefetch stops", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(300));
    let startedCount = 0;
    const worker = startTestWorker(queue, () => clock.advanceSeconds(++startedCount > 100 ? 60 : 0.001));
    await waitForEvent(worker, "started", 101);
    await clock.advanceSeconds(1);
    expect(worker.stats().waiting).toBeGreaterThan(5);
    await clock.advanceSeconds(20);
    const { released } = worker.stats();
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 199, inFlight: 1 });
    await clock.advanceSeconds(200);
    expect(worker.stats()).toMatchObject({ waiting: 0, released });
  });

  test("an idle worker converges to 3 requests per minute, regardless of concurrency", async () => {
    const { seedQueue, startTestWorker, clock, getRequestCount } = await createTestEnvironment({ latencyMs: 10 });
    startTestWorker(await seedQueue(createBodies(2000)), noop, { concurrency: 500 });
    await clock.advanceSeconds(70);
    const initialCount = getRequestCount("ReceiveMessage");
    await clock.advanceSeconds(600);
    expect(getRequestCount("ReceiveMessage") - initialCount).toBe(30);
  });

  test("a server that ignores WaitTimeSeconds does not cause a busy loop", async () => {
    const { connect, startTestWorker, clock } = await createTestEnvironment();
    const { endpoint, receivedRequests } = await startStubServer(() => ({ body: {} }));
    startTestWorker(connect({ endpoint }).queue(`${endpoint}/1/jobs`), noop);
    await clock.advanceSeconds(10);
    expect(receivedRequests.length).toBeLessThan(25);
  });

  test("ratePerSecond limits the receives, with no burst after an idle period", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 20 });
    const queue = await seedQueue([]);
    startTestWorker(queue, noop, { concurrency: 50, ratePerSecond: 5 });
    await clock.advanceSeconds(60);
    await queue.sendAll(createBodies(200));
    const countReceivesWithin = (seconds) =>
      getLedgerEntries("received").filter(({ atMs }) => atMs < 60_050 + seconds * 1000).length;
    await clock.advanceSeconds(21);
    expect(countReceivesWithin(1)).toBeLessThanOrEqual(7);
    expect(Math.abs(countReceivesWithin(20) - 100)).toBeLessThanOrEqual(2);
  });

  test("pause starts no new job, and releases the messages that an open poll returns", async () => {
    const { seedQueue, startTestWorker, clock, getRequestCount } = await createTestEnvironment();
    const queue = await seedQueue([]);
    const worker = startTestWorker(queue, noop);
    await clock.advanceSeconds(40);
    worker.pause();
    const pollCount = getRequestCount("ReceiveMessage");
    await queue.send("job");
    await clock.advanceSeconds(100);
    expect(worker.emitted.started).toEqual([]);
    expect(getRequestCount("ReceiveMessage")).toEqual(pollCount);
    expect(worker.health().status).toBe("paused");
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
    worker.resume();
    expect((await waitForEvent(worker, "succeeded")).job.body).toBe("job");
  });
});

test("a message marked as plain text reaches a JSON worker as a string", async () => {
  const { seedQueue, sqs, startTestWorker } = await createTestEnvironment();
  await (await seedQueue([])).send("007", { attributes: { "sqs-crew.format": "text" } });
  expect((await waitForEvent(startTestWorker(sqs.queue("jobs"), noop), "succeeded")).job.body).toBe("007");
});

describe("faults", () => {
  test("a hung poll times out, and polling continues", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue([]);
    local.setFaults({ hang: 1, actions: ["ReceiveMessage"] });
    const worker = startTestWorker(queue, noop);
    await clock.advanceSeconds(5);
    local.setFaults({});
    await queue.send("job");
    await waitForEvent(worker, "succeeded");
    expect(Math.floor(clock.monotonicMs() / 1000)).toBe(16);
  });

  test.each([
    ["at startup", 0],
    ["later", 5],
  ])("a 2-hour outage %s is reported, and the worker backs off and recovers", async (_, healthySeconds) => {
    const { seedQueue, sqs, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue([]);
    const queue = sqs.queue("jobs");
    const worker = startTestWorker(queue, noop, { concurrency: 20, stopAfter: { idleSeconds: 600 } });
    if (healthySeconds) await clock.advanceSeconds(healthySeconds);
    local.setFaults({ serverError: 0.5, drop: 0.5 });
    await clock.advanceSeconds(7200);
    expect(worker.health()).toMatchObject({
      ok: false,
      status: "cannotPoll",
      reason: expect.stringContaining("failed"),
    });
    expect(worker.emitted.error.length).toBeGreaterThan(100);
    expect(local.counts().faults).toBeLessThan(7200 / 10);

    local.setFaults({});
    await queue.send(1);
    await waitForEvent(worker, "succeeded");
    expect(worker.health().ok).toBe(true);
  });

  test.each([
    [{}],
    ["text"],
    [[null]],
    [[{ MessageId: "1", ReceiptHandle: "r" }]],
    [[{ MessageId: "1", ReceiptHandle: "r", Body: "1", MessageAttributes: { a: {} } }]],
  ])("a response whose Messages is %j is reported, and polling continues", async (Messages) => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue(["1", "2"]);
    let pollCount = 0;
    const respond = (request) =>
      request.action === "ReceiveMessage" && ++pollCount === 2 ? { body: { Messages } } : request.forward();
    const { endpoint } = await startStubServer(respond, local.endpoint);
    const worker = startTestWorker(connect({ endpoint }).queue("jobs"), noop);
    await clock.advanceSeconds(5);
    expect(getBodies(worker.emitted.started)).toMatchObject(["1", "2"]);
    expect(worker.emitted.error).toMatchObject([{ code: "InvalidResponse" }]);
  });

  test("a missing queue rejects worker.done", async () => {
    const { sqs, startTestWorker, local } = await createTestEnvironment();
    for (const queue of ["typo", `${local.endpoint}/000000000000/typo`]) {
      await expect(startTestWorker(sqs.queue(queue), noop).done).rejects.toMatchObject({
        code: "QueueDoesNotExist",
      });
    }
  });

  test.each(["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility"])(
    "a denied %s rejects worker.done",
    async (deniedAction) => {
      const { seedQueue, startTestWorker, clock } = await createTestEnvironment({
        allow: (action) => action !== deniedAction,
      });
      const worker = startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(15));
      await expect(worker.done).rejects.toThrow(`sqs:${deniedAction} for`);
    },
  );

  test("OverLimit is retried, and so are QueueDoesNotExist and AccessDenied after a successful poll", async () => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue(["job"]);
    const codes = ["OverLimit", undefined, "QueueDoesNotExist", "AccessDeniedException"];
    const respond = (request) => {
      const code = request.action === "ReceiveMessage" && codes.shift();
      return code ? createErrorResponse(code, 403) : request.forward();
    };
    const { endpoint } = await startStubServer(respond, local.endpoint);
    const worker = startTestWorker(connect({ endpoint }).queue("jobs", { format: "text" }), noop);
    await clock.advanceSeconds(30);
    expect(codes).toEqual([]);
    expect(worker.stats().succeeded).toBe(1);
    expect(worker.health().status).toBe("idle");
  });

  test("closing the client rejects worker.done", async () => {
    const { seedQueue, connect, startTestWorker, clock } = await createTestEnvironment();
    await seedQueue([]);
    const sqs = connect();
    const worker = startTestWorker(sqs.queue("jobs"), noop);
    await clock.advanceSeconds(5);
    await sqs.close();
    await expect(worker.done).rejects.toMatchObject({ code: "ClientClosed" });
  });

  test("with its client closed, it does not wait for deletes that cannot be sent", async () => {
    const { seedQueue, connect, startTestWorker, clock } = await createTestEnvironment();
    await seedQueue(["1"]);
    const sqs = connect();
    const worker = startTestWorker(sqs.queue("jobs"), () => sqs.close());
    await expect(worker.done).rejects.toMatchObject({ code: "ClientClosed" });
    expect(worker.stats().undeleted).toBe(1);
    expect(Math.floor(clock.monotonicMs() / 1000)).toBe(0);
  });

  test("with a URL or an ARN, it requires only the receive, delete and change visibility permissions", async () => {
    let allowedActions = null;
    const { seedQueue, sqs, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({
      allow: (action) => allowedActions?.includes(action) ?? true,
    });
    const { url, arn } = await (await seedQueue(["1", "2"])).describe();
    allowedActions = ["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility"];
    for (const queue of [url, arn]) {
      const worker = startTestWorker(sqs.queue(queue), () => clock.advanceSeconds(100), { stopAfter: { jobs: 1 } });
      await worker.done;
      expect(worker.emitted.error).toEqual([]);
      expect(worker.emitted.started[0].job.isLastAttempt).toBeUndefined();
    }
    expect(getLedgerEntries("received").map(({ seconds }) => seconds)).toEqual([30, 30]);
    expect(getLedgerEntries("deleted")).toHaveLength(2);
  });

  test("a body that fails its checksum, decoding or validation fails individually and is not deleted", async () => {
    const { seedQueue, connect, startTestWorker, local, getLedgerEntries } = await createTestEnvironment();
    await seedQueue(["not JSON", '"text"', "4242424242424242", "7"]);
    const corruptResponse = async (request) => {
      const response = await request.forward();
      return { ...response, body: response.body.replace("4242424242424242", "1") };
    };
    const { endpoint } = await startStubServer(corruptResponse, local.endpoint);
    const handler = vi.fn();
    const worker = startTestWorker(connect({ endpoint }).queue("jobs", { schema: z.number() }), handler, {
      stopAfter: { jobs: 4 },
    });
    await worker.done;
    expect(worker.emitted.failed.map(({ error }) => error.code)).toEqual([
      "InvalidMessage",
      "InvalidMessage",
      "ChecksumMismatch",
    ]);
    expect(handler.mock.calls.map(([job]) => job.body)).toEqual([7]);
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["7"]);
  });
});

describe("reporting", () => {
  test("with no listener, a failure is one escaped line on stderr, and the first one warns of expiry", async () => {
    const consoleError = vi.spyOn(console, "error").mockImplementation(noop);
    const { seedQueue } = await createTestEnvironment();
    const handler = () => Promise.reject(new Error("bad\n\u001b[2Jcodec"));
    await startWorker(await seedQueue(["a", "b"]), handler, { stopAfter: { jobs: 2 } }).done;
    expect(consoleError.mock.calls).toEqual([
      [
        expect.stringMatching(
          /^sqs-crew: job \S+ failed on attempt 1: bad\\n\\u001b\[2Jcodec\. Next attempt in \d+ s\. .*retry until SQS expires it\.$/,
        ),
      ],
      [expect.stringMatching(/Next attempt in \d+ s\.$/)],
    ]);
  });

  test("listeners that throw do not affect the job", async () => {
    const consoleError = vi.spyOn(console, "error").mockImplementation(noop);
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const handler = (job) => job.receiveCount === 1 && Promise.reject("first try");
    const worker = startTestWorker(queue, handler, { stopAfter: { jobs: 2 } });
    for (const name of Object.keys(worker.emitted))
      worker.on(name, () => JSON.parse("{")).on(name, () => Promise.reject(name));
    expect(await worker.done).toMatchObject({ failed: 1, succeeded: 1 });
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
    expect(consoleError).toHaveBeenCalledWith('sqs-crew: a "succeeded" listener threw: succeeded');
  });

  test("busy and idle are emitted once per sequence of jobs, not per job", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 50 });
    const queue = await seedQueue(createBodies(3));
    const worker = startTestWorker(queue, () => clock.advanceSeconds(10));
    await clock.advanceSeconds(60);
    expect(worker.emitted.busy).toHaveLength(1);
    expect(worker.emitted.idle).toHaveLength(1);
    expect(worker.emitted.idle[0].atMs).toBeGreaterThan(worker.emitted.succeeded[2].atMs);
    await queue.send("more");
    await waitForEvent(worker, "started");
    expect(worker.health().status).toBe("working");
    await worker.stop();
    expect(worker.emitted.busy).toHaveLength(2);
    expect(worker.emitted.idle).toHaveLength(2);
  });

  test("a copy of a job keeps its signal", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), (job) => waitForAbort({ ...job }), { timeoutSeconds: 1 });
    expect((await waitForEvent(worker, "failed")).error.code).toBe("Timeout");
  });
});

test.each([
  [{ concurrency: 0 }, "concurrency must be an integer from 1 to 100000, got 0"],
  [{ concurrency: "4" }, "got '4'"],
  [{ visibilityTimeout: 5 }, "Unknown worker option 'visibilityTimeout'"],
  [{ maxReceives: 3 }, "maxReceives needs deadLetter"],
  [{ deadLetter: 5 }, "deadLetter must be a Queue"],
  [{ stopAfter: { job: 1 } }, "Unknown stopAfter limit 'job'"],
  [{ backoff: 5 }, "Expected an object of backoff options, got number"],
])("the option %j is rejected", async (options, message) => {
  const { sqs } = await createTestEnvironment();
  expect(() => startWorker(sqs.queue("jobs"), noop, options)).toThrow(message);
});
