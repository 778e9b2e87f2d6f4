import { expect, test } from "vitest";
import { addEntryIds, createRedrivePolicy, formatArn, getBodies, getOutcome, startTestServer } from "./setup.js";

test("a receive returns one message by default, which is invisible for the visibility timeout", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  await queue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }]);

  expect(await queue.receiveBodies({ MaxNumberOfMessages: undefined })).toEqual(["a"]);
  expect(await queue.receiveBodies({ VisibilityTimeout: 60 })).toEqual(["b"]);
  advanceSeconds(29);
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 2, delayed: 0 });
  advanceSeconds(1);
  expect(await queue.receive()).toMatchObject([{ Body: "a", Attributes: { ApproximateReceiveCount: "2" } }]);
});

test("out-of-range receive parameters are rejected", async () => {
  const queue = await (await startTestServer()).createQueue();
  for (const input of [{ MaxNumberOfMessages: 11 }, { WaitTimeSeconds: 21 }, { VisibilityTimeout: -1 }]) {
    expect(await getOutcome(queue.receive(input))).toBe("400 InvalidParameterValue");
  }
});

test("a long poll completes on a send, a release, or the expiry of a visibility timeout or delay", async () => {
  const { createQueue, advanceSeconds, clock } = await startTestServer();
  const queue = await createQueue();
  const receiveAfter = async (trigger) => {
    const { response } = await queue.startLongPoll({ VisibilityTimeout: 10 });
    await trigger();
    const messages = await response;
    expect(messages).toHaveLength(1);
    expect(clock.getTimerCount()).toBe(0);
    return messages[0];
  };

  const message = await receiveAfter(() => queue.send("a"));
  await receiveAfter(() => queue.changeVisibility(message, 0));
  await receiveAfter(() => advanceSeconds(10));
  const delayedMessage = await receiveAfter(() => queue.send("b", { DelaySeconds: 3 }).then(() => advanceSeconds(3)));
  expect(delayedMessage.Body).toBe("b");
});

test("long polls are served in arrival order, and the rest return empty after the queue's wait time", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue("jobs", { ReceiveMessageWaitTimeSeconds: "5" });
  const firstPoll = await queue.startLongPoll({ WaitTimeSeconds: undefined });
  const secondPoll = await queue.startLongPoll({ WaitTimeSeconds: undefined });

  await queue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }]);
  advanceSeconds(5);

  expect(getBodies(await firstPoll.response)).toEqual(["a", "b"]);
  expect(await secondPoll.response).toEqual([]);
});

test("an aborted long poll still receives a message", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  const controller = new AbortController();
  const { response } = await queue.startLongPoll({}, { abortSignal: controller.signal });
  controller.abort();
  await expect(response).rejects.toThrow(/abort/i);

  await queue.send("a");

  expect(await queue.receiveBodies()).toEqual([]);
  advanceSeconds(30);
  expect(await queue.receive()).toMatchObject([{ Attributes: { ApproximateReceiveCount: "2" } }]);
});

test("a standard queue accepts a stale receipt handle", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  await queue.send("a");
  const [staleMessage] = await queue.receive();
  advanceSeconds(30);

  await queue.changeVisibility(staleMessage, 5);
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 1, delayed: 0 });
  advanceSeconds(5);
  const [currentMessage] = await queue.receive();
  expect(currentMessage.ReceiptHandle).not.toBe(staleMessage.ReceiptHandle);
  await queue.changeVisibility(staleMessage, 0);
  expect(await queue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
  await queue.delete(staleMessage);
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });

  expect(await getOutcome(queue.delete(currentMessage))).toBe("accepted");
  await expect(queue.changeVisibility(currentMessage, 5)).rejects.toThrow("Message does not exist or is not available");
});

test("a malformed receipt handle, or one from another queue, is invalid", async () => {
  const { createQueue, sdk } = await startTestServer();
  const [queue, otherQueue] = [await createQueue(), await createQueue("other")];
  await Promise.all([queue.send("a"), otherQueue.send("b")]);
  const messages = [{ ReceiptHandle: "nonsense" }, ...(await otherQueue.receive()), ...(await queue.receive())];
  const Entries = addEntryIds(messages.map(({ ReceiptHandle }) => ({ ReceiptHandle, VisibilityTimeout: 5 })));
  const expectedFailure = { Code: "ReceiptHandleIsInvalid", SenderFault: true };
  const expectedResult = { Failed: [expectedFailure, expectedFailure], Successful: [{ Id: "2" }] };

  expect(await getOutcome(queue.delete(messages[0]))).toBe("404 ReceiptHandleIsInvalid");
  expect(await sdk.changeMessageVisibilityBatch({ QueueUrl: queue.QueueUrl, Entries })).toMatchObject(expectedResult);
  expect(await sdk.deleteMessageBatch({ QueueUrl: queue.QueueUrl, Entries })).toMatchObject(expectedResult);
});

test("visibility cannot be extended to 12 hours after the receive", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  await queue.send("a");
  const [message] = await queue.receive();

  await expect(queue.changeVisibility(message, 43_200)).rejects.toThrow("beyond the limit");
  await queue.changeVisibility(message, 43_000);
  advanceSeconds(42_000);
  await expect(queue.changeVisibility(message, 1201)).rejects.toThrow("beyond the limit");
  await queue.changeVisibility(message, 1199);
  advanceSeconds(1199);
  const [redeliveredMessage] = await queue.receive();
  expect(await getOutcome(queue.changeVisibility(redeliveredMessage, 43_000))).toBe("accepted");
});

test("the retention period expires both visible and in-flight messages", async () => {
  const { createQueue, advanceSeconds, server } = await startTestServer();
  const queue = await createQueue("jobs", { MessageRetentionPeriod: "60" });
  await queue.send("held");
  await queue.receive({ VisibilityTimeout: 600 });
  await queue.send("waiting");
  advanceSeconds(59);
  await queue.send("young");
  advanceSeconds(1);

  expect(await queue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
  expect(server.ledger.filter(({ event }) => event === "expired")).toMatchObject([
    { body: "held" },
    { body: "waiting" },
  ]);
});

test("a message moves to the dead-letter queue on the receive that would exceed maxReceiveCount", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const deadLetterQueue = await createQueue("dead");
  const queue = await createQueue("jobs", { ...createRedrivePolicy("dead", 2), VisibilityTimeout: "0" });
  const { MessageId } = await queue.send("poison");
  const [{ Attributes }] = await queue.receive();
  await queue.receive();
  advanceSeconds(100);
  const { response } = await deadLetterQueue.startLongPoll();
  expect(await queue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });

  expect(await queue.receive()).toEqual([]);

  expect(await response).toMatchObject([
    {
      MessageId,
      Attributes: { ...Attributes, ApproximateReceiveCount: "3", DeadLetterQueueSourceArn: formatArn("jobs") },
    },
  ]);
});

test("a dead letter's retention period starts at its original send", async () => {
  const { createQueue, advanceSeconds } = await startTestServer();
  const deadLetterQueue = await createQueue("dead", { MessageRetentionPeriod: "60" });
  const queue = await createQueue("jobs", createRedrivePolicy("dead", 1));
  await queue.send("old");
  await queue.receive();
  advanceSeconds(30);
  await deadLetterQueue.send("young");
  await queue.receive();
  advanceSeconds(30);

  expect(await deadLetterQueue.receiveBodies()).toEqual(["young"]);
});

test("queues that redrive to each other still deliver", async () => {
  const { createQueue } = await startTestServer();
  const queue = await createQueue("one");
  const otherQueue = await createQueue("other", createRedrivePolicy("one", 1));
  await queue.setAttributes(createRedrivePolicy("other", 1));
  await queue.send("a");
  await queue.receive({ VisibilityTimeout: 0 });
  await queue.receive();

  expect(await otherQueue.receiveBodies()).toEqual(["a"]);
});
