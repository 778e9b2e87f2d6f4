import { hash } from "node:crypto";
import { sumBy } from "../../util/collections.js";
import { createMissingError, createRequestError, createValueError, ServiceError } from "../service-error.js";
import type { Attribute } from "../store/message.js";
import type { LocalQueue } from "../store/queue.js";
import { MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES } from "../store/settings.js";
import type { ApiRequest, Output } from "./action.js";
import { getAttributeBytes, hashAttributes, readAttributes, validateAttributes } from "./attributes.js";
import { readEntries, runEntries } from "./batch.js";
import { FORBIDDEN_CHARACTER, type Input, readInteger, readString, readToken } from "./input.js";

const WRONG_QUEUE_TYPE = "The request include parameter that is not valid for this queue type";

/** A message whose size is known, but whose content has not been validated. */
interface ParsedMessage {
  /** The batch entry id; undefined for `SendMessage`. */
  readonly Id: unknown;
  readonly input: Input;
  readonly body: string;
  readonly attributes: readonly Attribute[];
  readonly byteCount: number;
}

export function sendMessage(queue: LocalQueue, { input, caller }: ApiRequest): Output {
  return validateAndSend(queue, parseMessage(queue, input, undefined), caller.traceHeader);
}

export function sendMessageBatch(queue: LocalQueue, request: ApiRequest): Output {
  const parsedMessages = readEntries(request.input).map((entry) => parseMessage(queue, entry, entry.Id));
  const byteCount = sumBy(parsedMessages, (parsedMessage) => parsedMessage.byteCount);
  if (byteCount > MAX_MESSAGE_BYTES) {
    const message = `Batch requests cannot be longer than ${MAX_MESSAGE_BYTES} bytes. You have sent ${byteCount} bytes.`;
    throw new ServiceError("BatchRequestTooLong", message);
  }
  const { traceHeader } = request.caller;
  return runEntries(request, parsedMessages, (parsedMessage) => validateAndSend(queue, parsedMessage, traceHeader));
}

/** An error thrown here fails the whole batch. */
function parseMessage(queue: LocalQueue, input: Input, Id: unknown): ParsedMessage {
  if (queue.isFifo && input.MessageGroupId == null) {
    const error = createMissingError("MessageGroupId");
    throw Id === undefined ? error : createRequestError(error.message);
  }
  if (queue.isFifo && input.MessageDeduplicationId == null && !queue.settings.deduplicatesByContent) {
    throw createRequestError(
      "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly",
    );
  }
  const body = readString(input, "MessageBody") ?? "";
  const attributes = readAttributes(input, "MessageAttributes");
  return { Id, input, body, attributes, byteCount: Buffer.byteLength(body) + getAttributeBytes(attributes) };
}

/** An error thrown here fails only one batch entry. */
function validateAndSend(queue: LocalQueue, message: ParsedMessage, traceHeader: string | undefined): Output {
  const { Id, input, body, attributes, byteCount } = message;
  const { maxMessageBytes } = queue.settings;
  if (body === "") throw createMissingError("MessageBody", "EmptyValue");
  if (byteCount > maxMessageBytes) {
    const problem = Id === undefined ? "are invalid" : "cannot be validated";
    const reason = `Message must be shorter than ${maxMessageBytes} bytes`;
    throw createRequestError(`One or more parameters ${problem}. Reason: ${reason}.`);
  }
  if (FORBIDDEN_CHARACTER.test(body)) {
    throw new ServiceError("InvalidMessageContents", "MessageBody contains a character that is invalid in XML.");
  }
  const systemAttributes = readAttributes(input, "MessageSystemAttributes");
  const payload = {
    body,
    bodyMd5: hash("md5", body),
    attributes: validateAttributes(attributes),
    traceHeader: readTraceHeader(systemAttributes) ?? traceHeader,
    groupId: readToken(input, "MessageGroupId"),
    deduplicationId: readDeduplicationId(queue, input, body),
  };
  const { id, sequenceNumber } = queue.send(payload, readDelaySeconds(queue, input));
  return {
    Id,
    MessageId: id,
    MD5OfMessageBody: payload.bodyMd5,
    MD5OfMessageAttributes: hashAttributes(attributes),
    MD5OfMessageSystemAttributes: hashAttributes(systemAttributes),
    SequenceNumber: sequenceNumber,
  };
}

function readTraceHeader(systemAttributes: readonly Attribute[]): string | undefined {
  if (systemAttributes.some(({ name, dataType }) => name !== "AWSTraceHeader" || dataType !== "String")) {
    throw createRequestError("MessageSystemAttributes supports only AWSTraceHeader, with DataType String.");
  }
  return validateAttributes(systemAttributes)[0]?.value.toString();
}

function readDeduplicationId(queue: LocalQueue, input: Input, body: string): string | undefined {
  const providedId = readToken(input, "MessageDeduplicationId");
  if (providedId && !queue.isFifo) throw createValueError("MessageDeduplicationId", providedId, WRONG_QUEUE_TYPE);
  return queue.isFifo ? (providedId ?? hash("sha256", body)) : undefined;
}

function readDelaySeconds(queue: LocalQueue, input: Input): number {
  const providedSeconds = readInteger(input, "DelaySeconds", 0, MAX_DELAY_SECONDS);
  if (!queue.isFifo) return providedSeconds ?? queue.settings.delaySeconds;
  if (providedSeconds) throw createValueError("DelaySeconds", providedSeconds, WRONG_QUEUE_TYPE);
  return queue.settings.delaySeconds;
}
