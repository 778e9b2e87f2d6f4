import { createLambdaRecord } from "./events.js";

/** Receives an event as Lambda does. Unlike `queue.receive()`, it keeps every attribute and SQS's own counts. */
export async function receiveLambdaEvent({ name, queueClient }, visibilitySeconds, max = 10) {
  const [input, timeoutMs] = queueClient.createReceiveRequest(max, 1, visibilitySeconds);
  const { Messages = [] } = await queueClient.call("ReceiveMessage", input, { timeoutMs });
  const Records = Messages.map(({ MessageId, ReceiptHandle, Body, Attributes, MessageAttributes = {} }) =>
    createLambdaRecord({
      id: MessageId,
      receipt: ReceiptHandle,
      text: Body,
      queue: name,
      receiveCount: Attributes.ApproximateReceiveCount,
      sentAt: new Date(Number(Attributes.SentTimestamp)),
      groupId: Attributes.MessageGroupId,
      rawAttributes: MessageAttributes,
    }),
  );
  return { Records };
}

/** Simulates one poll of an SQS trigger: it calls `handleEvent` and deletes what that reports as finished. Resolves to the record count. */
export async function runTrigger(queue, handleEvent, functionSeconds) {
  const { Records } = await receiveLambdaEvent(queue, functionSeconds + 5);
  if (Records.length === 0) return 0;
  const context = { getRemainingTimeInMillis: () => functionSeconds * 1000 };
  const result = await handleEvent({ Records }, context).catch(() => undefined);
  const failedIds = new Set(result?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
  const finished = result ? Records.filter(({ messageId }) => !failedIds.has(messageId)) : [];
  await Promise.allSettled(finished.map(({ receiptHandle }) => queue.delete({ receipt: receiptHandle })));
  return Records.length;
}
