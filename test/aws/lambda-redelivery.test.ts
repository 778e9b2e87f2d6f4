// What happens over many invocations of one function, behind a simulated SQS trigger.
import { beforeEach, expect, test, vi } from "vitest";
import { idempotent, memoryStore } from "../../src/index.js";
import { FatalError, lambdaHandler, PermanentError, RetryAfter } from "../../src/lambda/index.js";
import { receiveLambdaEvent, runTrigger } from "../support/lambda-trigger.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  startStubServer,
  waitForAbort,
} from "../support/test-environment.js";

const createContext = (seconds) => ({ getRemainingTimeInMillis: () => seconds * 1000 });
beforeEach(() => {
  vi.spyOn(console, "error").mockImplementation(() => {});
});

/** Invokes the function until its queue is empty, and resolves to the bodies in the dead-letter queue. */
async function runUntilEmpty({ sqs, clock, local }, queue, handler, options) {
  const handleEvent = lambdaHandler(handler, { sqs, format: "text", backoff: () => 1, ...options });
  const isEmpty = () => Object.values(getActualDepth(queue)).every((count) => count === 0);
  while (!isEmpty() && clock.monotonicMs() < 20_000_000) await runTrigger(queue, handleEvent, 40);
  expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  return getBodies(
    local.ledger.filter(
      ({ event, queue: name }) => event === "deadLettered" || (event === "sent" && /dead/.test(name)),
    ),
  );
}

test.each([true, false])(
  "FIFO jobs after a poison job run (reportBatchItemFailures: %s)",
  async (reportBatchItemFailures) => {
    const environment = await createTestEnvironment();
    const queue = await environment.seedQueue(createBodies(10, "a"), { name: "jobs.fifo", deadLetter: true });
    const succeededBodies = [];
    const handler = ({ body }) => (body === "a0" ? Promise.reject(new Error("no")) : succeededBodies.push(body));
    expect(await runUntilEmpty(environment, queue, handler, { reportBatchItemFailures })).toEqual(["a0"]);
    expect(succeededBodies).toEqual(createBodies(10, "a").slice(1));
  },
);

test.each([true, false])(
  "jobs that do not fit the function's time are not dead-lettered (they observe the signal: %s)",
  async (observesSignal) => {
    const environment = await createTestEnvironment();
    const queue = await environment.seedQueue(createBodies(100), { deadLetter: true, maxReceives: 3 });
    const handler = (job) =>
      Promise.race([environment.clock.advanceSeconds(20), ...(observesSignal ? [waitForAbort(job)] : [])]);
    expect(await runUntilEmpty(environment, queue, handler)).toEqual([]);
  },
);

test("a job that exceeds the whole of the function's time is dead-lettered", async () => {
  const environment = await createTestEnvironment();
  const queue = await environment.seedQueue(["a", "b"], { deadLetter: true, maxReceives: 3 });
  expect((await runUntilEmpty(environment, queue, waitForAbort)).sort()).toEqual(["a", "b"]);
});

test("a postponed job is not dead-lettered", async () => {
  const environment = await createTestEnvironment();
  const queue = await environment.seedQueue(["job"], { deadLetter: true });
  const handler = ({ receiveCount }) => receiveCount < 30 && Promise.reject(new RetryAfter(2));
  expect(await runUntilEmpty(environment, queue, handler)).toEqual([]);
});

test("a FIFO job that cannot start on its last receive is logged", async () => {
  const environment = await createTestEnvironment();
  const queue = await environment.seedQueue(["a0", "a1"], { name: "jobs.fifo", deadLetter: true, maxReceives: 1 });
  expect(await runUntilEmpty(environment, queue, () => environment.clock.advanceSeconds(31))).toEqual(["a1"]);
  expect(vi.mocked(console.error).mock.calls.join()).toMatch(/will now dead-letter job .* never failed.*FIFO/);
});

test("a handler that returns batchItemFailures is not a success", async () => {
  const { seedQueue, sqs, getLedgerEntries } = await createTestEnvironment();
  const event = await receiveLambdaEvent(await seedQueue(["job"]), 60);
  const handler = ({ id }) => ({ batchItemFailures: [{ itemIdentifier: id }] });
  const handleEvent = lambdaHandler(handler, { sqs, format: "text", reportBatchItemFailures: true });
  await expect(handleEvent(event)).rejects.toThrow(FatalError);
  expect(getLedgerEntries("deleted")).toEqual([]);
});

test("a dead-letter copy that hangs does not delay the deletes of the successes", async () => {
  const { seedQueue, connect, local, getLedgerEntries } = await createTestEnvironment();
  const event = await receiveLambdaEvent(await seedQueue(["bad", "good"], { deadLetter: true }), 600);
  const { endpoint } = await startStubServer(
    (request) => request.action !== "SendMessageBatch" && request.forward(),
    local.endpoint,
  );
  const handler = ({ body }) => body === "bad" && Promise.reject(new PermanentError("no"));
  const handleEvent = lambdaHandler(handler, { sqs: connect({ endpoint }), format: "text" });
  await expect(handleEvent(event, createContext(60))).rejects.toThrow("1 of 2");
  expect(getLedgerEntries("deleted")).toMatchObject([{ body: "good", atMs: expect.toSatisfy((atMs) => atMs < 1000) }]);
});

test.each(["jobs", "jobs.fifo"])(
  "with no response from SQS, a failure in %s holds the function for seconds",
  async (name) => {
    const { seedQueue, sqs, local, clock } = await createTestEnvironment();
    const event = await receiveLambdaEvent(await seedQueue(["a0", "a1"], { name }), 600);
    local.setFaults({ hang: 1 });
    const handleEvent = lambdaHandler(() => Promise.reject(new Error("no")), { sqs, format: "text" });
    await expect(handleEvent(event, createContext(900))).rejects.toThrow("2 of 2");
    expect(clock.monotonicMs()).toBeLessThanOrEqual(16_000);
  },
);

test("an abandoned idempotent job stops renewing its claim, so its retry runs", async () => {
  const environment = await createTestEnvironment();
  const { clock } = environment;
  const queue = await environment.seedQueue(["job"], { deadLetter: true, maxReceives: 3 });
  let runCount = 0;
  const store = memoryStore({ clock });
  const handler = idempotent(() => ++runCount === 1 && new Promise(() => {}), {
    store,
    key: ({ body }) => body,
    clock,
  });
  expect(await runUntilEmpty(environment, queue, handler)).toEqual([]);
  expect(runCount).toBe(2);
});

test("a failed first read of the redrive policy is retried, so that a last receive is not released", async () => {
  const { seedQueue, connect, local } = await createTestEnvironment();
  const queue = await seedQueue(["job"], { deadLetter: true, maxReceives: 1 });
  const { endpoint } = await startStubServer(
    (request) => (request.index === 0 ? { status: 500, body: {} } : request.forward()),
    local.endpoint,
  );
  const handler = () => Promise.reject(new RetryAfter(60));
  await runTrigger(queue, lambdaHandler(handler, { sqs: connect({ endpoint }), format: "text" }), 40);
  expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, delayed: 1 });
});

test.each([true, false])(
  "a FIFO job that hangs is dead-lettered without its group (it observes the signal: %s)",
  async (observesSignal) => {
    const environment = await createTestEnvironment();
    const queue = await environment.seedQueue(createBodies(6, "a"), {
      name: "jobs.fifo",
      deadLetter: true,
      maxReceives: 4,
    });
    const handler = (job) => job.body === "a1" && (observesSignal ? waitForAbort(job) : new Promise(() => {}));
    expect(await runUntilEmpty(environment, queue, handler)).toEqual(["a1"]);
  },
);
