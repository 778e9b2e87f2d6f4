import { AsyncLocalStorage } from "node:async_hooks";
import { describe, expect, test } from "vitest";
import { PermanentError, startWorker } from "../../src/index.js";
import "../../src/queue/scan/peek.js";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

describe("a job's disposition", () => {
  test.each([
    ["serialises it", (job) => JSON.stringify(job)],
    ["spreads it", (job) => ({ ...job })],
    ["listens to its signal", (job) => job.signal.addEventListener("abort", () => {})],
    ["overwrites its fields", (job) => Object.assign(job, { receipt: "junk", body: "junk" })],
  ])("is not changed by a listener that %s", async (_, accessJob) => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const handler = (job) => clock.advanceSeconds(8).then(() => expect(job.body).toBe("job"));
    const worker = startTestWorker(queue, handler, { timeoutSeconds: 5, stopAfter: { jobs: 1 } });
    for (const name of ["started", "succeeded"]) worker.on(name, ({ job }) => accessJob(job));
    expect(await worker.done).toMatchObject({ succeeded: 1, failed: 0 });
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
    expect(worker.emitted.started[0].job.signal.reason.code).toBe("Timeout");
  });

  test("is not changed by a handler that logs its job as JSON", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    let serializedJob = "";
    const handler = (job) => {
      serializedJob = JSON.stringify(job);
      return clock.advanceSeconds(8);
    };
    const counts = await startTestWorker(await seedQueue(["job"]), handler, {
      timeoutSeconds: 5,
      stopAfter: { jobs: 1 },
    }).done;
    expect(counts.succeeded).toBe(1);
    expect(JSON.parse(serializedJob)).toMatchObject({ body: "job", receiveCount: 1 });
  });

  test("and its dead-letter copy are not changed by a listener that redacts the failed event", async () => {
    const { seedQueue, startTestWorker, sqs } = await createTestEnvironment();
    const queue = await seedQueue([], { deadLetter: true });
    await queue.send("secret", { attributes: { token: "kept" } });
    const worker = startTestWorker(queue, () => Promise.reject(new PermanentError("why")), { stopAfter: { jobs: 1 } });
    worker.on("failed", ({ job, error }) => {
      job.text = job.receipt = job.rawAttributes.token.StringValue = error.message = "redacted";
    });
    await worker.done;
    expect(getActualDepth(queue)).toMatchObject(EMPTY_STATS);
    expect(await sqs.queue("jobs-dead").peek()).toMatchObject([
      { text: "secret", attributes: { token: "kept" }, deadLetter: { reason: "why" } },
    ]);
  });
});

describe("async context", () => {
  test.each([1, 3])(
    "at concurrency %i, each job starts in the worker's context, and its listeners run in the job's",
    async (concurrency) => {
      const { seedQueue, sqs, clock } = await createTestEnvironment({ latencyMs: 10 });
      await seedQueue(createBodies(30));
      const storage = new AsyncLocalStorage();
      const observed = { workerContexts: new Set(), mismatchedBodies: [], matchCount: 0 };
      const recordWorkerContext = () => void observed.workerContexts.add(storage.getStore());
      const handler = async ({ body }) => {
        recordWorkerContext();
        storage.enterWith(body);
        await clock.advanceSeconds(0.001);
        if (body.endsWith("7")) throw new Error("no");
      };
      const queue = sqs.queue("jobs", { format: "text", schema: createSchema(recordWorkerContext) });
      const worker = storage.run("worker", () => startWorker(queue, handler, { concurrency, stopAfter: { jobs: 30 } }));
      for (const name of ["succeeded", "failed"]) {
        worker.on(name, ({ job }) =>
          storage.getStore() === job.body ? observed.matchCount++ : observed.mismatchedBodies.push(job.body),
        );
      }
      worker.on("busy", () => storage.enterWith("busy")).on("idle", recordWorkerContext);
      await worker.done;
      expect(observed).toEqual({ workerContexts: new Set(["worker"]), mismatchedBodies: [], matchCount: 30 });
    },
  );

  test("a context set by a started listener propagates to the handler and to leaseLost listeners", async () => {
    const { seedQueue, startTestWorker, local } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    local.setFaults({ serverError: 1, actions: ["ChangeMessageVisibilityBatch"] });
    const storage = new AsyncLocalStorage();
    const contexts = [];
    const recordContext = () => contexts.push(storage.getStore());
    const worker = startTestWorker(queue, (job) => recordContext() && waitForAbort(job), { stopAfter: { jobs: 1 } });
    worker.on("started", ({ job }) => storage.enterWith(job.body)).on("leaseLost", recordContext);
    await waitForEvent(worker, "leaseLost");
    expect(contexts).toEqual(["job", "job"]);
  });
});
