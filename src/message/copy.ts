// Send entries that copy a received message. The body and attributes are never parsed or rewritten.

import type { RawAttribute, RawAttributes, RawMessage, SendEntry } from "../client/api.js";
import { MAX_ATTRIBUTES, MAX_MESSAGE_BYTES } from "../client/limits.js";
import { mapValues } from "../util/collections.js";
import { truncateText } from "../util/text.js";
import { computeMessageBytes, FORBIDDEN_CHARACTER, normalizeAttribute } from "./attributes.js";
import { type OutboundMessage, REASON_ATTRIBUTE, SOURCE_ATTRIBUTE } from "./message.js";
import {
  type CheckpointText,
  createStateAttribute,
  getLatestCheckpoint,
  type MessageState,
  omitState,
  parseState,
  STATE_ATTRIBUTE,
  serializeState,
} from "./state.js";

export const MAX_REASON_LENGTH = 2000;
const FORBIDDEN_CHARACTERS = new RegExp(FORBIDDEN_CHARACTER, "gu");

/** The failure reason of a dead letter, and the URL of its source queue. */
export interface DeadLetterMetadata {
  reason: string;
  source: string;
}

export interface CopyOptions {
  metadata?: DeadLetterMetadata | undefined;
  /** Replaces the checkpoint that the message arrived with. */
  newCheckpoint?: CheckpointText | undefined;
}

/** Creates a copy for another queue, where it starts a new lineage and keeps only its checkpoint and its job set. */
export function createCopyEntry(raw: RawMessage, isFifoTarget: boolean, options: CopyOptions = {}): OutboundMessage {
  const { metadata, newCheckpoint } = options;
  const checkpoint = getLatestCheckpoint(raw, newCheckpoint);
  const jobSet = parseState(raw)?.jobSet;
  const reason =
    metadata && (truncateText(metadata.reason, MAX_REASON_LENGTH).replace(FORBIDDEN_CHARACTERS, "\uFFFD") || "?");
  // In order of priority, if not all of them fit. A tracked job must stay tracked, and a redrive needs the source.
  const additions = [
    [STATE_ATTRIBUTE, jobSet && serializeState({ jobSet })],
    [SOURCE_ATTRIBUTE, metadata?.source],
    [STATE_ATTRIBUTE, checkpoint === undefined ? undefined : serializeState({ checkpoint, jobSet })],
    [REASON_ATTRIBUTE, reason],
  ] as const;
  let attributes = omitDeadLetterMetadata(getRawAttributes(raw));
  for (const [name, value] of additions) {
    if (value === undefined) continue;
    const extended = { ...attributes, [name]: createStringAttribute(value) };
    if (isWithinLimits(raw.Body, extended)) attributes = extended;
  }
  return createEntry(raw, attributes, isFifoTarget);
}

/** Creates a copy for the same standard queue. Returns undefined if `state` does not fit within SQS's limits. */
export function createRequeueEntry(
  raw: RawMessage,
  delaySeconds: number,
  state: MessageState | undefined,
): OutboundMessage | undefined {
  const sourceArn = raw.Attributes?.DeadLetterQueueSourceArn;
  // SQS's own record of a dead letter's source is not copied, and a reason beside it is from an earlier failure.
  const attributes = sourceArn
    ? { ...omitDeadLetterMetadata(getRawAttributes(raw)), [SOURCE_ATTRIBUTE]: createStringAttribute(sourceArn) }
    : getRawAttributes(raw);
  const copyAttributes = state ? { ...attributes, ...createStateAttribute(state) } : attributes;
  return isWithinLimits(raw.Body, copyAttributes) ? createEntry(raw, copyAttributes, false, delaySeconds) : undefined;
}

function getRawAttributes(raw: RawMessage): RawAttributes {
  return mapValues(omitState(raw.MessageAttributes ?? {}), normalizeAttribute);
}

function isWithinLimits(text: string, attributes: RawAttributes): boolean {
  return Object.keys(attributes).length <= MAX_ATTRIBUTES && computeMessageBytes(text, attributes) <= MAX_MESSAGE_BYTES;
}

function createEntry(
  raw: RawMessage,
  attributes: RawAttributes,
  isFifoTarget: boolean,
  delaySeconds?: number,
): OutboundMessage {
  const { MessageId, Body, Attributes: { MessageGroupId, AWSTraceHeader } = {} } = raw;
  const group = isFifoTarget ? (MessageGroupId ?? MessageId) : undefined;
  const entry: SendEntry = {
    MessageBody: Body,
    DelaySeconds: delaySeconds,
    MessageAttributes: Object.keys(attributes).length > 0 ? attributes : undefined,
    MessageSystemAttributes: AWSTraceHeader ? { AWSTraceHeader: createStringAttribute(AWSTraceHeader) } : undefined,
    MessageGroupId: group ?? MessageGroupId,
    // With the original deduplication ID, SQS would drop the copy and the original would still be deleted.
    MessageDeduplicationId: isFifoTarget ? MessageId : undefined,
  };
  return { entry, group, bytes: computeMessageBytes(Body, attributes) };
}

export function omitDeadLetterMetadata<Value>(attributes: Readonly<Record<string, Value>>): Record<string, Value> {
  const { [REASON_ATTRIBUTE]: _reason, [SOURCE_ATTRIBUTE]: _source, ...userAttributes } = attributes;
  return userAttributes;
}

function createStringAttribute(StringValue: string): RawAttribute {
  return { DataType: "String", StringValue };
}
