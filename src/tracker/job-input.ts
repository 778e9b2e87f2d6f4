// The stored form of a job's input.

import { parseJsonLossless } from "../message/large-integers.js";
import type { JobInput, StoredMessage } from "./records.js";

/** A larger input is not stored, because every write of its record would be billed for its size. */
export const MAX_STORED_BYTES = 65_536;

export function omitIfOversized(message: StoredMessage): StoredMessage {
  const { text, attributes } = message;
  const attributeBytes = attributes ? Buffer.byteLength(JSON.stringify(attributes)) : 0;
  return text !== undefined && Buffer.byteLength(text) + attributeBytes <= MAX_STORED_BYTES ? message : {};
}

/** Returns what a retry sends. Without a `text`, the job cannot be retried. */
export function getSentMessage(input: JobInput): StoredMessage {
  return input.message ?? input;
}

export function editInput<Input extends JobInput>(input: Input, text: string): Input {
  // A message that was omitted has lost its attributes, so it stays omitted.
  const getEditedText = (stored: StoredMessage): string | undefined =>
    stored.text === undefined ? undefined : omitIfOversized({ ...stored, text }).text;
  const message = input.message && { ...input.message, text: getEditedText(input.message) };
  return { ...input, text: getEditedText(input), message };
}

export function parseStoredBody({ text, isText }: Pick<JobInput, "text" | "isText">): unknown {
  try {
    return text === undefined || isText ? text : parseJsonLossless(text);
  } catch {
    // A saved message can have any text.
    return text;
  }
}

/** Whether `body` has a column for each of its fields in a report. Any other body has one column. */
export function hasFields(body: unknown): body is object {
  return typeof body === "object" && body !== null && !Array.isArray(body);
}
