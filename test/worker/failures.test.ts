import { createRequire } from "node:module";
import { describe, expect, test, vi } from "vitest";
import { FatalError, PermanentError, RetryAfter, startWorker } from "../../src/index.js";
import "../../src/queue/scan/peek.js";
import "../../src/queue/scan/redrive.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  waitForEvent,
} from "../support/test-environment.js";

const createFailingHandler = (error) => () => Promise.reject(error);
const failJob = createFailingHandler(new Error("codec missing"));

describe("retries", () => {
  test("the delay doubles from 10 s to 900 s, and without a dead-letter queue the message is never deleted", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), failJob, { stopAfter: { jobs: 9 } });
    await worker.done;
    const delays = getLedgerEntries("visibilityChanged").map(({ seconds }) => seconds);
    for (const [index, maxDelaySeconds] of [10, 20, 40, 80, 160, 320, 640, 900, 900].entries()) {
      expect(delays[index]).toBeGreaterThanOrEqual(maxDelaySeconds / 2);
      expect(delays[index]).toBeLessThanOrEqual(maxDelaySeconds);
    }
    expect(worker.emitted.failed.map(({ retryInSeconds }) => retryInSeconds)).toEqual(delays);
    expect(getLedgerEntries("deleted")).toEqual([]);
    expect(worker.emitted.started.at(-1).job.isLastAttempt).toBe(false);
  });

  test("a backoff function sets the delay, and the default applies if it returns NaN", async () => {
    const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const backoff = (attempt, error) => [error.message.length, Number.NaN][attempt - 1];
    await startTestWorker(await seedQueue(["job"]), failJob, { backoff, stopAfter: { jobs: 2 } }).done;
    const [firstDelay, secondDelay] = getLedgerEntries("visibilityChanged").map(({ seconds }) => seconds);
    expect(firstDelay).toBe(13);
    expect(secondDelay).toBeGreaterThanOrEqual(10);
    expect(secondDelay).toBeLessThanOrEqual(20);
    expect(consoleError).toHaveBeenCalledWith(expect.stringContaining("backoff function failed"));
  });

  test("RetryAfter sets the delay, and does not count as a failure for maxReceives", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const options = { maxReceives: 1, deadLetter: await seedQueue([], { name: "dead" }), stopAfter: { jobs: 2 } };
    const counts = await startTestWorker(await seedQueue(["job"]), createFailingHandler(new RetryAfter(77)), options)
      .done;
    expect(counts).toMatchObject({ postponed: 2, failed: 0, deadLettered: 0 });
    expect(getLedgerEntries("received").map(({ atMs }) => Math.round(atMs / 1000))).toEqual([0, 77]);
  });

  test("RetryAfter is not logged, even on the last receive", async () => {
    const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
    const queue = await (await createTestEnvironment()).seedQueue(["job"], {
      deadLetter: true,
      maxReceives: 1,
    });
    const counts = await startWorker(queue, createFailingHandler(new RetryAfter(1)), { stopAfter: { jobs: 2 } }).done;
    expect(counts).toMatchObject({ postponed: 2, failed: 0 });
    expect(consoleError).not.toHaveBeenCalled();
  });

  test.each([undefined, null, Symbol("odd"), Object.create(null)])(
    "a thrown non-Error value (%#) is an ordinary failure",
    async (thrownValue) => {
      const { seedQueue, startTestWorker } = await createTestEnvironment();
      expect(
        await startTestWorker(await seedQueue(["job"]), createFailingHandler(thrownValue), { stopAfter: { jobs: 1 } })
          .done,
      ).toMatchObject({
        failed: 1,
      });
    },
  );

  test.each(["FatalError", "PermanentError", "RetryAfter"])(
    "another library's %s is an ordinary failure",
    async (name) => {
      const { seedQueue, startTestWorker } = await createTestEnvironment();
      const options = { deadLetter: await seedQueue([], { name: "dead" }), backoff: () => 7, stopAfter: { jobs: 1 } };
      const worker = startTestWorker(
        await seedQueue(["job"]),
        createFailingHandler(Object.assign(new Error("third-party"), { name })),
        options,
      );
      await worker.done;
      expect(worker.emitted.failed).toMatchObject([{ retryInSeconds: 7 }]);
    },
  );

  test("an error class from another copy of this package is recognized", async () => {
    const moduleCopy = createRequire(import.meta.url)("../../dist/index.cjs");
    expect(moduleCopy.RetryAfter).not.toBe(RetryAfter);
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), createFailingHandler(new moduleCopy.RetryAfter(5)), {
      stopAfter: { jobs: 1 },
    });
    expect(await worker.done).toMatchObject({ postponed: 1 });
  });

  test("FatalError releases the message and stops the worker", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(5));
    await expect(startTestWorker(queue, createFailingHandler(new FatalError("no ffmpeg"))).done).rejects.toThrow(
      "no ffmpeg",
    );
    expect(getLedgerEntries("received")).toHaveLength(1);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 5 });
  });
});

describe("dead letters", () => {
  test("the redrive policy determines isLastAttempt, and SQS moves the message immediately", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"], { deadLetter: true, maxReceives: 3 }), failJob);
    await waitForEvent(worker, "failed", 3);
    await clock.advanceSeconds(1);
    expect(worker.emitted.started.map(({ job }) => job.isLastAttempt)).toEqual([false, false, true]);
    expect(getBodies(getLedgerEntries("deadLettered"))).toEqual(["job"]);
    expect(getLedgerEntries("deleted")).toEqual([]);
  });

  test("with maxReceives, the worker sends a copy with the reason and source, then deletes the original", async () => {
    const { seedQueue, startTestWorker, local } = await createTestEnvironment();
    const [queue, deadLetter] = [await seedQueue([]), await seedQueue([], { name: "dead" })];
    const text = '{ "id": 9007199254740993 }';
    await queue.send(text, { attributes: { n: 5, b: Buffer.of(7) } });
    const handler = createFailingHandler(new Error("bad \0 codec"));
    const worker = startTestWorker(queue, handler, { maxReceives: 2, deadLetter, stopAfter: { jobs: 2 } });
    expect(await worker.done).toMatchObject({ failed: 2, deadLettered: 1 });

    expect(local.ledger.slice(-2)).toMatchObject([
      { event: "sent", queue: "dead" },
      { event: "deleted", queue: "jobs" },
    ]);
    expect(worker.emitted.deadLettered).toMatchObject([{ queue: "dead", job: { text } }]);
    const [deadLetterMessage] = await deadLetter.peek();
    expect(deadLetterMessage.text).toBe(text);
    expect(deadLetterMessage.attributes).toEqual({
      n: 5,
      b: Buffer.of(7),
      "sqs-crew.reason": "bad \uFFFD codec",
      "sqs-crew.source": await queue.url(),
    });
    expect((await deadLetter.redrive()).moved).toBe(1);
    expect((await queue.peek())[0].attributes).toEqual({ n: 5, b: Buffer.of(7) });
  });

  test.each([
    ["ten attributes", "x", 10, {}, 10],
    ["nine attributes", "x", 9, {}, 10],
    ["a body of 1 MiB", "x".repeat(1_048_576), 0, {}, 0],
    ["a body at the dead-letter queue's size limit", "x".repeat(1024), 0, { MaximumMessageSize: "1024" }, 0],
  ])("a message with %s is moved intact", async (_, body, attributeCount, queueAttributes, expectedCount) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const [queue, deadLetter] = [
      await seedQueue([]),
      await seedQueue([], { name: "dead", attributes: queueAttributes }),
    ];
    const attributes = Object.fromEntries(createBodies(attributeCount).map((name) => [name, name]));
    await queue.send(body, { attributes });
    await startTestWorker(queue, createFailingHandler(new PermanentError("no")), { deadLetter, stopAfter: { jobs: 1 } })
      .done;
    const [deadLetterMessage] = await deadLetter.peek();
    expect(deadLetterMessage).toMatchObject({ text: body, attributes });
    expect(Object.keys(deadLetterMessage.attributes)).toHaveLength(expectedCount);
  });

  test("PermanentError moves the message to the redrive policy's target immediately", async () => {
    const { seedQueue, sqs, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(["job"], { deadLetter: true });
    await startTestWorker(queue, createFailingHandler(new PermanentError("corrupt")), { stopAfter: { jobs: 1 } }).done;
    expect(await sqs.queue("jobs-dead").peek()).toMatchObject([{ text: "job", deadLetter: { reason: "corrupt" } }]);
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  });

  test("PermanentError without a dead-letter queue is retried", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), createFailingHandler(new PermanentError("corrupt")), {
      stopAfter: { jobs: 2 },
    });
    await worker.done;
    expect(getLedgerEntries("deleted")).toEqual([]);
    expect(worker.emitted.failed[0].summary).toContain("until SQS expires it");
  });

  test("if the copy fails, the original is retained and is moved on a later attempt", async () => {
    let isSendAllowed = false;
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment({
      allow: (action, queue) => queue !== "dead" || action !== "SendMessage" || isSendAllowed,
    });
    const deadLetter = await seedQueue([], { name: "dead" });
    const worker = startTestWorker(await seedQueue(["job"]), failJob, {
      maxReceives: 1,
      deadLetter,
      stopAfter: { jobs: 2 },
    });
    expect((await waitForEvent(worker, "error")).message).toMatch(/could not be moved to dead.*sqs:SendMessage/);
    expect(getLedgerEntries("deleted")).toEqual([]);
    isSendAllowed = true;
    expect(await worker.done).toMatchObject({ deadLettered: 1 });
  });

  test("receives without a failure do not dead-letter a job that then succeeds", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const [queue, deadLetter] = [await seedQueue(["job"]), await seedQueue([], { name: "dead" })];
    for (let peekCount = 0; peekCount < 3; peekCount++) await queue.peek();
    const counts = await startTestWorker(queue, () => {}, { maxReceives: 2, deadLetter, stopAfter: { jobs: 1 } }).done;
    expect(counts).toMatchObject({ succeeded: 1, deadLettered: 0 });
  });

  test("a dead-letter queue that is missing, or is the source queue, stops the worker at startup", async () => {
    const { seedQueue, sqs, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    await expect(startTestWorker(queue, failJob, { deadLetter: sqs.queue("typo") }).done).rejects.toThrow(
      "on typo failed",
    );
    await expect(startTestWorker(queue, failJob, { deadLetter: sqs.queue("jobs") }).done).rejects.toThrow(
      "another queue",
    );
    expect(getLedgerEntries("received")).toEqual([]);
  });
});
