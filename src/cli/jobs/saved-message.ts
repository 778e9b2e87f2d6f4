// The saved-message format of `flush --save` and unsent files. It is persistent, so every later release must be able
// to read it. A new field that older releases can safely ignore does not need a new version.

import type { RawAttribute, RawAttributes } from "../../client/api.js";
import { SqsError } from "../../client/errors.js";
import { MAX_ATTRIBUTES, MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { computeMessageBytes, type SendAttributes } from "../../message/attributes.js";
import { omitDeadLetterMetadata } from "../../message/copy.js";
import type { EncodedMessage, Encoder, SendOptions } from "../../message/encode.js";
import { type Message, SOURCE_ATTRIBUTE } from "../../message/message.js";
import {
  createStateAttribute,
  isJobSetReference,
  type JobSetReference,
  type PortableState,
} from "../../message/state.js";

/** Present on every line, so that the format is still detected in a truncated, filtered or concatenated file. */
export const VERSION_KEY = "sqsCrewMessage";
const VERSION = 1;

export interface SavedMessage extends SendOptions, PortableState {
  text: string;
  /** Set for a message that was received from a queue. */
  id?: string;
  sentAt?: string;
  /** The line number in the input file, for an unsent job. */
  line?: number;
}

type SavedRecord = SavedMessage & { [VERSION_KEY]: unknown };

export function toSavedMessage(message: Message<string>): SavedMessage {
  const { id, text, groupId, sentAt, checkpoint, error } = message;
  // Saving the message would persist a corrupted body.
  if (error) throw error;
  const state = getSavedState({ checkpoint, jobSet: message.jobSet as JobSetReference | undefined });
  const attributes = getSavedAttributes(message, state);
  const hasAttributes = Object.keys(attributes).length > 0;
  return { text, attributes: hasAttributes ? attributes : undefined, groupId, id, sentAt: sentAt.toJSON(), ...state };
}

/** Returns undefined if the message has neither a checkpoint nor a job set. */
export function getSavedState({ checkpoint, jobSet }: PortableState): PortableState | undefined {
  return checkpoint === undefined && !jobSet ? undefined : { checkpoint, jobSet };
}

/** If SQS made the last move, its record of the source replaces the dead-letter metadata of any earlier move. */
function getSavedAttributes({ text, rawAttributes, deadLetter }: Message, state?: PortableState): RawAttributes {
  if (deadLetter?.source === rawAttributes[SOURCE_ATTRIBUTE]?.StringValue) return rawAttributes;
  const userAttributes = omitDeadLetterMetadata(rawAttributes);
  const attributes = { ...userAttributes, [SOURCE_ATTRIBUTE]: { DataType: "String", StringValue: deadLetter?.source } };
  return fitsWithState(text, attributes, state) ? attributes : userAttributes;
}

/** Adds `state` to the entry of `encoded` in place, because its upload may still change that entry. */
export function addState(
  encoder: Encoder<string>,
  encoded: EncodedMessage<string>,
  state: PortableState | undefined,
): EncodedMessage<string> {
  const { entry, group } = encoded;
  if (!state || entry instanceof SqsError) return encoded;
  if (fitsWithState(entry.MessageBody, entry.MessageAttributes, state)) {
    entry.MessageAttributes = { ...entry.MessageAttributes, ...createStateAttribute(state) };
    return { ...encoded, bytes: computeMessageBytes(entry.MessageBody, entry.MessageAttributes) };
  }
  const problem = `with its checkpoint or job set, the message exceeds ${MAX_ATTRIBUTES} attributes or ${MAX_MESSAGE_BYTES} bytes`;
  return encoder.createRejectedMessage(new RangeError(problem), { groupId: group });
}

/** Whether a restored message is within SQS's limits. */
function fitsWithState(text: string, attributes: RawAttributes | undefined, state?: PortableState): boolean {
  const allAttributes = { ...attributes, ...(state && createStateAttribute(state)) };
  return (
    Object.keys(allAttributes).length <= MAX_ATTRIBUTES && computeMessageBytes(text, allAttributes) <= MAX_MESSAGE_BYTES
  );
}

/** Removes the dead-letter metadata if `queueName` is its source. In any other queue, a redrive may still need it. */
export function getRestoredAttributes(attributes: SendAttributes, queueName: string): SendAttributes {
  const value = attributes[SOURCE_ATTRIBUTE];
  const source = (value as RawAttribute | undefined)?.StringValue ?? value;
  const isSourceQueue = typeof source === "string" && source.split(/[:/]/).at(-1) === queueName;
  return isSourceQueue ? omitDeadLetterMetadata(attributes) : attributes;
}

export function toSavedLine(message: SavedMessage): string {
  const { text, attributes, groupId, deduplicationId, delaySeconds, checkpoint, jobSet, id, sentAt, line } = message;
  const options = { attributes, groupId, deduplicationId, delaySeconds };
  const record = { [VERSION_KEY]: VERSION, text, ...options, checkpoint, jobSet, id, sentAt, line };
  return `${JSON.stringify(record)}\n`;
}

export function isSavedMessage(value: unknown): value is SavedRecord {
  return typeof value === "object" && value !== null && VERSION_KEY in value;
}

/** Checks the version, `text` and `jobSet`. The send options are validated later, like those of any job. */
export function findSavedMessageProblem({ [VERSION_KEY]: version, text, jobSet }: SavedRecord): string | undefined {
  if (version !== VERSION)
    return `the saved message has version ${JSON.stringify(version)}: upgrade sqs-crew to read it`;
  if (jobSet !== undefined && !isJobSetReference(jobSet)) return 'the saved message has an invalid "jobSet"';
  return typeof text === "string" ? undefined : 'the saved message has no "text" string';
}
