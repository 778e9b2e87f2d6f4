// Parses SNS, S3 and EventBridge envelopes. Errors name the missing fields, and never quote the message.

import type { RawAttribute, RawAttributes } from "../client/api.js";
import { mapValues } from "../util/collections.js";
import { getMemberSource } from "./json-source.js";
import { parseJsonLossless } from "./large-integers.js";

export const ENVELOPE_KINDS = ["sns", "s3", "eventbridge"] as const;
export type EnvelopeKind = (typeof ENVELOPE_KINDS)[number];

/** The metadata that wrapped the body, with AWS's field names. */
export interface Envelope {
  /** The whole message, as it was delivered. */
  readonly text: string;
  /** Set if the message came through SNS. */
  readonly sns?: SnsFields;
  readonly eventBridge?: EventBridgeFields;
  /** The event's `Records`, unmodified. */
  readonly s3?: readonly Fields[];
}

/** A notification without its `Message` and `MessageAttributes`. */
export interface SnsFields extends Fields {
  readonly MessageId: string;
  readonly TopicArn: string;
  readonly Timestamp: string;
  readonly Subject?: string;
}

/** An event without its `detail`. */
export interface EventBridgeFields extends Fields {
  readonly id: string;
  readonly source: string;
  readonly "detail-type": string;
  readonly account: string;
  readonly region: string;
  readonly time: string;
  readonly resources: readonly string[];
}

/** An event on one S3 object. */
export interface S3Change {
  /** Such as "ObjectCreated:Put". */
  event: string;
  bucket: string;
  /** URL-decoded, so it can be passed directly to the S3 API. */
  key: string;
  /** Absent in a removal event, as is `eTag`. */
  size?: number;
  eTag?: string;
  versionId?: string;
  /** Orders the events of one key. Absent in lifecycle, tiering and ACL events. */
  sequencer?: string;
  /** In ISO 8601. */
  time: string;
}

interface ParsedEnvelope {
  /** The body's text. */
  text: string;
  envelope: Envelope;
  /** The SNS message attributes. */
  attributes?: RawAttributes;
}

type Fields = Readonly<Record<string, unknown>>;

const S3_TEST_EVENT = "s3:TestEvent";

/** Throws a `TypeError` unless `text` is an envelope of this kind. */
export function parseEnvelope(text: string, kind: EnvelopeKind): ParsedEnvelope {
  const outer = parseFields(text);
  if (kind !== "sns" && outer.TopicArn === undefined) return parseEvent(outer, text, kind, { text });
  const notification = parseNotification(outer, text);
  if (kind === "sns") return notification;
  return {
    ...notification,
    ...parseEvent(parseFields(notification.text), notification.text, kind, notification.envelope),
  };
}

/** S3 sends a test event when a bucket's notifications are configured. It refers to no object. */
export function isS3TestEvent(text: string): boolean {
  try {
    return text.includes(S3_TEST_EVENT) && parseEnvelope(text, "s3").envelope.s3?.length === 0;
  } catch {
    return false;
  }
}

function parseNotification(notification: Fields, text: string): ParsedEnvelope {
  const { Message, MessageAttributes, ...sns } = notification;
  if (sns.Type === "SubscriptionConfirmation") {
    throw new TypeError("the body is an SNS SubscriptionConfirmation, not a Notification");
  }
  if (sns.Type !== "Notification" || typeof sns.TopicArn !== "string" || typeof Message !== "string") {
    throw new TypeError("the body is not an SNS notification (raw message delivery adds no envelope)");
  }
  const attributes = mapValues(toFields(MessageAttributes), toRawAttribute);
  return { text: Message, envelope: { text, sns: sns as SnsFields }, attributes };
}

function toRawAttribute(attribute: unknown): RawAttribute {
  const { Type: DataType, Value } = toFields(attribute);
  if (typeof DataType !== "string" || typeof Value !== "string") {
    throw new TypeError("an attribute of the SNS notification lacks its Type or Value");
  }
  return DataType.startsWith("Binary") ? { DataType, BinaryValue: Value } : { DataType, StringValue: Value };
}

function parseEvent(event: Fields, eventText: string, kind: "s3" | "eventbridge", envelope: Envelope): ParsedEnvelope {
  if (kind === "s3") {
    const records = getS3Records(event);
    return { text: JSON.stringify(records.map(toS3Change)), envelope: { ...envelope, s3: records } };
  }
  const { detail, ...rest } = event;
  if (detail === undefined || typeof rest.source !== "string" || typeof rest["detail-type"] !== "string") {
    throw new TypeError("the body is not an EventBridge event: source, detail-type or detail is missing");
  }
  return {
    text: getMemberSource(eventText, "detail"),
    envelope: { ...envelope, eventBridge: rest as EventBridgeFields },
  };
}

function getS3Records({ Event, Records }: Fields): Fields[] {
  if (Array.isArray(Records) && Records.length > 0) return Records.map(toFields);
  if (Event === S3_TEST_EVENT) return [];
  throw new TypeError("the body is not an S3 event: Records is missing or empty");
}

function toS3Change({ eventName: event, eventTime: time, s3 }: Fields): S3Change {
  const bucket = toFields(toFields(s3).bucket).name;
  const { key, size, eTag, versionId, sequencer } = toFields(toFields(s3).object);
  if (![event, time, bucket, key].every((value) => typeof value === "string")) {
    throw new TypeError("the body is not an S3 event: a record lacks eventName, eventTime, bucket.name or object.key");
  }
  const decoded = decodeKey(key as string);
  return { event, bucket, key: decoded, size, eTag, versionId: versionId ?? undefined, sequencer, time } as S3Change;
}

function decodeKey(key: string): string {
  try {
    return decodeURIComponent(key.replaceAll("+", " "));
  } catch {
    throw new TypeError("a key in the S3 event is not URL-encoded");
  }
}

/** Returns no fields for invalid JSON, which then fails like any other invalid envelope. */
function parseFields(text: string): Fields {
  try {
    return toFields(parseJsonLossless(text));
  } catch {
    return {};
  }
}

function toFields(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}
