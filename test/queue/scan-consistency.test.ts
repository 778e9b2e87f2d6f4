import { describe, expect, test } from "vitest";
import "../../src/queue/scan/flush.js";
import "../../src/queue/scan/peek.js";
import "../../src/queue/scan/redrive.js";
import { enqueueBacklog } from "../support/backlog.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  startStubServer,
} from "../support/test-environment.js";

const WEAK_CONSISTENCY = { realistic: true, falseEmpties: 0.1, countLagSeconds: 3600 };
const seeds = Array.from({ length: Number(process.env.PROPERTY_RUNS ?? 10) }, (_, seed) => seed);
const MIB = 2 ** 20;

describe.each(seeds)("with partial responses, 10%% false empty responses and stale counts of 0 (seed %i)", (seed) => {
  const getName = (base) => (seed % 5 === 4 ? `${base}.fifo` : base);

  test("redrive, peek and flush each find all messages", async () => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment({
      ...WEAK_CONSISTENCY,
      seed,
    });
    const bodies = createBodies(200).map((body, index) => "abcdefghij"[index % 10] + body);
    const [deadLetterQueue, to] = [
      await seedQueue(bodies, { name: getName("dead") }),
      await seedQueue([], { name: getName("jobs") }),
    ];
    expect(await deadLetterQueue.redrive({ to })).toEqual({ moved: 200, failed: [], remaining: 0 });
    expect(getBodies(getLedgerEntries("sent", to.name)).sort()).toEqual(bodies.sort());
    expect((await to.peek({ max: 1 })).length).toBe(1);
    expect((await to.peek()).length).toBe(10);
    expect(getLedgerEntries("received").length).toBe(11);
    expect(await to.flush()).toEqual({ deleted: 200, remaining: 0 });
    expect(getActualDepth(deadLetterQueue)).toEqual(EMPTY_STATS);
    expect(getActualDepth(to)).toEqual(EMPTY_STATS);
  });
});

test.each([0, 5])("with a stale count of %i, flush reports it as remaining within 3 s", async (staleCount) => {
  const { seedQueue, connect, clock, local } = await createTestEnvironment({ realistic: true });
  await seedQueue([]);
  const staleResponse = { body: { Attributes: { ApproximateNumberOfMessages: String(staleCount) } } };
  const { endpoint } = await startStubServer(
    (request) => (request.action === "GetQueueAttributes" ? staleResponse : request.forward()),
    local.endpoint,
  );
  expect(await connect({ endpoint }).queue("jobs").flush()).toEqual({ deleted: 0, remaining: staleCount });
  expect(clock.monotonicMs()).toBeLessThan(3000);
});

describe("the default cutoff of flush is the time of the call", () => {
  const delayRequest = (clock) => clock.advanceSeconds(6).then(() => undefined);
  const throttleRequest = () => createErrorResponse("RequestThrottled", 403);

  test.each([
    ...[0, 130, 370, 610, 880, 990].map((phaseMs) => ["at any offset within a second of SQS's clock", phaseMs, 20, 0]),
    ["with the local clock an hour ahead", 500, 20, 3_600_000],
    ["with the local clock a year behind", 500, 20, -365 * 86_400_000],
    ["with high latency", 250, 400, 0],
    ["when its first requests are slow", 700, 20, 0, delayRequest],
    ["when its first requests are throttled", 700, 20, 0, throttleRequest],
  ])("%s (%i ms)", async (_, phaseMs, latencyMs, skewMs, injectFault) => {
    const { seedQueue, connect, clock, local, getLedgerEntries } = await createTestEnvironment({
      realistic: true,
      latencyMs,
    });
    const queue = await seedQueue(createBodies(5, "old"));
    let remainingFaultCount = 3;
    const { endpoint } = await startStubServer(async (request) => {
      const shouldInject = request.action === "GetQueueAttributes" && remainingFaultCount-- > 0;
      return (shouldInject && (await injectFault?.(clock))) || request.forward();
    }, local.endpoint);
    const skewedQueue = connect({ endpoint, clock: { ...clock, epochMs: () => clock.epochMs() + skewMs } }).queue(
      "jobs",
    );
    await clock.advanceSeconds((2000 + phaseMs - (clock.epochMs() % 1000)) / 1000);
    const lastOldSend = queue.send("old");
    await clock.advanceSeconds(0.001);

    const flushPromise = skewedQueue.flush();
    await clock.advanceSeconds(Math.max(151, 2 * latencyMs) / 1000);
    await Promise.all([lastOldSend, queue.send("new"), flushPromise]);
    expect(getBodies(getLedgerEntries("deleted")).sort()).toEqual(["old", ...createBodies(5, "old")]);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
  });
});

test("redrive extends its leases while the copies are sent", async () => {
  const { seedQueue, connect, clock, local, getLedgerEntries } = await createTestEnvironment({ realistic: true });
  const [deadLetterQueue] = [await seedQueue(createBodies(30), { name: "dead" }), await seedQueue([])];
  const { endpoint } = await startStubServer(async (request) => {
    if (request.action === "SendMessageBatch") await clock.advanceSeconds(130);
    return request.forward();
  }, local.endpoint);
  expect((await deadLetterQueue.redrive({ to: connect({ endpoint, timeoutMs: 600_000 }).queue("jobs") })).moved).toBe(
    30,
  );
  expect(getLedgerEntries("received", "dead").length).toBe(30);
  expect(getLedgerEntries("sent", "jobs").length).toBe(30);
});

test("flush bounds the bytes in progress", async () => {
  const { seedQueue, clock } = await createTestEnvironment({ ledger: false });
  const queue = await seedQueue(Array(30).fill("x".repeat(MIB)));
  let [inProgressCount, maxInProgressCount] = [0, 0];
  const beforeDelete = async ({ length }) => {
    inProgressCount += length;
    maxInProgressCount = Math.max(maxInProgressCount, inProgressCount);
    await clock.advanceSeconds(1);
    inProgressCount -= length;
  };
  expect((await queue.flush({ beforeDelete })).deleted).toBe(30);
  expect(maxInProgressCount).toBe(10);
});

test("peek stops after 32 MiB", async () => {
  const queue = await (await createTestEnvironment({ ledger: false })).seedQueue(Array(36).fill("x".repeat(MIB)));
  expect((await queue.peek({ max: 1000 })).length).toBe(32);
  expect(getActualDepth(queue).visible).toBe(36);
});

test.each(["ReceiveMessage", "DeleteMessage"])(
  "flush rejects if %s is denied, and the messages are visible within 60 s",
  async (deniedAction) => {
    const { seedQueue, clock } = await createTestEnvironment({
      allow: (action) => action !== deniedAction,
    });
    const queue = await seedQueue(createBodies(5));
    await expect(queue.flush()).rejects.toMatchObject({ code: "AccessDeniedException" });
    await clock.advanceSeconds(60);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 5 });
  },
);

test("flush rejects when its retries are exhausted", async () => {
  const { seedQueue, local, clock } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(5));
  local.setFaults({ serverError: 1, actions: ["ReceiveMessage"] });
  await expect(queue.flush()).rejects.toMatchObject({ code: "InternalFailure" });
  expect(clock.monotonicMs()).toBeLessThan(60_000);
});

test.each(["jobs", "jobs.fifo"])(
  "when message sizes increase in %s, flush keeps its byte limit and receives each at most twice",
  async (name) => {
    const { seedQueue, clock, local, getLedgerEntries } = await createTestEnvironment({ latencyMs: 20 });
    const queue = await seedQueue([], { name });
    const largeBodies = createBodies(80).map((body, index) => (index % 2 ? "keep" : "drop") + body.padEnd(MIB / 2));
    let groupCount = 0;
    enqueueBacklog(local, name, [...createBodies(500, "keep"), ...largeBodies], () => `g${groupCount++}`);
    await clock.advanceSeconds(2);
    let [inProgressCount, maxInProgressCount] = [0, 0];
    const beforeDelete = async ({ length }) => {
      inProgressCount += length;
      maxInProgressCount = Math.max(maxInProgressCount, inProgressCount);
      await clock.advanceSeconds(1);
      inProgressCount -= length;
    };
    const result = await queue.flush({ filter: { match: "drop" }, beforeDelete });
    expect(result.deleted).toBe(40);
    expect(result.skipped).toBe(540);
    expect(maxInProgressCount).toBeLessThanOrEqual(20);
    expect(Math.max(...getLedgerEntries("received").map(({ receiveCount }) => receiveCount))).toBeLessThanOrEqual(2);
  },
);
