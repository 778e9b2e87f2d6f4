import { type Address, parseAddress } from "../client/address.js";
import type { CallOptions } from "../client/client.js";
import type { QueueDescription, RedrivePolicy } from "../client/description.js";
import { isAccessDenied, SqsError } from "../client/errors.js";
import type { QueueClient } from "../client/queue-client.js";
import type { Message } from "../message/message.js";
import { formatCount } from "../util/format.js";

export function getDeadLetterQueueName({ deadLetterArn }: RedrivePolicy): string {
  return parseAddress(deadLetterArn).name;
}

export function formatRedrivePolicy(queueName: string, policy: RedrivePolicy): string {
  return `${queueName} moves a message to ${getDeadLetterQueueName(policy)} after ${formatCount(policy.maxReceives, "receive")}`;
}

/**
 * Guards a scan that returns messages to `queue`. Throws `createError(reason)` if that could dead-letter them: if the
 * redrive policy is unreadable, or if there is one and `canRequeue` is false.
 */
export async function assertScanIsSafe(
  queue: { name: string; describe(): Promise<QueueDescription> },
  canRequeue: boolean,
  createError: (reason: string) => Error,
): Promise<void> {
  const { redrivePolicy } = await queue.describe().catch((error) => {
    if (!isAccessDenied(error)) throw error;
    throw createError(`Cannot read the redrive policy of ${queue.name}: ${error.message}`);
  });
  if (redrivePolicy && !canRequeue) throw createError(`${formatRedrivePolicy(queue.name, redrivePolicy)}.`);
}

/**
 * Whether `deadLetterQueue` may have a source besides `sourceArns`. SQS lists only redrive policies, so a queue that is
 * the target of none may have any source.
 */
export async function mayBeShared(
  deadLetterQueue: QueueClient,
  sourceArns: readonly string[],
  options?: CallOptions,
): Promise<boolean> {
  try {
    const { queueUrls = [] } = await deadLetterQueue.call("ListDeadLetterSourceQueues", { MaxResults: 1000 }, options);
    const sourceNames = sourceArns.map((arn) => parseAddress(arn).name);
    return queueUrls.length === 0 || queueUrls.some((url) => !sourceNames.includes(parseAddress(url).name));
  } catch (error) {
    // The action may be denied, and not every server has it.
    if (error instanceof SqsError && !error.retryable) return true;
    throw error;
  }
}

/**
 * Returns the name of a dead letter's source. If that is in another account or region than the message, or is
 * malformed, it returns the source as recorded, so that the result never stands for two queues.
 */
export function getSourceQueueName(message: Message): string | undefined {
  const source = parseSource(message);
  return source && (!message.queueUrl || isSameLocation(source, parseAddress(message.queueUrl)))
    ? source.name
    : message.deadLetter?.source;
}

/** Whether `message` is a dead letter of `expected`. A bare name is in the account and region of the message. */
export function hasSource(message: Message, expected: Address): boolean {
  if (!expected.account) return getSourceQueueName(message) === expected.name;
  const source = parseSource(message);
  return source?.name === expected.name && isSameLocation(source, expected);
}

function parseSource({ deadLetter }: Message): Address | undefined {
  try {
    return deadLetter?.source ? parseAddress(deadLetter.source) : undefined;
  } catch {
    // Any producer can set the attribute.
    return undefined;
  }
}

/** A worker records the source as a URL and SQS as an ARN, so this compares the fields that both addresses have. */
function isSameLocation(a: Address, b: Address): boolean {
  return (["account", "region"] as const).every((key) => !a[key] || !b[key] || a[key] === b[key]);
}
