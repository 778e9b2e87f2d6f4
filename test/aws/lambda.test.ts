import { build } from "esbuild";
import { describe, expect, test, vi } from "vitest";
import { FatalError, lambdaHandler, PermanentError, RetryAfter } from "../../src/lambda/index.js";
import { createS3Event, createSnsEvent, S3_TEST_EVENT } from "../support/events.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  waitForAbort,
} from "../support/test-environment.js";
import { createLargeBody, createS3Environment } from "./support.js";

const createFailingHandler =
  (errors) =>
  ({ body }) =>
    errors[body] && Promise.reject(errors[body]);

async function createLambdaEnvironment(bodies, settings, serverOptions) {
  const environment = await createTestEnvironment(serverOptions);
  const queue = await environment.seedQueue(bodies, settings);
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const invokeLambda = async (handler, options, seconds = 60) => {
    const event = await receiveLambdaEvent(queue, 5000);
    const handleEvent = lambdaHandler(handler, {
      sqs: environment.sqs,
      format: "text",
      backoff: () => 100,
      ...options,
    });
    const { batchItemFailures } = await handleEvent(event, { getRemainingTimeInMillis: () => seconds * 1000 });
    return batchItemFailures.map(
      ({ itemIdentifier }) => event.Records.find(({ messageId }) => messageId === itemIdentifier).body,
    );
  };
  const receiveBodiesAfter = async (seconds) => {
    await environment.clock.advanceSeconds(seconds);
    return (await queue.receive({ max: 10, waitSeconds: 1, visibilitySeconds: 5000 })).map(({ text }) => text).sort();
  };
  return {
    ...environment,
    queue,
    invokeLambda,
    receiveBodiesAfter,
    getLogOutput: () => consoleError.mock.calls.join("\n"),
  };
}

test("when all jobs succeed, it makes no request, leaks no timer, and runs at the full concurrency", async () => {
  const { seedQueue, sqs, local, clock } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(5));
  await queue.send("last", { attributes: { n: 7, bytes: Buffer.of(1) } });
  const event = await receiveLambdaEvent(queue, 5000);
  const initialRequests = { ...local.counts().requests };
  const initialTimerCount = clock.getPendingTimerCount();
  const startMs = clock.monotonicMs();
  const jobs = [];
  const handleEvent = lambdaHandler((job) => clock.advanceSeconds(1, jobs.push(job)), {
    sqs,
    format: "text",
    concurrency: 2,
  });
  expect(await handleEvent(event)).toEqual({ batchItemFailures: [] });
  expect(local.counts().requests).toEqual(initialRequests);
  expect(clock.monotonicMs() - startMs).toBe(3000);
  expect(clock.getPendingTimerCount()).toBeLessThanOrEqual(initialTimerCount);
  expect(jobs.at(-1)).toMatchObject({
    body: "last",
    queue: "jobs",
    receiveCount: 1,
    attributes: { n: 7, bytes: Buffer.of(1) },
  });
});

describe("a failure", () => {
  const errors = { bad: new Error("no codec"), later: new RetryAfter(300) };

  test("causes the handler to delete the successful messages and then throw", async () => {
    const { invokeLambda, getLedgerEntries, receiveBodiesAfter, getLogOutput } = await createLambdaEnvironment([
      "a",
      "bad",
      "later",
      "b",
    ]);
    await expect(invokeLambda(createFailingHandler(errors))).rejects.toMatchObject({
      message: "2 of 4 jobs did not succeed, and will be redelivered.",
      cause: errors.bad,
    });
    expect(getBodies(getLedgerEntries("deleted")).sort()).toEqual(["a", "b"]);
    expect(await receiveBodiesAfter(90)).toEqual([]);
    expect(await receiveBodiesAfter(20)).toEqual(["bad"]);
    expect(await receiveBodiesAfter(200)).toEqual(["later"]);
    expect(getLogOutput()).toMatch(/^sqs-crew: job \S+ failed on attempt 1: no codec. Next attempt in 100 s.$/);
  });

  test("is listed with reportBatchItemFailures, and Lambda deletes the rest", async () => {
    const { invokeLambda, getLedgerEntries } = await createLambdaEnvironment(["a", "bad", "later", "invalid"]);
    const options = { reportBatchItemFailures: true, schema: createSchema((body) => body !== "invalid") };
    expect(await invokeLambda(createFailingHandler(errors), options)).toEqual(["bad", "later", "invalid"]);
    expect(getLedgerEntries("deleted")).toEqual([]);
  });

  test("stops its FIFO group, and no other", async () => {
    const { invokeLambda, clock, getLedgerEntries, receiveBodiesAfter } = await createLambdaEnvironment(
      ["a1", "a2", "a3", "b1", "b2"],
      {
        name: "jobs.fifo",
      },
    );
    const executedBodies = [];
    const handler = async ({ body }) => {
      await clock.advanceSeconds(body.endsWith("1") ? 2 : 1);
      executedBodies.push(body);
      if (body === "a2") throw errors.bad;
    };
    await expect(invokeLambda(handler, { concurrency: 5 })).rejects.toThrow("2 of 5");
    expect(executedBodies).toEqual(["a1", "b1", "a2", "b2"]);
    expect(getBodies(getLedgerEntries("deleted")).sort()).toEqual(["a1", "b1", "b2"]);
    expect(await receiveBodiesAfter(50)).toEqual([]);
    expect(await receiveBodiesAfter(60)).toEqual(["a2", "a3"]);
  });

  test("that is permanent dead-letters the message with its reason, and its FIFO group continues", async () => {
    const { invokeLambda, sqs } = await createLambdaEnvironment(["a1", "a2"], { name: "jobs.fifo", deadLetter: true });
    expect(await invokeLambda(createFailingHandler({ a1: new PermanentError("no such file") }))).toEqual([]);
    expect(await sqs.queue("jobs-dead.fifo").receive()).toMatchObject([
      { text: "a1", deadLetter: { reason: "no such file" } },
    ]);
  });

  test("that is permanent is retried if there is no dead-letter queue", async () => {
    const { invokeLambda } = await createLambdaEnvironment(["a"]);
    expect(
      await invokeLambda(createFailingHandler({ a: new PermanentError("no") }), { reportBatchItemFailures: true }),
    ).toEqual(["a"]);
  });

  test("loses no message when SQS rejects every request", async () => {
    let isDenied = false;
    const { invokeLambda, queue, getLogOutput } = await createLambdaEnvironment(
      ["a", "bad", "dead"],
      { deadLetter: true },
      { allow: () => !isDenied },
    );
    const handler = (job) => {
      isDenied = true;
      return createFailingHandler({ ...errors, dead: new PermanentError("no") })(job);
    };
    await expect(invokeLambda(handler)).rejects.toThrow(/^2 of 3 .* 1 finished but could not be deleted/);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, inFlight: 3 });
    for (const action of ["DeleteMessage", "ChangeMessageVisibility", "GetQueueAttributes"])
      expect(getLogOutput()).toContain(`sqs:${action}`);
  });

  test("that is fatal starts no more jobs, and is thrown in either mode", async () => {
    const { invokeLambda, getLedgerEntries, queue } = await createLambdaEnvironment(["a", "fatal", "b"]);
    const fatal = new FatalError("no disk");
    await expect(invokeLambda(createFailingHandler({ fatal }), { reportBatchItemFailures: true })).rejects.toBe(fatal);
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["a"]);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, inFlight: 2 });
  });
});

describe("before the function's timeout", () => {
  test("it aborts running jobs, abandons those that ignore the abort, and releases unstarted ones", async () => {
    const { invokeLambda, clock, getLedgerEntries, receiveBodiesAfter, getLogOutput } = await createLambdaEnvironment([
      "quick",
      "polite",
      "deaf",
      "unrun",
    ]);
    const startMs = clock.monotonicMs();
    let abortCode = null;
    let abortedAfterMs = null;
    const handlersByBody = {
      quick: () => {},
      deaf: () => new Promise(() => {}),
      async polite(job) {
        await waitForAbort(job);
        abortCode = job.signal.reason.code;
        abortedAfterMs = clock.monotonicMs() - startMs;
      },
    };
    await expect(invokeLambda((job) => handlersByBody[job.body](job), { concurrency: 2 })).rejects.toThrow("3 of 4");
    expect(abortCode).toBe("Timeout");
    expect(abortedAfterMs).toBe(50_000);
    expect(clock.monotonicMs() - startMs).toBe(53_000);
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["quick"]);
    expect(await receiveBodiesAfter(0)).toEqual(["unrun"]);
    expect(await receiveBodiesAfter(200)).toEqual(["polite"]);
    expect(getLogOutput()).toContain("did not end when it was aborted");
  });

  test("it returns even if SQS does not respond", async () => {
    const { seedQueue, connect, clock } = await createTestEnvironment({ latencyMs: 10_000 });
    const event = await receiveLambdaEvent(await seedQueue(["a"]));
    vi.spyOn(console, "error").mockImplementation(() => {});
    const handleEvent = lambdaHandler(createFailingHandler({ a: new Error("no") }), {
      sqs: connect(),
      format: "text",
      reportBatchItemFailures: true,
    });
    const startMs = clock.monotonicMs();
    expect((await handleEvent(event, { getRemainingTimeInMillis: () => 3000 })).batchItemFailures).toHaveLength(1);
    expect(clock.monotonicMs() - startMs).toBe(2925);
  });
});

test("a deferred job is requeued, not run", async () => {
  const { invokeLambda, queue, clock } = await createLambdaEnvironment([]);
  await queue.send("a", { runAt: new Date(clock.epochMs() + 1_000_000) });
  const handler = vi.fn();
  await clock.advanceSeconds(900);
  expect(await invokeLambda(handler)).toEqual([]);
  expect(handler).toHaveBeenCalledTimes(0);
  expect(getActualDepth(queue).delayed).toBe(1);
  await clock.advanceSeconds(105);
  expect(await invokeLambda(handler)).toEqual([]);
  expect(handler).toHaveBeenCalledTimes(1);
});

test("it decodes envelopes, and runs no job for S3's test event", async () => {
  const { invokeLambda } = await createLambdaEnvironment([S3_TEST_EVENT, createSnsEvent(createS3Event("a+b"))]);
  const bodies = [];
  expect(await invokeLambda(({ body }) => bodies.push(body), { envelope: "s3", format: "json" })).toEqual([]);
  expect(bodies).toMatchObject([[{ key: "a b" }]]);
});

test("it downloads large bodies, and deletes an object only after its message", async () => {
  const { queue, raw, sqs, s3, largeBodies, getLedgerEntries } = await createS3Environment({
    bodies: { deleteAfterSuccess: true },
  });
  await queue.send(createLargeBody("a"));
  const operations = [];
  s3.intercept = ({ method }) => void operations.push(`${method} after ${getLedgerEntries("deleted").length}`);
  await lambdaHandler(({ body }) => operations.push(body), { sqs, format: "text", largeBodies })(
    await receiveLambdaEvent(raw, 5000),
  );
  expect(operations).toEqual(["GET after 0", createLargeBody("a"), "DELETE after 1"]);
  expect(s3.objects.size).toBe(0);
});

test("it does not delete an object that contains an SNS notification, which other queues may reference", async () => {
  const { queue, raw, sqs, s3, largeBodies } = await createS3Environment({ bodies: { deleteAfterSuccess: true } });
  await queue.send(createSnsEvent(createLargeBody("a")));
  const bodies = [];
  const options = { sqs, format: "text", envelope: "sns", largeBodies };
  await lambdaHandler(({ body }) => bodies.push(body), options)(await receiveLambdaEvent(raw, 5000));
  expect(bodies).toEqual([createLargeBody("a")]);
  expect(s3.objects.size).toBe(1);
});

test("invalid options and non-SQS events are rejected", async () => {
  expect(() => lambdaHandler(() => {}, { reportBatchItemFailures: "false" })).toThrow("must be true or false");
  expect(() => lambdaHandler(() => {}, { envelope: "kinesis" })).toThrow("envelope must be one of");
  expect(() => lambdaHandler(() => {}, { maxReceives: 3 })).toThrow("Unknown lambdaHandler option");
  expect(() => lambdaHandler((_event, _context, _callback) => {})).toThrow("second parameter");
  for (const event of [{}, null, JSON.parse(createS3Event("a"))])
    await expect(lambdaHandler(() => {})(event)).rejects.toThrow("not an SQS event");
});

test("its entry point imports neither the worker nor the S3 client", async () => {
  const options = {
    entryPoints: ["src/lambda/index.ts"],
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
  };
  const { metafile } = await build({ ...options, write: false, metafile: true, external: ["./own-fetch.js"] });
  const files = Object.keys(metafile.inputs);
  expect(files).toContain("src/job/job-execution.ts");
  expect(files.filter((file) => /^src\/(worker|handlers|monitor|aws\/s3)/.test(file))).toEqual([]);
});
