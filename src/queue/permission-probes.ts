// Tests a permission with a request that sends, changes and deletes nothing.
import type { BatchAction, Batches } from "../client/api.js";
import { SqsError } from "../client/errors.js";
import type { QueueClient } from "../client/queue-client.js";

const INVALID_RECEIPT = "sqs-crew-doctor";

/** SQS rejects each of these entries as invalid if the action is allowed, and otherwise denies the request. */
export const PERMISSION_PROBES: Record<string, (queue: QueueClient) => Promise<SqsError | undefined>> = {
  "sqs:DeleteMessage": (queue) => sendProbe(queue, "DeleteMessageBatch", { ReceiptHandle: INVALID_RECEIPT }),
  "sqs:ChangeMessageVisibility": (queue) =>
    sendProbe(queue, "ChangeMessageVisibilityBatch", { ReceiptHandle: INVALID_RECEIPT, VisibilityTimeout: 0 }),
  // Both the body and the delay are invalid.
  "sqs:SendMessage": (queue) => sendProbe(queue, "SendMessageBatch", { MessageBody: "\0", DelaySeconds: 901 }),
};

async function sendProbe<A extends BatchAction>(
  queue: QueueClient,
  action: A,
  entry: Batches[A]["entry"],
): Promise<SqsError | undefined> {
  const [outcome] = await queue.callBatch(action, [entry]);
  return outcome instanceof SqsError ? outcome : undefined;
}
