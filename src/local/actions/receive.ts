import { ACCOUNT_ID, formatArn } from "../store/arn.js";
import type { Content, Delivery } from "../store/message.js";
import type { LocalQueue } from "../store/queue.js";
import { MAX_VISIBILITY_SECONDS, MAX_WAIT_SECONDS } from "../store/settings.js";
import { type ApiRequest, type Caller, isRequested, type Output, omitIfEmpty } from "./action.js";
import { hashAttributes, serializeAttributes } from "./attributes.js";
import { MAX_BATCH_ENTRIES } from "./batch.js";
import { readInteger, readList, readToken, toText } from "./input.js";

type AttributeReader = [name: string, (content: Content, delivery: Delivery, caller: Caller) => string | undefined];

const SYSTEM_ATTRIBUTES: readonly AttributeReader[] = [
  ["SenderId", () => ACCOUNT_ID],
  ["SentTimestamp", (content) => String(content.sentEpochMs)],
  ["ApproximateReceiveCount", (_, { receiveCount }) => String(receiveCount)],
  ["ApproximateFirstReceiveTimestamp", (_, { message }) => String(message.firstReceivedEpochMs)],
  ["SequenceNumber", (content) => content.sequenceNumber],
  ["MessageGroupId", (content) => content.groupId],
  ["MessageDeduplicationId", (content) => content.deduplicationId],
  ["AWSTraceHeader", (content) => content.traceHeader],
  ["DeadLetterQueueSourceArn", ({ deadLetterSource: source }, _, caller) => source && formatArn(source, caller.region)],
];

export function receiveMessage(queue: LocalQueue, { input, account, caller }: ApiRequest): Output | Promise<Output> {
  const { settings } = queue;
  const systemNames = ["MessageSystemAttributeNames", "AttributeNames"].flatMap((key) => readList(input, key, toText));
  const readers = SYSTEM_ATTRIBUTES.filter(([name]) => isRequested(systemNames, name));
  const filters = readList(input, "MessageAttributeNames", toText);
  const toOutput = (deliveries: Delivery[]): Output => ({
    Messages: omitIfEmpty(deliveries.map((delivery) => serializeMessage(delivery, readers, filters, caller))),
  });
  const result = queue.receive({
    maxMessages: readInteger(input, "MaxNumberOfMessages", 1, MAX_BATCH_ENTRIES) ?? 1,
    waitSeconds: readInteger(input, "WaitTimeSeconds", 0, MAX_WAIT_SECONDS) ?? settings.waitSeconds,
    visibilitySeconds: readInteger(input, "VisibilityTimeout", 0, MAX_VISIBILITY_SECONDS) ?? settings.visibilitySeconds,
    attemptId: queue.isFifo ? readToken(input, "ReceiveRequestAttemptId") : undefined,
    arrivedAtMs: account.clock.monotonicMs(),
  });
  return Array.isArray(result) ? toOutput(result) : result.then(toOutput);
}

function serializeMessage(delivery: Delivery, readers: AttributeReader[], filters: string[], caller: Caller): Output {
  const { content } = delivery.message;
  let systemAttributes: Output | undefined;
  for (const [name, read] of readers) {
    const value = read(content, delivery, caller);
    if (value === undefined) continue;
    systemAttributes ??= {};
    systemAttributes[name] = value;
  }
  const attributes = content.attributes.filter(({ name }) => filters.some((filter) => matchesFilter(filter, name)));
  return {
    MessageId: content.id,
    ReceiptHandle: delivery.receipt,
    MD5OfBody: content.bodyMd5,
    Body: content.body,
    Attributes: systemAttributes,
    MD5OfMessageAttributes: hashAttributes(attributes),
    MessageAttributes: attributes.length > 0 ? serializeAttributes(attributes) : undefined,
  };
}

function matchesFilter(filter: string, name: string): boolean {
  if (filter === "All" || filter === "*" || filter === name) return true;
  // The dot is not part of the prefix: "Hel.*" matches "Hello".
  return filter.endsWith(".*") && name.startsWith(filter.slice(0, -2));
}
