import { pino } from "pino";
import { describe, expect, test, vi } from "vitest";
import { isolated } from "../../dist/index.js";
import {
  idempotent,
  memoryStore,
  PermanentError,
  RetryAfter,
  Sqs,
  startBatchWorker,
  startWorker,
} from "../../src/index.js";
import { lambdaHandler } from "../../src/lambda/index.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";
import { createTestEnvironment, waitForAbort } from "../support/test-environment.js";
import { createPinoLogger } from "./support.js";

const ONE_JOB = { stopAfter: { jobs: 1 } };

async function createLoggedQueue(level = "info", queueSettings = {}) {
  const { logger, entries } = createPinoLogger(level);
  const environment = await createTestEnvironment({}, { logger });
  const queue = await environment.sqs.createQueue("jobs", queueSettings);
  const { id } = await queue.send(1);
  return { ...environment, queue, id, logger, entries, stderr: vi.spyOn(console, "error").mockReturnValue() };
}

describe.each([
  ["a worker", ({ queue }, handler, options) => startWorker(queue, handler, { ...ONE_JOB, ...options }).done],
  [
    "a batch worker",
    ({ queue }, handler, options) =>
      startBatchWorker(queue, ([job]) => Promise.try(handler, job).catch((error) => job.fail(error)), {
        ...ONE_JOB,
        size: 1,
        ...options,
      }).done,
  ],
  [
    "Lambda",
    async ({ queue, sqs }, handler, options) =>
      lambdaHandler(handler, { sqs, reportBatchItemFailures: true, ...options })(await receiveLambdaEvent(queue, 60)),
  ],
])("%s", (_, runJob) => {
  test("logs a failure with its error and the job's id, and writes nothing to standard error", async () => {
    const environment = await createLoggedQueue();
    const error = Object.assign(new RangeError("100% too tall"), { height: 9 });
    await runJob(environment, () => Promise.reject(error), { backoff: () => 7 });
    expect(environment.entries).toMatchObject([
      {
        level: "error",
        event: "failed",
        jobId: environment.id,
        queue: "jobs",
        attempt: 1,
        retryInSeconds: 7,
        msg: expect.stringContaining("failed on attempt 1: 100% too tall"),
        err: { type: "RangeError", message: error.message, stack: error.stack, height: 9 },
      },
    ]);
    expect(environment.stderr).not.toHaveBeenCalled();
  });

  test.each([
    ["info", []],
    ["debug", ["started", "succeeded"]],
  ])("at the level %s, logs %j for a job that succeeds", async (level, events) => {
    const environment = await createLoggedQueue(level);
    await runJob(environment, () => {});
    expect(environment.entries).toMatchObject(events.map((event) => ({ event, jobId: environment.id })));
  });

  test("logs a postponement as information", async () => {
    const environment = await createLoggedQueue();
    await runJob(environment, () => Promise.reject(new RetryAfter(5)));
    expect(environment.entries).toMatchObject([{ level: "info", event: "postponed", retryInSeconds: 5 }]);
  });

  test("logs the move to the dead-letter queue", async () => {
    const environment = await createLoggedQueue("info", { deadLetter: "dead" });
    await runJob(environment, () => Promise.reject(new PermanentError("corrupt")));
    expect(environment.entries).toMatchObject([
      { event: "failed" },
      { event: "deadLettered", jobId: environment.id, deadLetterQueue: "dead" },
    ]);
  });

  test("prefers its own logger to the client's", async () => {
    const environment = await createLoggedQueue();
    const { logger, entries } = createPinoLogger();
    await runJob(environment, () => Promise.reject(new Error("no")), { logger });
    expect([entries.length, environment.entries.length]).toEqual([1, 0]);
  });

  test("logs no secret from an error, its cause or its fields", async () => {
    const environment = await createLoggedQueue();
    const url = "https://bucket.example/a?X-Amz-Signature=0123abcd";
    const error = Object.assign(new Error(url, { cause: new Error(url) }), { config: { url } });
    await runJob(environment, () => Promise.reject(error));
    expect(environment.entries[0].err.config.url).toBe("https://bucket.example/a?X-Amz-Signature=[redacted]");
    expect(JSON.stringify(environment.entries)).not.toContain("0123abcd");
  });

  test("logs the error of a backoff function with the job's id", async () => {
    const environment = await createLoggedQueue();
    await runJob(environment, () => Promise.reject(new Error("no")), { backoff: () => -1 });
    expect(environment.entries[0]).toMatchObject({ jobId: environment.id, err: { type: "RangeError" } });
  });
});

test("a disabled level costs no call of the logger", async () => {
  const { queue, logger } = await createLoggedQueue();
  const debug = vi.spyOn(logger, "debug");
  await startWorker(queue, () => {}, ONE_JOB).done;
  expect(debug).not.toHaveBeenCalled();
});

test("a listener does not replace the logger, and its error is logged with the job's id", async () => {
  const { queue, id, entries } = await createLoggedQueue();
  await startWorker(queue, () => Promise.reject(new Error("no")), ONE_JOB).on("failed", () => JSON.parse("{")).done;
  expect(entries).toMatchObject([
    { jobId: id, err: { type: "SyntaxError" } },
    { jobId: id, event: "failed" },
  ]);
});

test("an interrupted job is logged", async () => {
  const { queue, id, entries } = await createLoggedQueue();
  const worker = startWorker(queue, (job) => Promise.all([waitForAbort(job), void worker.stop({ graceSeconds: 0 })]));
  await worker.done;
  expect(entries).toMatchObject([{ level: "warn", event: "interrupted", jobId: id, err: { code: "Shutdown" } }]);
});

test("a dead letter that cannot be sent is logged with the job's id", async () => {
  const { sqs, queue, id, entries } = await createLoggedQueue();
  const deadLetter = await sqs.createQueue("dead");
  const handler = () => sqs.deleteQueue(deadLetter).then(() => Promise.reject(new PermanentError("corrupt")));
  await startWorker(queue, handler, { ...ONE_JOB, deadLetter }).done;
  expect(entries[1]).toMatchObject({ event: "error", jobId: id, msg: expect.stringContaining("QueueDoesNotExist") });
});

test("the outage of an idempotency store is logged with the job's id", async () => {
  const { queue, id, entries, clock } = await createLoggedQueue();
  const store = memoryStore({ clock });
  vi.spyOn(store, "swap").mockRejectedValueOnce(new Error("connection reset"));
  await startWorker(queue, idempotent(vi.fn(), { store, key: () => "a", clock }), ONE_JOB).done;
  expect(entries).toMatchObject([{ level: "warn", jobId: id, err: { message: "connection reset" } }]);
});

test("a warning from the process of an isolated handler is logged by the worker", async () => {
  const { logger, entries } = createPinoLogger("info");
  // On the virtual clock, the lease could expire while the process starts.
  const { sqs } = await createTestEnvironment({ clock: undefined }, { clock: undefined, logger });
  const queue = await sqs.createQueue("jobs");
  const { id } = await queue.send(1);
  await startWorker(queue, isolated(new URL("./unreliable-store-handler.js", import.meta.url)), ONE_JOB).done;
  expect(entries).toMatchObject([{ level: "warn", jobId: id, err: { message: "connection reset" } }]);
});

test("the errors of afterSend and onProgress are logged", async () => {
  const { sqs, entries } = await createLoggedQueue();
  await sqs.queue("jobs", { afterSend: () => JSON.parse("{") }).sendAll([1], { onProgress: () => JSON.parse("{") });
  expect(new Set(entries.map(({ msg }) => msg.split(" ")[0]))).toEqual(new Set(["afterSend", "onProgress"]));
});

test("if the logger throws, the entry goes to standard error and the job is settled", async () => {
  const { queue, stderr } = await createLoggedQueue("info", { deadLetter: "dead" });
  const logger = pino({}, { write: () => JSON.parse("{") });
  const worker = startWorker(queue, () => Promise.reject(new PermanentError("corrupt")), { ...ONE_JOB, logger });
  expect(await worker.done).toMatchObject({ deadLettered: 1 });
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(/corrupt.*not logged/));
});

test.each([null, console.log, { error() {} }])("the logger %o is rejected", (logger) => {
  const expected = "logger must have the methods debug, info, warn, error";
  expect(() => new Sqs({ logger })).toThrow(expected);
  expect(() => startWorker(new Sqs().queue("jobs"), () => {}, { logger })).toThrow(expected);
  expect(() => lambdaHandler(() => {}, { logger })).toThrow(expected);
});

test("if an async logger rejects, the entry goes to standard error", async () => {
  const { queue, stderr } = await createLoggedQueue();
  const reject = () => Promise.reject(new Error("collector is down"));
  const logger = { debug: reject, info: reject, warn: reject, error: reject };
  await startWorker(queue, () => Promise.reject(new Error("too tall")), { ...ONE_JOB, logger }).done;
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(/too tall.*not logged: collector is down/));
});
