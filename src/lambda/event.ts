// Lambda's SQS event. These types are compatible with @types/aws-lambda, without depending on it.

import type { RawAttribute, RawMessage } from "../client/api.js";
import { getAttributeText, normalizeAttribute } from "../message/attributes.js";
import { mapValues } from "../util/collections.js";

export interface LambdaRecord {
  messageId: string;
  receiptHandle: string;
  body: string;
  attributes: object;
  messageAttributes?: Record<string, LambdaAttribute> | undefined;
  eventSourceARN: string;
}

interface LambdaAttribute {
  dataType: string;
  stringValue?: string | undefined;
  binaryValue?: string | undefined;
}

export interface LambdaEvent {
  Records: readonly LambdaRecord[];
}

export interface LambdaContext {
  getRemainingTimeInMillis(): number;
}

export interface LambdaResult {
  batchItemFailures: { itemIdentifier: string }[];
}

const REQUIRED_FIELDS = ["messageId", "receiptHandle", "body", "eventSourceARN"] as const;

/** Throws if no record is from SQS, as when the function has another service's trigger. */
export function parseRecords(event: LambdaEvent): readonly LambdaRecord[] {
  const records = event?.Records;
  if (Array.isArray(records) && (records.length === 0 || records.some((record) => !findMissingField(record))))
    return records;
  throw new TypeError(`This is not an SQS event, whose Records each have the fields ${REQUIRED_FIELDS.join(", ")}`);
}

/** Throws if `record` is malformed. Omits the digests: Lambda has received the message, and test events have no valid ones. */
export function toRawMessage(record: LambdaRecord): RawMessage {
  const missingField = findMissingField(record);
  if (missingField) throw new TypeError(`${missingField} is not a string`);
  const attributes = mapValues(record.messageAttributes ?? {}, toRawAttribute);
  return {
    MessageId: record.messageId,
    ReceiptHandle: record.receiptHandle,
    Body: record.body,
    MD5OfBody: "",
    Attributes: (record.attributes ?? {}) as Record<string, string>,
    MessageAttributes: Object.keys(attributes).length > 0 ? attributes : undefined,
  };
}

function findMissingField(record: LambdaRecord): string | undefined {
  return REQUIRED_FIELDS.find((name) => typeof record?.[name] !== "string");
}

/** Some emulators and test events spell the fields as the SQS API does. */
function toRawAttribute(attribute: LambdaAttribute & Partial<RawAttribute>, name: string): RawAttribute {
  const DataType = attribute?.dataType ?? attribute?.DataType;
  if (typeof DataType !== "string") throw new TypeError(`the attribute "${name}" has no dataType`);
  const rawAttribute = normalizeAttribute({
    DataType,
    StringValue: attribute.stringValue ?? attribute.StringValue,
    BinaryValue: attribute.binaryValue ?? attribute.BinaryValue,
  });
  if (typeof getAttributeText(rawAttribute) === "string") return rawAttribute;
  throw new TypeError(`the attribute "${name}" has no stringValue or binaryValue for its dataType`);
}
