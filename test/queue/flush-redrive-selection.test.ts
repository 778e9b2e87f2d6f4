import { describe, expect, test, vi } from "vitest";
import {
  createBodies,
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
} from "../support/test-environment.js";

const REASON_FACTORIES = [(n) => `no codec for clip-${n}.mp4`, () => "timeout", (n) => `timeout in upload ${n}`];

/** Seeds dead letters of the queue `jobs`, a third for each reason. */
async function seedDeadLetters(count = 300) {
  const environment = await createTestEnvironment();
  const [deadLetterQueue, jobs] = [await environment.seedQueue([], { name: "dead" }), await environment.seedQueue([])];
  const source = await jobs.url();
  const sends = createBodies(count).map((body, n) =>
    deadLetterQueue.send(body, {
      attributes: { "sqs-crew.reason": REASON_FACTORIES[n % 3](n), "sqs-crew.source": source, n: `n${n}.` },
    }),
  );
  const ids = (await Promise.all(sends)).map(({ id }) => id);
  await environment.clock.advanceSeconds(2);
  const getReceivedIds = () => environment.getLedgerEntries("received", "dead").map(({ id }) => id);
  return { ...environment, deadLetterQueue, jobs, ids, getReceivedIds };
}

describe("selecting dead letters", () => {
  test("a peekSummary label selects only its group, and each call receives each message once", async () => {
    const { deadLetterQueue, jobs, ids, getReceivedIds, getLedgerEntries } = await seedDeadLetters();
    const { count, reasons } = await deadLetterQueue.peekSummary();
    expect(count).toBe(300);
    expect(reasons.map(({ label, count }) => `${count} ${label}`)).toEqual([
      "100 [no codec for *]",
      "100 [timeout in upload *]",
      "100 [timeout]",
    ]);
    expect(await deadLetterQueue.redrive({ filter: { reason: "[timeout]" } })).toMatchObject({
      moved: 100,
      skipped: 200,
    });
    expect(getBodies(getLedgerEntries("sent", jobs.name)).sort()).toEqual(
      createBodies(300)
        .filter((_, n) => n % 3 === 1)
        .sort(),
    );
    expect(getReceivedIds().sort()).toEqual([...ids, ...ids].sort());
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 200 });
  });

  test.each([
    [{ reason: "timeout" }, 40],
    [{ reason: "no codec for *" }, 20],
    [{ match: "job2" }, 11],
    [{ match: "n7." }, 1],
    [{ match: "timeout" }, 0],
    [{ match: "job2", reason: "codec" }, 3],
    [{ ids: [] }, 0],
    [async ({ text }) => text.endsWith("0"), 6],
  ])("a flush with the filter %j deletes %i", async (filter, deleted) => {
    const { deadLetterQueue } = await seedDeadLetters(60);
    expect((await deadLetterQueue.flush({ filter })).deleted).toBe(deleted);
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 60 - deleted });
  });

  test("max is exact, and without a filter no other message is received", async () => {
    const { deadLetterQueue, getReceivedIds } = await seedDeadLetters();
    expect((await deadLetterQueue.redrive({ max: 37 })).moved).toBe(37);
    expect(getReceivedIds().length).toBe(37);
    expect((await deadLetterQueue.flush({ max: 41, filter: { reason: "timeout" } })).deleted).toBe(41);
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 222 });
  });

  test("a filter with ids stops the scan when all are found", async () => {
    const { deadLetterQueue, ids, getReceivedIds } = await seedDeadLetters();
    expect(getBodies(await deadLetterQueue.peek({ filter: { ids: [ids[0]] } }))).toEqual(["job0"]);
    expect(getReceivedIds().length).toBeLessThan(300);
    expect(getBodies(await deadLetterQueue.peek({ filter: { ids: [ids[299], "missing"] } }))).toEqual(["job299"]);
  });

  test("a dry run counts and validates without modifying the queues", async () => {
    const { deadLetterQueue, jobs } = await seedDeadLetters();
    const beforeDelete = vi.fn();
    expect(await deadLetterQueue.flush({ dryRun: true, beforeDelete })).toMatchObject({ deleted: 300, remaining: 0 });
    const result = await deadLetterQueue.redrive({ dryRun: true, edit: ({ text }) => (text === "job5" ? "" : "new") });
    expect(result).toMatchObject({ moved: 299, failed: [{ error: { code: "InvalidMessage" } }] });
    expect(beforeDelete.mock.calls).toEqual([]);
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 300 });
    expect(getActualDepth(jobs)).toEqual(EMPTY_STATS);
  });

  test("peekEach visits each message once and sequentially, even with a slow callback", async () => {
    const { deadLetterQueue, clock, ids, getReceivedIds } = await seedDeadLetters();
    const visitedIds = [];
    const startMs = clock.monotonicMs();
    await deadLetterQueue.peekEach(({ id }) => clock.advanceSeconds(1).then(() => visitedIds.push(id)));
    expect(clock.monotonicMs() - startMs).toBeGreaterThanOrEqual(300_000);
    expect(visitedIds.sort()).toEqual(ids.sort());
    expect(getReceivedIds().length).toBe(300);
    expect(getActualDepth(deadLetterQueue).visible).toBe(300);
  });

  test("a filter that throws rejects the call and releases all messages", async () => {
    const { deadLetterQueue } = await seedDeadLetters();
    await expect(deadLetterQueue.flush({ filter: () => JSON.parse("{") })).rejects.toThrow(SyntaxError);
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 300 });
  });

  test.each([
    [{ filter: { reason: "" } }, "reason must be a non-empty string"],
    [{ filter: { id: "x" } }, "Unknown filter option"],
    [{ filter: { ids: "x" } }, "ids must be an array"],
    [{ filter: null }, "got null"],
    [{ max: 0 }, "max must be"],
    [{ sentBefore: 5 }, "sentBefore must be a valid Date, got 5"],
    [{ sentBefore: new Date(Number.NaN) }, "sentBefore must be a valid Date"],
    [{ purge: true, sentBefore: new Date(0) }, "cannot be combined with sentBefore"],
    [{ purge: true, dryRun: true }, "cannot be combined with dryRun"],
    [{ purge: true, filter: { match: "x" } }, "cannot be combined with filter"],
  ])("flush rejects the options %j", async (options, expectedMessage) => {
    const queue = await (await createTestEnvironment()).seedQueue(["x"]);
    await expect(queue.flush(options)).rejects.toThrow(expectedMessage);
    expect(getActualDepth(queue).visible).toBe(1);
  });

  test("a stale reason attribute is ignored after the redrive policy moves the message", async () => {
    const { seedQueue, sqs } = await createTestEnvironment();
    const queue = await seedQueue([], { deadLetter: true, maxReceives: 1 });
    await queue.send("x", { attributes: { "sqs-crew.reason": "old" } });
    while ((await queue.receive({ visibilitySeconds: 0, waitSeconds: 1 })).length > 0);
    const deadLetterQueue = sqs.queue("jobs-dead");
    const expectedMetadata = { source: expect.stringMatching(/:jobs$/) };
    expect((await deadLetterQueue.peek())[0].deadLetter).toEqual(expectedMetadata);
    expect((await deadLetterQueue.receive())[0].deadLetter).toEqual(expectedMetadata);
  });
});

describe("on FIFO", () => {
  test("redrive moves no message ahead of a retained one, and reports blockedGroups", async () => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment();
    const deadLetterQueue = await seedQueue([...createBodies(25, "a"), ...createBodies(25, "b")], {
      name: "dead.fifo",
    });
    const to = await seedQueue([], { name: "jobs.fifo" });
    const { moved, failed, blockedGroups } = await deadLetterQueue.redrive({ to, filter: ({ text }) => text !== "a3" });
    const sent = getBodies(getLedgerEntries("sent", to.name));
    expect(moved).toBe(28);
    expect(blockedGroups).toEqual(["a"]);
    expect(sent.toSorted((x, y) => x[0].localeCompare(y[0]))).toEqual([
      ...createBodies(3, "a"),
      ...createBodies(25, "b"),
    ]);
    for (const { error } of failed) expect(error.message).toContain("still in the queue");
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 22 });
  });

  test("peekSummary reports blockedGroups", async () => {
    const deadLetterQueue = await (await createTestEnvironment()).seedQueue(createBodies(25, "a"), {
      name: "dead.fifo",
    });
    expect(await deadLetterQueue.peekSummary()).toMatchObject({ blockedGroups: ["a"] });
  });
});

describe("edit", () => {
  async function redriveWithEdit(edit, text, { attributes, schema } = {}) {
    const { seedQueue, sqs, getLedgerEntries } = await createTestEnvironment();
    await seedQueue([]);
    await (await seedQueue([], { name: "dead" })).send(text, { attributes });
    const { failed } = await sqs.queue("dead").redrive({ to: sqs.queue("jobs", { schema }), edit });
    expect(getActualDepth(sqs.queue("dead")).visible).toBe(failed.length);
    return failed[0]?.error.message ?? getLedgerEntries("sent", "jobs")[0].body;
  }

  test("receives the body as sent, so that a schema transforms it only once", async () => {
    const { seedQueue, sqs, getLedgerEntries } = await createTestEnvironment();
    const to = await seedQueue([]);
    await seedQueue(['{"price":5}'], { name: "dead" });
    const validate = ({ price }) => ({ value: { price: price * 100 } });
    const deadLetterQueue = sqs.queue("dead", { schema: { "~standard": { version: 1, vendor: "test", validate } } });
    await deadLetterQueue.redrive({ to, edit: ({ body }) => ({ ...body, isFixed: true }) });
    expect(getLedgerEntries("sent", "jobs")[0].body).toBe('{"price":5,"isFixed":true}');
  });

  const NON_CANONICAL_JSON = '{ "id": 9007199254740993, "n": 1.0 }';

  test.each([
    ["a new body", async ({ body }) => ({ ...body, n: 2 }), '{"n": 1}', '{"n":2}'],
    ["a body changed in place", ({ body }) => Object.assign(body, { n: 2 }), '{"n": 1}', '{"n":2}'],
    ["a repaired body", ({ text }) => ({ text }), "not JSON", '{"text":"not JSON"}'],
    ["no body", () => {}, NON_CANONICAL_JSON, NON_CANONICAL_JSON],
    ["the same body", ({ body }) => ({ ...body }), NON_CANONICAL_JSON, NON_CANONICAL_JSON],
    ["plain text", ({ body }) => `${body}!`, "a b", "a b!", { attributes: { "sqs-crew.format": "text" } }],
  ])("moves %s", async (_, edit, text, expected, options) => {
    expect(await redriveWithEdit(edit, text, options)).toBe(expected);
  });

  test.each([
    ["throws", () => JSON.parse("{"), "1", "Not sent"],
    ["returns a value that JSON cannot represent", () => ({ n: Number.NaN }), "1", "cannot be written as JSON"],
    ["returns an oversized body", () => "x".repeat(2 ** 20), "1", "the limit is 1048576"],
    ["would change a large integer", ({ body }) => ({ ...body, n: 2 }), NON_CANONICAL_JSON, 'format: "text"'],
    ["violates the destination's schema", () => 2, "1", "Invalid message", { schema: createSchema((n) => n === 1) }],
  ])("that %s does not move the message", async (_, edit, text, expectedMessage, options) => {
    expect(await redriveWithEdit(edit, text, options)).toContain(expectedMessage);
  });
});

test.each([{}, { reason: undefined }, { match: "job", ids: undefined }])(
  "the filter %o is rejected before any receive",
  async (filter) => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment();
    await expect((await seedQueue(createBodies(3))).flush({ filter })).rejects.toThrow(TypeError);
    expect(getLedgerEntries("received")).toEqual([]);
  },
);
