import type { FailedEntry, RawAttribute, RawMessage, SendResult } from "../api.js";

interface ResponseLists {
  Messages?: RawMessage[];
  Successful?: SendResult[];
  Failed?: FailedEntry[];
}

/** Throws if a parsed `response` lacks required fields, so that callers need not check them. */
export function validateResponse(action: string, response: ResponseLists): void {
  const isValid =
    typeof response === "object" &&
    isValidList(response.Messages, isMessage) &&
    isValidList(response.Successful, (entry) => action !== "SendMessageBatch" || isString(entry.MessageId)) &&
    isValidList(response.Failed, (entry) => isString(entry.Message ?? ""));
  if (!isValid) throw new Error(`The ${action} response has missing or invalid fields`);
}

function isValidList<T>(list: T[] | undefined, isValid: (item: T) => boolean): boolean {
  return !list || (Array.isArray(list) && list.every((item) => item && isValid(item)));
}

function isMessage({ MessageId, ReceiptHandle, Body, MessageAttributes }: RawMessage): boolean {
  const attributes = MessageAttributes && Object.values(MessageAttributes);
  return isString(MessageId) && isString(ReceiptHandle) && isString(Body) && isValidList(attributes, isAttribute);
}

function isAttribute({ DataType, StringValue, BinaryValue }: RawAttribute): boolean {
  return isString(DataType) && isString(DataType.startsWith("Binary") ? BinaryValue : StringValue);
}

function isString(value: unknown): boolean {
  return typeof value === "string";
}
