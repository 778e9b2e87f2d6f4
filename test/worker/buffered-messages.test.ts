import { describe, expect, test } from "vitest";
import { FatalError } from "../../src/index.js";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  failEntries,
  getBodies,
  startStubServer,
  waitForEvent,
} from "../support/test-environment.js";

describe("a waiting message on its last receive", () => {
  const ONE_RECEIVE = { deadLetter: true, maxReceives: 1 };

  /** Starts a worker that prefetches during 100 short jobs, and then calls `runLaterJob` for each remaining job. */
  async function startPrefetchingWorker(runLaterJob) {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(1500), ONE_RECEIVE);
    let startedCount = 0;
    const worker = startTestWorker(
      queue,
      () => (++startedCount > 100 ? runLaterJob(clock) : clock.advanceSeconds(0.001)),
      {
        concurrency: 3,
      },
    );
    return { worker, clock };
  }

  test("is retained regardless of how long it waits for a slot", async () => {
    const { worker, clock } = await startPrefetchingWorker((clock) => clock.advanceSeconds(60));
    await clock.advanceSeconds(40);
    expect(worker.stats().released).toBe(0);
    expect(worker.stats().waiting).toBeGreaterThan(0);
  });

  test("is retained when the circuit breaker opens", async () => {
    const { worker } = await startPrefetchingWorker((clock) =>
      clock.advanceSeconds(0.001).then(() => Promise.reject(new Error("no"))),
    );
    await waitForEvent(worker, "error");
    expect(worker.stats()).toMatchObject({ released: 0, waiting: expect.toSatisfy((count) => count > 0) });
  });

  test("is not run after a fatal error", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["fatal"], ONE_RECEIVE);
    const handler = () => clock.advanceSeconds(40).then(() => Promise.reject(new FatalError("no disk")));
    const worker = startTestWorker(queue, handler, { concurrency: 2 });
    const rejectionAssertion = expect(worker.done).rejects.toThrow("no disk");
    await clock.advanceSeconds(41);
    await queue.send("late");
    await rejectionAssertion;
    expect(getBodies(worker.emitted.started)).toEqual(["fatal"]);
    expect(worker.stats().released).toBe(2);
  });
});

describe("a message that waits in its FIFO group", () => {
  test("does not start before it is decoded, even at the head of the group", async () => {
    const { seedQueue, sqs, startTestWorker, clock } = await createTestEnvironment();
    await seedQueue(createBodies(2, "a"), { name: "jobs.fifo" });
    const schema = createSchema((body) => body === "a0" || clock.advanceSeconds(3));
    const worker = startTestWorker(sqs.queue("jobs.fifo", { format: "text", schema }), () => {}, { concurrency: 2 });
    await clock.advanceSeconds(4);
    const startTimes = worker.emitted.started.map(({ job, atMs }) => `${job.body}@${Math.round(atMs / 1000)}`);
    expect(startTimes).toEqual(["a0@0", "a1@3"]);
  });

  test("is released as soon as the running job loses its lease", async () => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment({ shortRepliesBelow: 0 });
    await seedQueue(createBodies(3, "a"), { name: "jobs.fifo" });
    let runningReceipt = "";
    const isRunning = ({ ReceiptHandle }) => ReceiptHandle === runningReceipt;
    const { endpoint } = await startStubServer(
      (request) =>
        request.action === "ChangeMessageVisibilityBatch"
          ? failEntries(request, isRunning, { Code: "ReceiptHandleIsInvalid", SenderFault: true })
          : request.forward(),
      local.endpoint,
    );
    const handler = ({ receipt }) => {
      runningReceipt = receipt;
      return clock.advanceSeconds(20);
    };
    const worker = startTestWorker(connect({ endpoint }).queue("jobs.fifo", { format: "text" }), handler, {
      concurrency: 3,
    });
    await waitForEvent(worker, "leaseLost");
    expect(worker.stats()).toMatchObject({ running: 1, waiting: 0, released: 2 });
  });
});
