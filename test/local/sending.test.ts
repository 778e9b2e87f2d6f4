import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { getOutcome, startTestServer } from "./setup.js";

const MIB = 1_048_576;
const createAttribute = (StringValue, DataType = "String") => ({ DataType, StringValue });
const hashHexBytes = (hex) => createHash("md5").update(hex.replaceAll(" ", ""), "hex").digest("hex");

test("a received message has the body and attributes that were sent", async () => {
  const { createQueue, clock, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  const body = ' <é> "🎬"\r\n';
  const MessageAttributes = {
    title: createAttribute("Amélie"),
    poster: { DataType: "Binary.png", BinaryValue: Uint8Array.of(0, 255) },
  };
  const sentEpochMs = clock.epochMs();
  const sendResult = await queue.send(body, {
    MessageAttributes,
    MessageSystemAttributes: { AWSTraceHeader: createAttribute("Root=1") },
  });
  advanceSeconds(2);

  expect(await queue.receive()).toEqual([
    {
      MessageId: sendResult.MessageId,
      ReceiptHandle: expect.stringMatching(/\+.*\/.*=/),
      Body: body,
      MD5OfBody: sendResult.MD5OfMessageBody,
      MessageAttributes,
      MD5OfMessageAttributes: sendResult.MD5OfMessageAttributes,
      Attributes: {
        SenderId: "000000000000",
        SentTimestamp: String(sentEpochMs),
        ApproximateFirstReceiveTimestamp: String(sentEpochMs + 2000),
        ApproximateReceiveCount: "1",
        AWSTraceHeader: "Root=1",
      },
    },
  ]);
});

test("the attribute digest covers names in byte order, data types, transport types and values", async () => {
  const queue = await (await startTestServer()).createQueue();
  const MessageAttributes = { a: createAttribute("é"), Z: { DataType: "Binary", BinaryValue: Uint8Array.of(255) } };
  const encodedZ = "00000001 5a 00000006 42696e617279 02 00000001 ff";
  const encodedA = "00000001 61 00000006 537472696e67 01 00000002 c3a9";

  const sendResult = await queue.send("x", { MessageAttributes });
  const [message] = await queue.receive({ MessageAttributeNames: ["a"] });

  expect(sendResult.MD5OfMessageAttributes).toBe(hashHexBytes(encodedZ + encodedA));
  expect(message.MD5OfMessageAttributes).toBe(hashHexBytes(encodedA));
});

test("only the requested attributes are returned", async () => {
  const queue = await (await startTestServer()).createQueue("jobs", { VisibilityTimeout: "0" });
  await queue.send("x", { MessageAttributes: { Hello: createAttribute("1"), World: createAttribute("2") } });
  const receiveAttributeNames = async (filter) =>
    Object.keys((await queue.receive({ MessageAttributeNames: [filter] }))[0].MessageAttributes ?? {}).join();

  for (const filter of ["All", "*", ".*"]) expect(await receiveAttributeNames(filter)).toBe("Hello,World");
  expect(await receiveAttributeNames("Hel.*")).toBe("Hello");
  expect(await receiveAttributeNames("Hel")).toBe("");
  const [minimalMessage] = await queue.receive({ MessageAttributeNames: [], MessageSystemAttributeNames: [] });
  expect(Object.keys(minimalMessage).sort()).toEqual(["Body", "MD5OfBody", "MessageId", "ReceiptHandle"]);
});

test("Number attributes are returned normalised, with a recomputed digest", async () => {
  const queue = await (await startTestServer()).createQueue();
  const maxDigits = "9".repeat(38);
  const inputValues = ["1.50", ".5", "0.000", "-007", "+1.5e3", "12e-4", maxDigits, "1e126"];
  const MessageAttributes = Object.fromEntries(
    inputValues.map((value, index) => [`n${index}`, createAttribute(value, "Number")]),
  );

  const sendResult = await queue.send("x", { MessageAttributes });
  const [message] = await queue.receive();

  const values = Object.values(message.MessageAttributes).map(({ StringValue }) => StringValue);
  expect(values).toEqual(["1.5", "0.5", "0", "-7", "1500", "0.0012", maxDigits, "1".padEnd(127, "0")]);
  expect(message.MD5OfMessageAttributes).not.toBe(sendResult.MD5OfMessageAttributes);
});

test("an invalid attribute is rejected", async () => {
  const queue = await (await startTestServer()).createQueue();
  const invalidCases = [
    ...[".a", "a.", "a..b", "a b", "aws.x", "Amazon.x", "a".repeat(257)].map((name) => ({
      [name]: createAttribute("v"),
    })),
    ...["x", "1e127", "1e-129", "1".repeat(39), "."].map((value) => ({ a: createAttribute(value, "Number") })),
    ...[createAttribute(""), createAttribute("\0"), createAttribute("v", "Text"), createAttribute("v", "Binary")].map(
      (a) => ({ a }),
    ),
    Object.fromEntries([..."abcdefghijk"].map((name) => [name, createAttribute("v")])),
  ];
  for (const MessageAttributes of invalidCases) {
    expect(await getOutcome(queue.send("x", { MessageAttributes }))).toBe("400 InvalidParameterValue");
  }
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("size is counted in UTF-8 bytes, attributes included", async () => {
  const queue = await (await startTestServer()).createQueue();
  const maxSizeBody = "é".repeat(MIB / 2);
  const halfSizeEntry = { MessageBody: "x".repeat(MIB / 2) };

  expect(await getOutcome(queue.send(maxSizeBody))).toBe("accepted");
  expect(await getOutcome(queue.send(maxSizeBody, { MessageAttributes: { a: createAttribute("b") } }))).toBe(
    "400 InvalidParameterValue",
  );
  expect((await queue.sendBatch([halfSizeEntry, halfSizeEntry])).Successful).toHaveLength(2);
  expect(await getOutcome(queue.sendBatch([halfSizeEntry, halfSizeEntry, { MessageBody: "x" }]))).toBe(
    "400 ~BatchRequestTooLong",
  );
});

test("an invalid message fails SendMessage, and fails only its entry in a batch", async () => {
  const queue = await (await startTestServer()).createQueue("jobs", { MaximumMessageSize: "1024" });
  const invalidCases = [
    [{ MessageBody: "" }, "MissingParameter", "EmptyValue"],
    [{ MessageBody: "a\0" }, "InvalidMessageContents"],
    [{ MessageBody: "\uD800" }, "InvalidMessageContents"],
    [{ MessageBody: "x".repeat(1025) }, "InvalidParameterValue"],
    [{ MessageBody: "x", DelaySeconds: 901 }, "InvalidParameterValue"],
    [{ MessageBody: "x", MessageDeduplicationId: "fifo-only" }, "InvalidParameterValue"],
  ];
  for (const [entry, code, entryCode = code] of invalidCases) {
    expect(await getOutcome(queue.send(entry.MessageBody, entry))).toBe(`400 ${code}`);
    expect(await queue.sendBatch([entry, { MessageBody: "good" }])).toMatchObject({
      Failed: [{ Id: "0", Code: entryCode, SenderFault: true }],
      Successful: [{ Id: "1" }],
    });
  }
});

test("an invalid entry count or entry id fails the whole batch", async () => {
  const queue = await (await startTestServer()).createQueue();
  const createEntry = (Id) => ({ Id, MessageBody: "x" });

  expect(await getOutcome(queue.sendBatch([]))).toBe("400 ~EmptyBatchRequest");
  expect(await getOutcome(queue.sendBatch([..."abcdefghijk"].map(createEntry)))).toBe(
    "400 ~TooManyEntriesInBatchRequest",
  );
  expect(await getOutcome(queue.sendBatch(["a", "a"].map(createEntry)))).toBe("400 ~BatchEntryIdsNotDistinct");
  expect(await getOutcome(queue.sendBatch(["a", "b.c"].map(createEntry)))).toBe("400 ~InvalidBatchEntryId");
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("a message's DelaySeconds overrides the queue's", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue("jobs", { DelaySeconds: "10" });
  await queue.send("late", { DelaySeconds: 20 });
  await queue.send("usual");
  await queue.send("now", { DelaySeconds: 0 });

  expect(await queue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 2 });
  advanceSeconds(19);
  expect(await queue.receiveBodies()).toEqual(["now", "usual"]);
  advanceSeconds(1);
  expect(await queue.receiveBodies()).toEqual(["late"]);
});
