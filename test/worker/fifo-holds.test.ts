// How a worker protects the later jobs of a FIFO group, which share the receives of a job that does not finish.
import { describe, expect, test } from "vitest";
import { RetryAfter, startBatchWorker } from "../../src/index.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  getBodies,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";
import { createTrackedEnvironment } from "../tracker/support.js";

const POLICY = { name: "jobs.fifo", deadLetter: true };
const OPTIONS = { concurrency: 10, receiveBatch: 10, backoff: () => 5 };

const failBodies =
  (...bodies) =>
  ({ body }) => {
    if (bodies.includes(body)) throw new Error("no");
  };
const getStartedJobs = (worker, body) =>
  worker.emitted.started.map(({ job }) => job).filter((job) => job.body === body);
const getDeadBodies = ({ ledger }) =>
  getBodies(ledger.filter(({ event, queue }) => event === "deadLettered" || (event === "sent" && /dead/.test(queue))));

/** Creates a queue with a redrive policy, whose messages have already been received `receiveCount` times. */
async function createEnvironment(bodies, { receiveCount = 0, server, ...settings } = {}) {
  const environment = await createTestEnvironment({ realistic: false, ...server });
  const queue = await environment.seedQueue(bodies, { ...POLICY, ...settings });
  for (let index = 0; index < receiveCount; index++) {
    const [input] = queue.queueClient.createReceiveRequest(10, 0, 1);
    await queue.queueClient.call("ReceiveMessage", input);
    await environment.clock.advanceSeconds(2);
  }
  const getReceiveCount = (body) =>
    environment.getLedgerEntries("received").filter((entry) => entry.body === body).length;
  return { ...environment, queue, getReceiveCount };
}

describe("the default receiveBatch", () => {
  const bodies = [..."abcdefghij"].flatMap((group) => createBodies(10, group));
  const getReceivesPerJob = async ({ startTestWorker, queue }, handler, options) => {
    const worker = startTestWorker(queue, handler, { concurrency: 10, ...options });
    await waitForEvent(worker, "succeeded", bodies.length);
    return worker.stats().requests.receive / bodies.length;
  };

  test("is 10 for quick jobs", async () => {
    expect(await getReceivesPerJob(await createEnvironment(bodies), () => {})).toBeLessThan(0.5);
  });

  test.each([
    ["long jobs", { jobSeconds: 5 }],
    ["a maxReceiveCount of 3", { settings: { maxReceives: 3 } }],
    ["a maxReceives option of 3", { options: { deadLetter: true, maxReceives: 3 } }],
    ["a rate limit", { options: { ratePerSecond: 1000 } }],
  ])("is 1 with %s", async (_, { jobSeconds = 0, settings, options }) => {
    const environment = await createEnvironment(bodies, settings);
    const handler = () => jobSeconds && environment.clock.advanceSeconds(jobSeconds);
    expect(await getReceivesPerJob(environment, handler, options)).toBeGreaterThanOrEqual(1);
  });

  test("is 1 if the policy is unknown", async () => {
    let isDenied = false;
    const allow = (action) => !(isDenied && action === "GetQueueAttributes");
    const environment = await createEnvironment(bodies, { server: { allow } });
    isDenied = true;
    expect(await getReceivesPerJob(environment, () => {})).toBeGreaterThanOrEqual(1);
  });
});

describe("a failing job", () => {
  test.each([
    ["a policy of 10", { maxReceives: 10 }, {}, 10],
    ["a policy of 2", { maxReceives: 2 }, {}, 2],
    ["a lower maxReceives option", {}, { deadLetter: true, maxReceives: 4 }, 4],
  ])("has all the attempts of %s, and so has each later job", async (_, settings, options, attemptCount) => {
    const { queue, startTestWorker, clock, local } = await createEnvironment(createBodies(3, "a"), settings);
    const worker = startTestWorker(queue, failBodies("a0", "a1"), { ...OPTIONS, ...options });
    await clock.advanceSeconds(150);
    const expected = [...Array(attemptCount).fill("a0"), ...Array(attemptCount).fill("a1"), "a2"];
    expect(getBodies(worker.emitted.started)).toEqual(expected);
    expect(getDeadBodies(local)).toEqual(["a0", "a1"]);
  });

  test("uses no receive of the later jobs, and sees its attempts and its backoff", async () => {
    const { queue, startTestWorker, clock, getReceiveCount } = await createEnvironment(["a0", "a1"], {
      maxReceives: 4,
    });
    const worker = startTestWorker(queue, failBodies("a0"), { ...OPTIONS, backoff: (attempt) => attempt * 20 });
    await clock.advanceSeconds(150);
    const starts = worker.emitted.started.map(({ job, atMs }) => [
      job.receiveCount,
      job.isLastAttempt,
      Math.round(atMs / 1000),
    ]);
    // biome-ignore format: one list
    expect(starts).toEqual([[1, false, 0], [2, false, 20], [3, false, 60], [4, true, 120], [1, false, 120]]);
    expect(getReceiveCount("a1")).toBe(1);
  });

  test("is released if no later job was received with it", async () => {
    const { queue, startTestWorker, clock, getReceiveCount } = await createEnvironment(["a0"]);
    startTestWorker(queue, failBodies("a0"), OPTIONS);
    await clock.advanceSeconds(100);
    expect(getReceiveCount("a0")).toBe(10);
  });

  test("occupies no slot while it is held", async () => {
    const { queue, startTestWorker, clock } = await createEnvironment(["a0", "a1"]);
    const worker = startTestWorker(queue, failBodies("a0"), { ...OPTIONS, concurrency: 2, backoff: () => 600 });
    await waitForEvent(worker, "failed");
    worker.setConcurrency(1);
    await queue.send("b0", { groupId: "b" });
    await clock.advanceSeconds(30);
    expect(getBodies(worker.emitted.succeeded)).toEqual(["b0"]);
  });

  test.each([[undefined], [[1, 1]]])(
    "does not delay another queue while it is held, with weights %j",
    async (weights) => {
      const { queue, seedQueue, startTestWorker, clock } = await createEnvironment(["a0", "a1"]);
      const otherQueue = await seedQueue([], { name: "other" });
      const worker = startTestWorker([queue, otherQueue], failBodies("a0"), {
        ...OPTIONS,
        weights,
        backoff: () => 600,
      });
      await waitForEvent(worker, "failed");
      expect(worker.stats().waiting).toBe(1);
      worker.setConcurrency(1);
      await otherQueue.sendAll(createBodies(3));
      await queue.send("b0", { groupId: "b" });
      await clock.advanceSeconds(60);
      expect(getBodies(worker.emitted.succeeded).sort()).toEqual(["b0", ...createBodies(3)]);
    },
  );

  test("keeps its remaining backoff after a stop", async () => {
    const { queue, startTestWorker, clock } = await createEnvironment(["a0", "a1"]);
    const worker = startTestWorker(queue, failBodies("a0"), { ...OPTIONS, backoff: () => 100 });
    await clock.advanceSeconds(40);
    await worker.stop();
    const { atMs } = await waitForEvent(
      startTestWorker(queue, () => {}),
      "started",
    ).then(() => ({ atMs: clock.monotonicMs() }));
    expect(Math.round(atMs / 10_000)).toBe(10);
  });

  test("is dead-lettered early if stops keep ending its hold", async () => {
    const { queue, startTestWorker, local, getReceiveCount } = await createEnvironment(["a0", "a1"]);
    while (getDeadBodies(local).length === 0) {
      const worker = startTestWorker(queue, failBodies("a0"), { ...OPTIONS, idleWaitSeconds: 1 });
      await waitForEvent(worker, "failed");
      await worker.stop();
    }
    expect(getDeadBodies(local)).toEqual(["a0"]);
    expect(getReceiveCount("a1")).toBe(6);
  });

  test("has all its attempts on its last receive, if it has only waited for an earlier job", async () => {
    const { queue, startTestWorker, clock } = await createEnvironment(["a0", "a1"], { receiveCount: 9 });
    const worker = startTestWorker(queue, failBodies("a1"), OPTIONS);
    await clock.advanceSeconds(100);
    expect(getStartedJobs(worker, "a1")).toHaveLength(10);
  });

  test("runs once more at a stop on its last receive, and the later jobs then run", async () => {
    const { queue, startTestWorker, local } = await createEnvironment(createBodies(3, "a"), { receiveCount: 9 });
    const worker = startTestWorker(queue, failBodies("a1"), { ...OPTIONS, backoff: () => 600 });
    await waitForEvent(worker, "failed");
    await worker.stop();
    expect(getBodies(worker.emitted.started)).toEqual(["a0", "a1", "a1", "a2"]);
    expect(getDeadBodies(local)).toEqual(["a1"]);
  });

  test("with a backoff that outlasts its lease makes the worker receive one message at a time", async () => {
    const { queue, startTestWorker, clock } = await createEnvironment(createBodies(30, "z"));
    // The first job that has a successor fails.
    const handler = ({ groupId }) => groupId === "z" && worker.stats().waiting > 0 && Promise.reject(new Error("no"));
    const worker = startTestWorker(queue, handler, { concurrency: 10, backoff: () => 43_000 });
    await waitForEvent(worker, "failed");
    await clock.advanceSeconds(1);
    const initialCount = worker.stats().requests.receive;
    const finished = waitForEvent(worker, "succeeded", 20);
    await queue.sendAll(createBodies(20, "b"), { each: () => ({ groupId: "b" }) });
    await finished;
    expect(worker.stats().requests.receive - initialCount).toBeGreaterThanOrEqual(18);
  });

  test("that cannot be copied to the dead-letter queue is moved by SQS, without the later jobs", async () => {
    let isDenied = false;
    const allow = (action) => !(isDenied && action.startsWith("SendMessage"));
    const { queue, startTestWorker, local, getReceiveCount } = await createEnvironment(["a0", "a1"], {
      server: { allow },
    });
    isDenied = true;
    await waitForEvent(startTestWorker(queue, failBodies("a0"), OPTIONS), "succeeded");
    expect(getDeadBodies(local)).toEqual(["a0"]);
    expect(getReceiveCount("a1")).toBe(2);
  });

  test("is released while the held messages exceed their limit in bytes", async () => {
    const bodies = [..."abcdefgh"].flatMap((group) => [group.padEnd(500_000), `${group}1`.padEnd(500_000)]);
    const { queue, startTestWorker, clock } = await createEnvironment(bodies);
    const worker = startTestWorker(queue, () => Promise.reject(new Error("no")), { ...OPTIONS, backoff: () => 600 });
    await clock.advanceSeconds(10);
    expect(worker.stats()).toMatchObject({ failed: 8, waiting: 5 });
  });

  test("of a job set is held once the later jobs have used half of their receives", async () => {
    const { queue, jobSet, startTrackedWorker, clock } = await createTrackedEnvironment({ ...POLICY, format: "text" });
    await jobSet.sendAll(queue, ["a0", "a1"], { each: () => ({ groupId: "a" }) });
    const worker = startTrackedWorker(queue, failBodies("a0"), OPTIONS);
    await waitForEvent(worker, "succeeded");
    await clock.advanceSeconds(1);
    expect(getStartedJobs(worker, "a0")).toHaveLength(10);
    expect(getStartedJobs(worker, "a1")[0].receiveCount).toBeLessThanOrEqual(5);
    expect(await jobSet.getCounts()).toMatchObject({ failed: 1, succeeded: 1 });
  });
});

test("a postponed job uses no receive of the later jobs", async () => {
  const { queue, startTestWorker, getReceiveCount } = await createEnvironment(["a0", "a1"]);
  const handler = ({ body, receiveCount }) => body === "a0" && receiveCount < 15 && Promise.reject(new RetryAfter(5));
  await waitForEvent(startTestWorker(queue, handler, OPTIONS), "succeeded", 2);
  expect(getReceiveCount("a1")).toBe(1);
});

test("after a batch has timed out, only the first job of a group has failed", async () => {
  const { queue, startTestWorker, getLedgerEntries } = await createEnvironment(createBodies(3, "a"));
  let callCount = 0;
  const handler = ([job]) => (++callCount === 1 ? waitForAbort(job) : undefined);
  const worker = startTestWorker(queue, handler, { backoff: () => 5, timeoutSeconds: 5 }, startBatchWorker);
  await waitForEvent(worker, "succeeded", 3);
  expect(getBodies(worker.emitted.failed)).toEqual(["a0"]);
  expect(getLedgerEntries("received")).toHaveLength(3);
});

test.each(["a0", "a1"])(
  "if %s crashes each process, it is dead-lettered without the later jobs",
  async (poisonBody) => {
    const environment = await createEnvironment(createBodies(3, "a"), { receiveCount: 4 });
    const { connect, startTestWorker, local, getLedgerEntries } = environment;
    while (!getBodies(getLedgerEntries("deleted")).includes("a2") && getDeadBodies(local).length < 2) {
      const { promise: ended, resolve } = Promise.withResolvers();
      // A crashed process sends no further request.
      let hasCrashed = false;
      const respond = (request) => (hasCrashed ? createErrorResponse("AccessDenied", 403) : request.forward());
      const { endpoint } = await startStubServer(respond, local.endpoint);
      const handler = ({ body }) => {
        hasCrashed ||= body === poisonBody;
        if (hasCrashed || body === "a2") resolve();
      };
      const queue = connect({ endpoint }).queue(POLICY.name, { format: "text" });
      const worker = startTestWorker(queue, handler, { ...OPTIONS, concurrency: 3, idleWaitSeconds: 5 });
      worker.done.catch(() => {});
      await Promise.race([ended, environment.clock.advanceSeconds(400)]);
      await worker.stop();
    }
    expect(getDeadBodies(local)).toEqual([poisonBody]);
  },
);
