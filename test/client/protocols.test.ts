import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import "../../src/client/protocols/query.js";
import { createBodies, createTestEnvironment, EMPTY_STATS, TEST_CREDENTIALS } from "../support/test-environment.js";

describe.each(["json", "query"])("over the %s protocol, with signatures checked", (protocol) => {
  const createEnvironment = () => createTestEnvironment({ credentials: TEST_CREDENTIALS }, { protocol });

  test("a message is sent, received, given a longer visibility timeout and deleted", async () => {
    const { sqs, clock } = await createEnvironment();
    const queue = await sqs.createQueue("videos");
    const { id } = await queue.send({ id: 17 });

    const [message] = await queue.receive();
    expect(message).toMatchObject({ id, queue: "videos", body: { id: 17 }, text: '{"id":17}', receiveCount: 1 });
    expect(message.sentAt).toEqual(new Date(clock.epochMs()));
    await queue.changeVisibility(message, 100);
    await clock.advanceSeconds(99);
    expect(await queue.stats()).toEqual({ ...EMPTY_STATS, inFlight: 1 });
    await queue.delete(message);
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });

  test("any text that SQS allows round-trips unchanged", async () => {
    const { sqs } = await createEnvironment();
    const queue = await sqs.createQueue("texts", { format: "text" });
    const validText = fc.string({ unit: "binary", minLength: 1 }).filter((text) => !/[^\x20-\uFFFD]/.test(text));
    const edgeCases = ["007", " ", " padded ", "a\r\nb\r", "&amp;#xD;", "<a>&\"'</a>", "]]>", "1e3", "true", "😀+%20"];
    const texts = [...edgeCases, '"'.repeat(5000), ...(await fc.sample(validText, { seed: 1, numRuns: 100 }))];
    await queue.sendAll(texts, { each: (text) => ({ attributes: { same: text } }) });

    const received = await queue.peek({ max: 200 });
    expect(received.map(({ body }) => body).sort()).toEqual(texts.sort());
    expect(received.map(({ attributes }) => attributes.same)).toEqual(received.map(({ body }) => body));
  });

  test("1 MiB of text that needs escaping round-trips unchanged", async () => {
    const queue = await (await createEnvironment()).sqs.createQueue("large", { format: "text" });
    const text = '"<\r&😀'.repeat(131_072);
    await queue.send(text);
    expect((await queue.receive())[0].body === text).toBe(true);
  });

  test("attributes keep their types, and long numbers their digits", async () => {
    const { sqs } = await createEnvironment();
    const queue = await sqs.createQueue("typed");
    const custom = { DataType: "Number.price", StringValue: "1.50" };
    const attributes = { s: "räksmörgås", n: -1.5e-7, big: 12345678901234567890n, b: Uint8Array.of(0, 255), custom };
    await queue.send(1, { attributes: { ...attributes, absent: undefined, ["__proto__"]: "x" } });

    const [message] = await queue.receive();
    expect(message.error).toBeUndefined();
    expect(Object.entries(message.attributes).sort()).toEqual(
      Object.entries({
        ...attributes,
        big: "12345678901234567890",
        b: Buffer.of(0, 255),
        custom: 1.5,
        ["__proto__"]: "x",
      }).sort(),
    );
    expect(message.rawAttributes.custom).toEqual({ DataType: "Number.price", StringValue: "1.5" });
  });

  test("the attribute digest is correct for values whose lengths take several bytes", async () => {
    const queue = await (await createEnvironment()).sqs.createQueue("long");
    const attributes = { text: "é😀".repeat(12_000), latin: "ÿ".repeat(200), bytes: Buffer.alloc(70_000, 0xfe) };
    await queue.send(1, { attributes });
    const [message] = await queue.receive();
    expect(message.error).toBeUndefined();
    expect(message.attributes).toEqual(attributes);
  });

  test("concurrent calls share batches, and each gets its own result", async () => {
    const { sqs, getRequestCount } = await createEnvironment();
    const queue = await sqs.createQueue("batched");
    await Promise.all(createBodies(25).map((body) => queue.send(body)));
    expect(getRequestCount("SendMessageBatch")).toBe(3);

    const messages = await queue.receive({ max: 9 });
    await Promise.all(messages.map((message) => queue.changeVisibility(message, 60)));
    const deletes = await Promise.allSettled(
      [...messages, { receipt: "nonsense" }].map((message) => queue.delete(message)),
    );
    expect(getRequestCount("ChangeMessageVisibilityBatch")).toBe(1);
    expect(getRequestCount("DeleteMessageBatch")).toBe(1);
    expect(deletes.map(({ reason }) => reason?.code)).toEqual([...Array(9), "ReceiptHandleIsInvalid"]);
    expect(await queue.stats()).toEqual({ ...EMPTY_STATS, visible: 16 });
  });

  test("a delayed message arrives during a long poll", async () => {
    const { sqs, clock } = await createEnvironment();
    const queue = await sqs.createQueue("later");
    await queue.send("x", { delaySeconds: 19 });
    expect(await queue.receive({ waitSeconds: 0 })).toEqual([]);
    expect(await queue.receive()).toHaveLength(1);
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(19);
  });

  test("queues are created with a dead-letter queue, listed and deleted", async () => {
    const { sqs } = await createEnvironment();
    const queue = await sqs.createQueue("orders.fifo", { deadLetter: true, visibilitySeconds: 45 });
    const deadLetterQueue = await sqs.queue("orders-dead.fifo").describe();
    expect(await queue.describe()).toMatchObject({
      account: "000000000000",
      region: "us-east-1",
      visibilitySeconds: 45,
      retentionSeconds: 1_209_600,
      redrivePolicy: { deadLetterArn: deadLetterQueue.arn, maxReceives: 10 },
    });
    expect(deadLetterQueue.retentionSeconds).toBe(1_209_600);
    expect(await sqs.listQueues("orders-")).toEqual([deadLetterQueue.url]);

    await sqs.deleteQueue(queue);
    await sqs.deleteQueue(deadLetterQueue.arn);
    expect(await sqs.listQueues()).toEqual([]);
  });

  test("errors have the JSON protocol's codes", async () => {
    const { sqs, connect } = await createEnvironment();
    const queue = await sqs.createQueue("one", { visibilitySeconds: 1 });
    await queue.purge();
    const wrongKeyClient = connect({ credentials: { ...TEST_CREDENTIALS, secretAccessKey: "not-the-secret" } });

    await expect(sqs.queue("missing").send(1)).rejects.toMatchObject({
      name: "SqsError",
      code: "QueueDoesNotExist",
      status: 400,
      attempts: 1,
      requestId: expect.stringMatching(/./),
      message: expect.stringMatching(/on missing failed.*region \(us-east-1\)/),
    });
    await expect(queue.purge()).rejects.toMatchObject({ code: "PurgeQueueInProgress", status: 403 });
    await expect(sqs.createQueue("one", { visibilitySeconds: 2 })).rejects.toMatchObject({ code: "QueueNameExists" });
    await expect(wrongKeyClient.listQueues()).rejects.toMatchObject({ code: "InvalidSignatureException", attempts: 1 });
  });

  test("a denied call names the IAM action", async () => {
    const { sqs } = await createTestEnvironment({ allow: (action) => action !== "SendMessage" }, { protocol });
    await expect((await sqs.createQueue("locked")).send(1)).rejects.toMatchObject({
      code: "AccessDeniedException",
      message: expect.stringContaining("Allow the IAM action sqs:SendMessage for"),
    });
  });

  test("a clock skew of one hour is corrected with one retry", async () => {
    const { connect, clock, getRequestCount } = await createEnvironment();
    const skewedClient = connect({ clock: { ...clock, epochMs: () => clock.epochMs() - 3_600_000 } });
    await skewedClient.listQueues();
    await skewedClient.listQueues();
    expect(getRequestCount("ListQueues")).toBe(3);
  });
});

test("creating a queue again without retentionSeconds keeps its retention", async () => {
  const { sqs } = await createTestEnvironment();
  await sqs.createQueue("short", { retentionSeconds: 60 });
  expect((await (await sqs.createQueue("short")).describe()).retentionSeconds).toBe(60);
});

test("creating a queue again with contentBasedDeduplication: false fails if it is enabled", async () => {
  const { sqs } = await createTestEnvironment();
  await sqs.createQueue("jobs.fifo", { contentBasedDeduplication: true });
  await expect(sqs.createQueue("jobs.fifo", { contentBasedDeduplication: false })).rejects.toMatchObject({
    code: "QueueNameExists",
  });
});

test.each([{ format: "xml" }, { schema: {} }])("no queue is created with the invalid option %j", async (options) => {
  const { sqs } = await createTestEnvironment();
  await expect(sqs.createQueue("jobs", options)).rejects.toThrow(/^(format|schema) must be/);
  expect(await sqs.listQueues()).toEqual([]);
});

test("listQueues paginates beyond 1,000 queues", async () => {
  const { sqs } = await createTestEnvironment();
  for (const name of createBodies(1001)) await sqs.createQueue(name);
  expect(new Set(await sqs.listQueues()).size).toBe(1001);
});
