import { describe, expect, test, vi } from "vitest";
import { PartialResultError, SqsError } from "../../src/index.js";
import "../../src/queue/scan/flush.js";
import "../../src/queue/scan/peek.js";
import "../../src/queue/scan/redrive.js";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  EMPTY_STATS,
  failEntries,
  getActualDepth,
  getBodies,
  startStubServer,
} from "../support/test-environment.js";

const COUNT_LAG_SECONDS = 61;

describe("flush", () => {
  test("can be repeated, and does not delete messages sent after it", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(3000));
    expect(await queue.flush()).toEqual({ deleted: 3000, remaining: 0 });
    await queue.send("between");
    expect(await queue.flush()).toEqual({ deleted: 1, remaining: 0 });
    await queue.send("after");
    await clock.advanceSeconds(120);
    expect(getBodies(await queue.peek())).toEqual(["after"]);
  });

  test("empties a FIFO queue, including bodies that fail to decode", async () => {
    const { seedQueue, sqs } = await createTestEnvironment();
    await seedQueue([...createBodies(45, "a"), ...createBodies(5, "b")], { name: "jobs.fifo" });
    expect(await sqs.queue("jobs.fifo").flush()).toEqual({ deleted: 50, remaining: 0 });
  });

  test("counts in-flight and delayed messages in remaining", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(5), { visibilitySeconds: 600 });
    await Promise.all([queue.receive(), queue.receive(), queue.send("later", { delaySeconds: 100 })]);
    await clock.advanceSeconds(COUNT_LAG_SECONDS);
    expect(await queue.flush()).toEqual({ deleted: 3, remaining: 3 });
  });

  test("counts the messages of a blocked FIFO group in remaining", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const queue = await seedQueue([...createBodies(20, "a"), "b"], { name: "jobs.fifo" });
    await queue.receive({ visibilitySeconds: 600 });
    await clock.advanceSeconds(COUNT_LAG_SECONDS);
    expect(await queue.flush()).toEqual({ deleted: 1, remaining: 20 });
  });

  test("logs an error from onProgress and continues", async () => {
    const log = vi.spyOn(console, "error").mockImplementation(() => {});
    const queue = await (await createTestEnvironment()).seedQueue(createBodies(50));
    expect(await queue.flush({ onProgress: () => JSON.parse("{") })).toEqual({ deleted: 50, remaining: 0 });
    expect(log).toHaveBeenCalledWith(expect.stringContaining("onProgress threw"));
  });

  test("terminates despite a concurrent producer, whose new messages stay visible", async () => {
    const { seedQueue, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 50 });
    const queue = await seedQueue(createBodies(200, "old"));
    const startMs = clock.monotonicMs();
    let isFlushed = false;
    void queue.flush().then(() => (isFlushed = true));
    while (!isFlushed) await queue.send("new");

    expect(getBodies(getLedgerEntries("deleted")).filter((body) => body !== "new")).toHaveLength(200);
    const lateSends = getLedgerEntries("sent").filter(({ atMs }) => atMs > startMs + 150);
    expect(lateSends.length).toBeGreaterThan(5);
    expect(getLedgerEntries("deleted").filter(({ id }) => lateSends.some((sent) => sent.id === id))).toEqual([]);
    expect(getActualDepth(queue).inFlight).toBe(0);
  });

  test("evaluates the cutoff on SQS's clock despite local clock skew", async () => {
    const { seedQueue, connect, clock } = await createTestEnvironment();
    await seedQueue(createBodies(5));
    const skewedSqs = connect({ clock: { ...clock, epochMs: () => clock.epochMs() - 120_000 } });
    expect((await skewedSqs.queue("jobs").flush()).deleted).toBe(5);
  });

  test("continues after 4 false empty responses", async () => {
    const { seedQueue, connect, local } = await createTestEnvironment();
    await seedQueue(createBodies(5));
    let falseEmptyCount = 4;
    const injectFalseEmpty = (request) =>
      request.action === "ReceiveMessage" && falseEmptyCount-- > 0 ? { body: {} } : request.forward();
    const { endpoint } = await startStubServer(injectFalseEmpty, local.endpoint);
    expect((await connect({ endpoint }).queue("jobs").flush()).deleted).toBe(5);
  });

  test("releases the batch for which beforeDelete throws", async () => {
    const { seedQueue, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(100));
    const saved = [];
    const beforeDelete = (messages) => {
      if (saved.length >= 20) throw new Error("disk full");
      saved.push(...getBodies(messages));
    };
    await expect(queue.flush({ beforeDelete })).rejects.toThrow("disk full");
    expect(getBodies(getLedgerEntries("deleted")).sort()).toEqual(saved.sort());
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 100 - saved.length });
  });

  test("reports a poll without a response in lostReplies", async () => {
    const { seedQueue, connect, local } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(20));
    let hasDropped = false;
    const { endpoint } = await startStubServer(async ({ action, forward, socket }) => {
      const response = await forward();
      if (hasDropped || action !== "ReceiveMessage" || !response.body.includes("job")) return response;
      hasDropped = true;
      socket.destroy();
    }, local.endpoint);
    const { deleted, lostReplies } = await connect({ endpoint }).queue("jobs", { format: "text" }).flush();
    expect(deleted).toBeLessThan(20);
    expect(deleted + getActualDepth(queue).inFlight).toBe(20);
    expect(lostReplies).toBe(1);
  });

  test("releases all messages on abort", async () => {
    const { seedQueue } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(3000));
    const controller = new AbortController();
    await expect(queue.flush({ signal: controller.signal, onProgress: () => controller.abort() })).rejects.toThrow(
      "aborted",
    );
    const { visible, inFlight } = getActualDepth(queue);
    expect(visible).toBeGreaterThan(0);
    expect(inFlight).toBe(0);
  });

  test("with purge, retries during the cooldown and resolves when sending is safe", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const queue = await seedQueue([]);
    await queue.purge();
    await clock.advanceSeconds(30);
    await queue.send("delayed", { delaySeconds: 900 });
    expect(await queue.flush({ purge: true })).toMatchObject({ remaining: 0 });
    expect(clock.monotonicMs()).toBeGreaterThanOrEqual(120_000);
    await queue.send("after");
    await clock.advanceSeconds(120);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
  });
});

describe("redrive", () => {
  /** Makes SQS move every message of a queue with `maxReceives: 1` to its dead-letter queue. */
  async function exhaustReceives(queue) {
    while (getActualDepth(queue).visible > 0) await queue.receive({ max: 10, visibilitySeconds: 0, waitSeconds: 1 });
  }

  test("moves each message to its source queue with text and attributes unchanged", async () => {
    const { sqs, seedQueue } = await createTestEnvironment();
    const settings = { deadLetter: "dead", maxReceives: 1 };
    const [firstQueue, secondQueue] = [
      await seedQueue([], { name: "one", ...settings }),
      await seedQueue(createBodies(30), { name: "two", ...settings }),
    ];
    const attributes = { n: { DataType: "Number.id", StringValue: "12345678901234567890" }, b: Buffer.of(1) };
    await firstQueue.send('{ "id": 9007199254740993 }', { attributes, groupId: "tenant" });
    await Promise.all([exhaustReceives(firstQueue), exhaustReceives(secondQueue)]);

    expect(await sqs.queue("dead").redrive()).toMatchObject({ moved: 31, failed: [], remaining: 0 });
    expect(await firstQueue.receive({ max: 10 })).toMatchObject([
      {
        text: '{ "id": 9007199254740993 }',
        rawAttributes: { n: attributes.n },
        attributes: { b: attributes.b },
        groupId: "tenant",
        receiveCount: 1,
      },
    ]);
    expect(getActualDepth(secondQueue).visible).toBe(30);
    expect(getActualDepth(sqs.queue("dead"))).toEqual(EMPTY_STATS);
  });

  test("from a shared dead-letter queue, a message at the attribute limit moves to its source or fails", async () => {
    const { sqs, seedQueue, startTestWorker } = await createTestEnvironment();
    const [videos, mail] = [
      await seedQueue([], { name: "videos", deadLetter: "dead" }),
      await seedQueue([], { name: "mail" }),
    ];
    for (const count of [9, 10]) {
      await mail.send(`${count} attributes`, {
        attributes: Object.fromEntries(createBodies(count).map((name) => [name, 1])),
      });
    }
    const deadLetter = sqs.queue("dead");
    await startTestWorker(mail, () => Promise.reject(new Error("no")), {
      deadLetter,
      maxReceives: 1,
      stopAfter: { jobs: 2 },
    }).done;

    expect(await deadLetter.redrive()).toMatchObject({ moved: 1, failed: [{ error: { code: "SourceUnknown" } }] });
    expect(getBodies(await mail.peek())).toEqual(["9 attributes"]);
    expect(getActualDepth(videos)).toEqual(EMPTY_STATS);
  });

  test("FIFO messages keep their order, and are not deduplicated", async () => {
    const { sqs, seedQueue, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(25, "a"), {
      name: "jobs.fifo",
      deadLetter: true,
      maxReceives: 1,
      contentBasedDeduplication: true,
    });
    await exhaustReceives(queue);
    local.setFaults({ failEntry: 0.2, actions: ["SendMessageBatch"] });
    expect((await sqs.queue("jobs-dead.fifo").redrive()).moved).toBe(25);
    expect(getBodies(getLedgerEntries("sent")).slice(25)).toEqual(createBodies(25, "a"));
  });

  test("deletes each message only after its copy was sent", async () => {
    const { seedQueue, local } = await createTestEnvironment({ seed: 2 });
    const [deadLetterQueue, to] = [await seedQueue(createBodies(300), { name: "dead" }), await seedQueue([])];
    local.setFaults({ drop: 0.1, failEntry: 0.1, actions: ["SendMessageBatch", "DeleteMessageBatch"] });
    expect((await deadLetterQueue.redrive({ to })).moved).toBe(300);
    const copied = new Set();
    for (const { event, queue, body } of local.ledger) {
      if (event === "sent" && queue === "jobs") copied.add(body);
      if (event === "deleted") expect(copied).toContain(body);
    }
  });

  test("reports unmoved messages in failed and remaining, and keeps them", async () => {
    const { seedQueue, local, connect, clock } = await createTestEnvironment();
    const [deadLetterQueue] = [
      await seedQueue(["inFlight", "valid", "rejected"], { name: "dead" }),
      await seedQueue([]),
    ];
    await deadLetterQueue.receive({ visibilitySeconds: 600 });
    await clock.advanceSeconds(COUNT_LAG_SECONDS);
    expect(await deadLetterQueue.redrive()).toMatchObject({
      moved: 0,
      remaining: 1,
      failed: [{ error: { code: "SourceUnknown" } }, { error: { code: "SourceUnknown" } }],
    });

    const rejectEntry = (request) =>
      failEntries(request, (entry) => entry.MessageBody === "rejected", { Code: "EntryRejected", SenderFault: true });
    const { endpoint } = await startStubServer(
      (request) => (request.action === "SendMessageBatch" ? rejectEntry(request) : request.forward()),
      local.endpoint,
    );
    const result = await deadLetterQueue.redrive({ to: connect({ endpoint }).queue("jobs") });
    expect(result).toMatchObject({ moved: 1, remaining: 1, failed: [{ error: { code: "EntryRejected" } }] });
    expect(getBodies(await deadLetterQueue.peek())).toEqual(["rejected"]);
  });

  test("accounts for every message of a FIFO group that cannot be moved", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const deadLetterQueue = await seedQueue(createBodies(25, "a"), { name: "dead.fifo" });
    await clock.advanceSeconds(COUNT_LAG_SECONDS);
    const { failed, remaining } = await deadLetterQueue.redrive();
    expect(failed.length).toBeGreaterThan(0);
    expect(failed.length + remaining).toBe(25);
  });

  test("deletes the messages already copied when the destination fails", async () => {
    const { seedQueue, local, connect, getLedgerEntries } = await createTestEnvironment();
    const deadLetterQueue = await seedQueue(createBodies(10, "a"), { name: "dead.fifo" });
    await seedQueue([]);
    const { endpoint } = await startStubServer(
      (request) => (request.body.includes('"a4"') ? createErrorResponse("AccessDenied", 403) : request.forward()),
      local.endpoint,
    );
    await expect(deadLetterQueue.redrive({ to: connect({ endpoint }).queue("jobs") })).rejects.toThrow("AccessDenied");
    expect(getBodies(getLedgerEntries("sent", "jobs"))).toEqual(createBodies(4, "a"));
    expect(getActualDepth(deadLetterQueue)).toEqual({ ...EMPTY_STATS, visible: 6 });
  });

  test("truncates an oversized source attribute in the error message", async () => {
    const deadLetterQueue = await (await createTestEnvironment()).seedQueue([], { name: "dead" });
    await deadLetterQueue.send("x", { attributes: { "sqs-crew.source": "/".repeat(1_000_000) } });
    expect((await deadLetterQueue.redrive()).failed[0].error.message.length).toBeLessThan(500);
  });

  test("rejects a missing destination, or the queue itself, before any receive", async () => {
    const { sqs, seedQueue, getLedgerEntries } = await createTestEnvironment();
    const deadLetterQueue = await seedQueue(["x"], { name: "dead" });
    await expect(deadLetterQueue.redrive({ to: sqs.queue("typo") })).rejects.toMatchObject({
      code: "QueueDoesNotExist",
    });
    await expect(deadLetterQueue.redrive({ to: sqs.queue((await deadLetterQueue.describe()).arn) })).rejects.toThrow(
      "into itself",
    );
    expect(getLedgerEntries("received", "dead")).toEqual([]);
  });

  // Stored dead letters persist across releases, so this format must not change.
  test("decodes a stored dead letter, and ignores the host in its source attribute", async () => {
    const { seedQueue } = await createTestEnvironment();
    const otherServer = await startStubServer(() => ({ status: 500 }));
    const [deadLetterQueue, jobs] = [await seedQueue([], { name: "dead" }), await seedQueue([])];
    const source = `${otherServer.endpoint}/000000000000/jobs`;
    await deadLetterQueue.send("x", {
      attributes: { "sqs-crew.reason": "timeout", "sqs-crew.source": source, custom: "value" },
    });
    expect((await deadLetterQueue.peek())[0].deadLetter).toEqual({ source, reason: "timeout" });

    await deadLetterQueue.redrive();
    expect((await jobs.peek()).map(({ attributes }) => attributes)).toEqual([{ custom: "value" }]);
    expect(otherServer.receivedRequests).toEqual([]);
  });
});

test("peek returns distinct messages from several receives, and releases all", async () => {
  const { seedQueue, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue(createBodies(30));
  expect(new Set(getBodies(await queue.peek({ max: 25 }))).size).toBe(25);
  expect(getLedgerEntries("received").length).toBe(25);
  expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 30 });
});

describe.each([
  ["flush", "Deleted", (queue, _, options) => queue.flush(options)],
  ["redrive", "Moved", (queue, to, options) => queue.redrive({ ...options, to })],
])("%s", (_, verb, removeMessages) => {
  test.each([0, -120_000])("applies sentBefore on the caller's clock, with a skew of %i ms", async (skewMs) => {
    const { seedQueue, connect, clock } = await createTestEnvironment();
    const [queue, to] = [await seedQueue(["old"], { name: "dead" }), await seedQueue([])];
    await clock.advanceSeconds(10);
    const sentBefore = new Date(clock.epochMs() + skewMs);
    await clock.advanceSeconds(10);
    await queue.send("new");
    await clock.advanceSeconds(10);
    const skewedSqs = connect({ clock: { ...clock, epochMs: () => clock.epochMs() + skewMs } });
    await removeMessages(skewedSqs.queue("dead"), to, { sentBefore });
    expect(getBodies(await queue.peek())).toEqual(["new"]);
  });

  test("limits a future sentBefore to the time of the call", async () => {
    const { seedQueue, clock } = await createTestEnvironment();
    const [queue, to] = [await seedQueue(["old"], { name: "dead" }), await seedQueue([])];
    const removal = removeMessages(queue, to, { sentBefore: new Date(clock.epochMs() + 3_600_000) });
    await clock.advanceSeconds(0.5);
    await Promise.all([queue.send("new"), removal]);
    expect(getBodies(await queue.peek())).toEqual(["new"]);
  });

  test.each(["Aborted", "CallbackFailed", "AccessDeniedException"])(
    "reports the partial count with %s",
    async (code) => {
      let hasProgress = false;
      const { seedQueue, getLedgerEntries } = await createTestEnvironment({
        allow: (action) => !(hasProgress && code === "AccessDeniedException" && action === "ReceiveMessage"),
      });
      const [queue, to] = [await seedQueue(createBodies(3000), { name: "dead" }), await seedQueue([])];
      const controller = new AbortController();
      const error = await removeMessages(queue, to, {
        signal: controller.signal,
        filter: () => (hasProgress && code === "CallbackFailed" ? JSON.parse("{") : true),
        onProgress() {
          hasProgress = true;
          if (code === "Aborted") controller.abort();
        },
      }).catch((error) => error);
      const completedCount = getLedgerEntries("deleted", "dead").length;
      expect(error).toBeInstanceOf(PartialResultError);
      expect(error).toBeInstanceOf(SqsError);
      expect(error).toMatchObject({ code, completedCount, cause: expect.any(Error) });
      expect(error.message).toContain(
        `${verb} ${completedCount.toLocaleString("en-US")} messages; any others stay in dead.`,
      );
    },
  );

  test("rejects with the signal's reason if no message was removed", async () => {
    const { seedQueue } = await createTestEnvironment();
    const [queue, to] = [await seedQueue(["a"], { name: "dead" }), await seedQueue([])];
    const signal = AbortSignal.abort();
    await expect(removeMessages(queue, to, { signal })).rejects.toBe(signal.reason);
  });
});
