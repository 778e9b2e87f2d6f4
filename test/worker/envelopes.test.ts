import { describe, expect, test, vi } from "vitest";
import { idempotent, memoryStore, PermanentError } from "../../src/index.js";
import { createEventBridgeEvent, createS3Event, createSnsEvent, S3_TEST_EVENT, TOPIC } from "../support/events.js";
import {
  createSchema,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  waitForEvent,
} from "../support/test-environment.js";

async function sendAndReceive(text, options) {
  const { seedQueue, sqs } = await createTestEnvironment();
  await seedQueue([text]);
  let messages = [];
  while (messages.length === 0) messages = await sqs.queue("jobs", options).receive();
  return messages[0];
}

describe("envelope decoding", () => {
  test("the SNS message is passed to the schema, and its attributes and trace header to the job", async () => {
    const text = createSnsEvent('{"id":9007199254740993}', {
      traceparent: { Type: "String", Value: "00-ab-cd-01" },
      AWSTraceHeader: { Type: "String", Value: "Root=1-a-b" },
      size: { Type: "Number", Value: "12" },
      bytes: { Type: "Binary", Value: "AQI=" },
      tags: { Type: "String.Array", Value: '["a"]' },
    });
    expect(await sendAndReceive(text, { envelope: "sns", schema: createSchema((body) => "id" in body) })).toMatchObject(
      {
        body: { id: "9007199254740993" },
        text: '{"id":9007199254740993}',
        attributes: { traceparent: "00-ab-cd-01", size: 12, bytes: Buffer.of(1, 2), tags: '["a"]' },
        rawAttributes: { tags: { DataType: "String.Array" } },
        traceHeader: "Root=1-a-b",
        envelope: { text, sns: { TopicArn: TOPIC, MessageId: "n-1" } },
      },
    );
  });

  test("an SNS message may be plain text", async () => {
    expect((await sendAndReceive(createSnsEvent("hello"), { envelope: "sns", format: "text" })).body).toBe("hello");
    expect((await sendAndReceive(createSnsEvent("hello"), { envelope: "sns" })).error.hint).toBe("readAsText");
  });

  describe.each([
    ["directly", (text) => text, undefined],
    ["through SNS", createSnsEvent, TOPIC],
  ])("sent %s", (_, wrapEvent, topic) => {
    test("an S3 event decodes to a list of changes, with URL-decoded keys", async () => {
      const { body, envelope } = await sendAndReceive(wrapEvent(createS3Event("a+b%2Bc/%C3%A9%25.mov", "d")), {
        envelope: "s3",
      });
      const commonFields = { event: "ObjectCreated:Put", bucket: "uploads", size: 7, eTag: "e1", sequencer: "0A" };
      expect(body).toEqual(
        ["a b+c/é%.mov", "d"].map((key) => ({ ...commonFields, key, time: "2030-01-31T09:00:00.000Z" })),
      );
      expect(envelope.s3[0].awsRegion).toBe("us-east-1");
      expect(envelope.sns?.TopicArn).toEqual(topic);
    });

    test.each([
      '{"id":9007199254740993,"price":0.12345678901234567890123,"ratio":1.0,"large":1e400,"zero":-0}',
      String.raw`{"detail":["}\\",{"detail":"\",:"}],"2":1,"1":2}`,
      "9007199254740993",
      '"detail"',
    ])("the text of the EventBridge detail %s is unchanged", async (detail) => {
      const event = createEventBridgeEvent(` ${detail} ,"last":{"detail":0},"name":"detail"\n`);
      expect((await sendAndReceive(wrapEvent(event), { envelope: "eventbridge" })).text).toBe(detail);
    });

    test("an EventBridge event decodes to its detail, without loss of integer precision", async () => {
      const { body, envelope } = await sendAndReceive(wrapEvent(createEventBridgeEvent('{"id":9007199254740993}')), {
        envelope: "eventbridge",
      });
      expect(body).toEqual({ id: "9007199254740993" });
      expect(envelope.sns?.TopicArn).toEqual(topic);
      expect(envelope.eventBridge).toMatchObject({ "detail-type": "Order placed", source: "shop" });
    });

    test("S3's test event is deleted without a job, and an event for the key s3:TestEvent runs", async () => {
      const { seedQueue, sqs, startTestWorker, getLedgerEntries, clock } = await createTestEnvironment();
      const queue = await seedQueue([wrapEvent(S3_TEST_EVENT), wrapEvent(createS3Event("s3:TestEvent"))]);
      const worker = startTestWorker(sqs.queue("jobs", { envelope: "s3" }), () => {});
      await clock.advanceSeconds(25);
      expect(worker.emitted.started.map(({ job }) => job.body[0]?.key)).toEqual(["s3:TestEvent"]);
      expect(getLedgerEntries("deleted")).toHaveLength(2);
      expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
      expect(worker.stats().succeeded).toBe(1);
    });
  });
});

test.each([
  ["sns", '{"secret":1}', /not an SNS notification.*raw message delivery/],
  ["sns", "secret", /not an SNS notification/],
  ["sns", "null", /not an SNS notification/],
  ["sns", '{"Type":"SubscriptionConfirmation","TopicArn":"t","Message":"secret"}', /SubscriptionConfirmation/],
  ["sns", createSnsEvent("1", { a: "secret" }), /attribute/],
  ["s3", createEventBridgeEvent('"secret"'), /not an S3 event/],
  ["s3", createSnsEvent("secret"), /not an S3 event/],
  ["s3", '{"Records":[]}', /not an S3 event/],
  ["s3", '{"Records":[null]}', /not an S3 event/],
  ["s3", createS3Event("secret%"), /not URL-encoded/],
  ["eventbridge", createS3Event("secret"), /not an EventBridge event/],
  ["eventbridge", S3_TEST_EVENT, /not an EventBridge event/],
])("a malformed %s envelope is invalid, and the error omits the body (%#)", async (envelope, text, expectedPattern) => {
  const message = await sendAndReceive(text, { envelope });
  expect(message).toMatchObject({
    text,
    error: { code: "InvalidMessage", hint: undefined, message: expect.stringMatching(expectedPattern) },
  });
  expect(message.error.message).not.toContain("secret");
});

test("a requeue, a dead-letter move and a redrive all preserve the envelope", async () => {
  const { seedQueue, sqs, startTestWorker, getLedgerEntries, clock } = await createTestEnvironment();
  const text = createSnsEvent('{"n":1}', { colour: { Type: "String", Value: "red" } });
  await (await seedQueue([], { deadLetter: true })).send(text, { runAt: new Date(clock.epochMs() + 1_000_000) });
  const sourceQueue = sqs.queue("jobs", { envelope: "sns" });
  const worker = startTestWorker(sourceQueue, () => Promise.reject(new PermanentError("no")));
  await waitForEvent(worker, "deadLettered");
  await worker.stop();
  const deadLetterQueue = sqs.queue("jobs-dead", { envelope: "sns" });
  await expect(deadLetterQueue.redrive({ edit: () => 2 })).rejects.toThrow(/^edit cannot be combined with envelope/);
  expect(await deadLetterQueue.redrive({ to: sourceQueue, filter: ({ body }) => body.n === 1 })).toMatchObject({
    moved: 1,
  });
  expect(getBodies([...getLedgerEntries("sent"), ...getLedgerEntries("sent", "jobs-dead")])).toEqual([
    text,
    text,
    text,
    text,
  ]);
  expect(Object.keys((await sqs.queue("jobs").peek())[0].attributes)).toEqual(["sqs-crew.run-at"]);
});

test("send is rejected on a queue with an envelope, and so is an unknown envelope", async () => {
  const { sqs, getLedgerEntries } = await createTestEnvironment();
  const queue = await sqs.createQueue("jobs", { envelope: "sns" });
  await expect(queue.send(1)).rejects.toMatchObject({
    code: "InvalidMessage",
    message: expect.stringMatching(/envelope: "sns"/),
  });
  await expect(queue.sendAll([1])).rejects.toMatchObject({ sent: 0 });
  expect(getLedgerEntries("sent")).toEqual([]);
  expect(() => sqs.queue("jobs", { envelope: "SNS" })).toThrow("envelope must be one of sns, s3, eventbridge");
});

test("as an idempotency key, job.text distinguishes S3 events that have no sequencer", async () => {
  const { seedQueue, sqs, startTestWorker, clock } = await createTestEnvironment();
  const createEvent = (eventTime) => {
    const s3 = { bucket: { name: "uploads" }, object: { key: "a.mov" } };
    return JSON.stringify({ Records: [{ eventName: "ObjectAcl:Put", eventTime, s3 }] });
  };
  await seedQueue(["2030-01-01T00:00:00Z", "2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z"].map(createEvent));
  const handler = vi.fn();
  const options = { store: memoryStore({ clock }), key: (job) => job.text, clock };
  const queue = sqs.queue("jobs", { envelope: "s3" });
  await startTestWorker(queue, idempotent(handler, options), { stopAfter: { jobs: 3 } }).done;
  expect(handler).toHaveBeenCalledTimes(2);
});
