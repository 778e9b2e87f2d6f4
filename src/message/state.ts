// What a job keeps when it is requeued, because SQS treats the copy as a new message.

import type { RawAttribute, RawAttributes, RawMessage } from "../client/api.js";

/** Stored in queues, so neither the name nor the meaning of a version 1 field can change. */
export const STATE_ATTRIBUTE = "sqs-crew.state";

export interface MessageState {
  readonly v: 1;
  /** The ID that `send` returned. */
  readonly id: string;
  /** The epoch time of the first send, in ms. */
  readonly sentAt: number;
  /** The receives of earlier copies, without those that only deferred the job. */
  readonly receives: number;
  /** The failed attempts since the first requeue that carried a receive. */
  readonly failures: number;
  /** Shared by all the copies that descend from one message. */
  readonly lineage: string;
  /** The number of requeues since that message. */
  readonly generation: number;
  /** The epoch time in ms before which the job must not run, if its delay exceeded SQS's limit. */
  readonly dueAt?: number | undefined;
  /** The last value that the handler saved. */
  readonly checkpoint?: unknown;
  readonly jobSet?: JobSetReference | undefined;
}

/** Identifies a job of a job set. */
export interface JobSetKey {
  /** The name of the set. */
  readonly name: string;
  readonly key: string;
}

/** Links a message to its record in a tracker. */
export interface JobSetReference extends JobSetKey {
  readonly trackerId: string;
  /** Distinguishes a set from a deleted one of the same name. */
  readonly setId: string;
  /** Increases when the key is sent again, which makes its earlier messages obsolete. */
  readonly generation: number;
}

/** The fields that a message keeps when it moves to another queue. */
export type PortableState = Pick<MessageState, "checkpoint" | "jobSet">;

/** Caches the result of `parseState`, which several steps of the processor need. */
const PARSED_STATE = Symbol("parsed state");
type StateAttribute = RawAttribute & { [PARSED_STATE]?: MessageState | undefined };

/** A checkpoint as JSON text, which no later change of the saved value can affect. */
export type CheckpointText = string;

/**
 * Returns undefined if `raw` has no valid version 1 state. A copy in another queue stores only its `PortableState`, so its
 * other fields are those of a new message.
 */
export function parseState(raw: RawMessage): MessageState | undefined {
  const attribute: StateAttribute | undefined = raw.MessageAttributes?.[STATE_ATTRIBUTE];
  if (attribute?.StringValue === undefined) return undefined;
  attribute[PARSED_STATE] ??= parseStateText(attribute.StringValue, raw);
  return attribute[PARSED_STATE];
}

function parseStateText(text: string, raw: RawMessage): MessageState | undefined {
  try {
    const fields = JSON.parse(text);
    const state: MessageState = Object.assign(createInitialState(raw), fields);
    return fields.v === 1 && hasValidFields(state) ? state : undefined;
  } catch {
    return undefined;
  }
}

function hasValidFields(state: MessageState): boolean {
  const { id, lineage, sentAt, receives, failures, generation, dueAt = 0, jobSet } = state;
  return (
    [id, lineage].every(isString) &&
    [sentAt, receives, failures, generation, dueAt].every(isNonNegativeInteger) &&
    (jobSet === undefined || isJobSetReference(jobSet))
  );
}

export function isJobSetReference(value: unknown): boolean {
  const { name, key, trackerId, setId, generation }: JobSetReference = Object(value);
  return [name, key, trackerId, setId].every(isString) && isNonNegativeInteger(generation);
}

function isString(value: unknown): boolean {
  return typeof value === "string";
}

function isNonNegativeInteger(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0;
}

export function getState(raw: RawMessage): MessageState {
  return parseState(raw) ?? createInitialState(raw);
}

function createInitialState(raw: RawMessage): MessageState {
  const id = raw.MessageId;
  return { v: 1, id, sentAt: getSentAtMs(raw), receives: 0, failures: 0, lineage: id, generation: 0 };
}

/** Escapes the two characters that SQS forbids and `JSON.stringify` leaves unescaped. */
export function serializeState(state: PortableState): string {
  return JSON.stringify({ v: 1, ...state }).replace(
    /[\uFFFE\uFFFF]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16)}`,
  );
}

export function createStateAttribute(state: PortableState): RawAttributes {
  return { [STATE_ATTRIBUTE]: { DataType: "String", StringValue: serializeState(state) } };
}

/** Returns the value of `newCheckpoint`, or else the checkpoint that `raw` arrived with. */
export function getLatestCheckpoint(raw: RawMessage, newCheckpoint: CheckpointText | undefined): unknown {
  // A copy, because a handler may modify it.
  return newCheckpoint === undefined ? structuredClone(parseState(raw)?.checkpoint) : JSON.parse(newCheckpoint);
}

/** SQS's count for this copy, which is what a redrive policy limits. */
export function getReceiveCount({ Attributes }: RawMessage): number {
  return Number(Attributes?.ApproximateReceiveCount ?? 1);
}

/** When this copy was sent. */
export function getSentAtMs({ Attributes }: RawMessage): number {
  return Number(Attributes?.SentTimestamp) || 0;
}

export function omitState<Value>(attributes: Readonly<Record<string, Value>>): Record<string, Value> {
  const { [STATE_ATTRIBUTE]: _state, ...otherAttributes } = attributes;
  return otherAttributes;
}

export function pickState({ MessageAttributes }: RawMessage): RawMessage["MessageAttributes"] {
  const attribute = MessageAttributes?.[STATE_ATTRIBUTE];
  return attribute && { [STATE_ATTRIBUTE]: attribute };
}
