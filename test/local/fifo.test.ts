import { expect, test } from "vitest";
import { addEntryIds, createRedrivePolicy, getBodies, getOutcome, startTestServer } from "./setup.js";

/** Creates a FIFO queue that contains `bodies`. The first letter of each body is its group id. */
async function createFifoQueue(bodies, attributes = {}) {
  const fixture = await startTestServer();
  const queue = await fixture.createQueue("jobs.fifo", attributes);
  const sendToGroup = (body, input = {}) => queue.send(body, { MessageGroupId: body[0], ...input });
  for (const body of bodies) await sendToGroup(body);
  return { ...fixture, queue, sendToGroup };
}

test("a receive returns all available messages of one group before those of other groups", async () => {
  const { queue } = await createFifoQueue(["A1", "B1", "A2", "A3", "B2", "C1"]);

  expect(await queue.receiveBodies({ MaxNumberOfMessages: 4 })).toEqual(["A1", "A2", "A3", "B1"]);
  expect(await queue.receiveBodies()).toEqual(["C1"]);
});

test.each([
  { deletedIndexes: [0], releasedIndexes: [], expectedBodies: [] },
  { deletedIndexes: [], releasedIndexes: [1, 2], expectedBodies: [] },
  { deletedIndexes: [], releasedIndexes: [0], expectedBodies: ["A1"] },
  { deletedIndexes: [], releasedIndexes: [0, 2], expectedBodies: ["A1"] },
  { deletedIndexes: [], releasedIndexes: [1, 0], expectedBodies: ["A1", "A2"] },
  { deletedIndexes: [0], releasedIndexes: [2, 1], expectedBodies: ["A2", "A3"] },
])(
  "with $deletedIndexes deleted and $releasedIndexes released, a group delivers $expectedBodies",
  async ({ deletedIndexes, releasedIndexes, expectedBodies }) => {
    const { queue } = await createFifoQueue(["A1", "A2", "A3"]);
    const messages = await queue.receive();
    for (const index of deletedIndexes) await queue.delete(messages[index]);
    for (const index of releasedIndexes) await queue.changeVisibility(messages[index], 0);

    expect(await queue.receiveBodies()).toEqual(expectedBodies);
  },
);

test("a delete that unblocks a group completes a waiting long poll", async () => {
  const { queue } = await createFifoQueue(["A1", "A2"]);
  const [firstMessage] = await queue.receive({ MaxNumberOfMessages: 1 });
  const { response } = await queue.startLongPoll();

  await queue.delete(firstMessage);

  expect(getBodies(await response)).toEqual(["A2"]);
});

test("a receipt handle expires with its visibility timeout", async () => {
  const { queue, advanceSeconds, sdk } = await createFifoQueue(["A1"]);
  const [staleMessage] = await queue.receive();
  advanceSeconds(30);
  await expect(queue.changeVisibility(staleMessage, 5)).rejects.toThrow("The receipt handle has expired");
  await queue.receive();

  expect(await getOutcome(queue.delete(staleMessage))).toBe("400 InvalidParameterValue");
  const { Failed } = await sdk.deleteMessageBatch({ QueueUrl: queue.QueueUrl, Entries: addEntryIds([staleMessage]) });
  expect(Failed).toMatchObject([{ Code: "ReceiptHandleIsInvalid", SenderFault: true }]);
});

test("a send is deduplicated for five minutes, across groups and after the delete", async () => {
  const { queue, sendToGroup, advanceSeconds } = await createFifoQueue([]);
  const duplicateInput = { MessageDeduplicationId: "same" };
  const { MessageId, SequenceNumber } = await sendToGroup("A1", duplicateInput);
  await queue.delete((await queue.receive())[0]);
  advanceSeconds(299);

  expect(await sendToGroup("B1", duplicateInput)).toMatchObject({ MessageId, SequenceNumber });
  advanceSeconds(1);
  expect(BigInt((await sendToGroup("C1", duplicateInput)).SequenceNumber)).toBeGreaterThan(BigInt(SequenceNumber));
  expect(await queue.receiveBodies()).toEqual(["C1"]);
});

test("deduplication can be content-based and per group, and a purge clears its ids", async () => {
  const { queue, sendToGroup, sdk, advanceSeconds } = await createFifoQueue(["A1", "A1"], {
    DeduplicationScope: "messageGroup",
  });
  await sendToGroup("A1", { MessageGroupId: "B" });
  await sendToGroup("A1", { MessageDeduplicationId: "explicit" });
  expect(await queue.getDepth()).toEqual({ visible: 3, inFlight: 0, delayed: 0 });

  await sdk.purgeQueue({ QueueUrl: queue.QueueUrl });
  advanceSeconds(60);
  await sendToGroup("A1");
  expect(await queue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
});

test("a missing group id or deduplication id fails the whole batch", async () => {
  const { queue, sendToGroup } = await createFifoQueue([], { ContentBasedDeduplication: "false" });
  const validEntry = { MessageBody: "x", MessageGroupId: "g", MessageDeduplicationId: "d" };
  const getBatchOutcome = (overrides) => getOutcome(queue.sendBatch([validEntry, { ...validEntry, ...overrides }]));

  expect(await getBatchOutcome({ MessageGroupId: undefined })).toBe("400 InvalidParameterValue");
  expect(await getOutcome(sendToGroup("x", { ...validEntry, MessageGroupId: undefined }))).toBe("400 MissingParameter");
  expect(await getBatchOutcome({ MessageDeduplicationId: undefined })).toBe("400 InvalidParameterValue");
  expect(await getOutcome(sendToGroup("x", { ...validEntry, MessageGroupId: "a b" }))).toBe(
    "400 InvalidParameterValue",
  );
  expect(await getOutcome(sendToGroup("x", { ...validEntry, DelaySeconds: 1 }))).toBe("400 InvalidParameterValue");
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("the queue's DelaySeconds applies, and changing it affects delayed messages", async () => {
  const { queue, sendToGroup } = await createFifoQueue([], { DelaySeconds: "60" });
  await sendToGroup("A1", { DelaySeconds: 0 });
  expect(await queue.receiveBodies()).toEqual([]);

  await queue.setAttributes({ DelaySeconds: "0" });

  expect(await queue.receiveBodies()).toEqual(["A1"]);
});

test("a repeated attempt id returns the same messages and restarts their timeout, until one is deleted", async () => {
  const { queue, advanceSeconds } = await createFifoQueue(["A1", "A2"]);
  const attemptInput = { ReceiveRequestAttemptId: "try" };
  const messages = await queue.receive(attemptInput);
  advanceSeconds(20);
  expect(await queue.receive(attemptInput)).toEqual(messages);
  advanceSeconds(20);
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 2, delayed: 0 });

  await queue.delete(messages[0]);

  expect(await queue.receive(attemptInput)).toEqual([]);
});

test("a retried long poll supersedes the original request", async () => {
  const { queue, sendToGroup } = await createFifoQueue([]);
  await queue.startLongPoll({ ReceiveRequestAttemptId: "try" });
  const retriedPoll = await queue.startLongPoll({ ReceiveRequestAttemptId: "try" });

  await sendToGroup("A1");

  expect(getBodies(await retriedPoll.response)).toEqual(["A1"]);
});

test("dead-lettering unblocks the group, and uses the message id as the deduplication id", async () => {
  const { queue, createQueue } = await createFifoQueue(["A1", "A2"]);
  const deadLetterQueue = await createQueue("dead.fifo");
  await queue.setAttributes(createRedrivePolicy("dead.fifo", 1));
  const [{ MessageId }] = await queue.receive({ MaxNumberOfMessages: 1, VisibilityTimeout: 0 });

  expect(await queue.receiveBodies()).toEqual(["A2"]);
  expect(await deadLetterQueue.receive()).toMatchObject([
    { Attributes: { MessageGroupId: "A", MessageDeduplicationId: MessageId } },
  ]);
});

test("a group id on a standard queue does not block delivery", async () => {
  const queue = await (await startTestServer()).createQueue();
  await queue.sendBatch(["a", "b"].map((MessageBody) => ({ MessageBody, MessageGroupId: "tenant" })));
  await queue.receive({ MaxNumberOfMessages: 1 });

  expect(await queue.receive()).toMatchObject([{ Body: "b", Attributes: { MessageGroupId: "tenant" } }]);
});
