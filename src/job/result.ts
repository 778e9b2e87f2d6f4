import { findUnserializableValue } from "../message/json-validation.js";
import { shareAcrossCopies } from "../util/errors.js";
import { getErrorMessage } from "../util/text.js";

export const MAX_RESULT_BYTES = 16_384;

/** A handler's return value as JSON, or the reason why it cannot be stored. Neither is set for undefined. */
export interface SerializedResult {
  readonly text?: string | undefined;
  readonly error?: string | undefined;
}

/** Replaces a result that another process could not serialize. */
class InvalidResult extends Error {}

shareAcrossCopies(InvalidResult, "InvalidResult");

/** Never throws, because the job has succeeded and must not run again because of its result. */
export function serializeResult(value: unknown): SerializedResult {
  if (value === undefined) return {};
  try {
    if (value instanceof InvalidResult) return { error: value.message };
    const text = JSON.stringify(value);
    const bytes = Buffer.byteLength(text ?? "");
    if (bytes > MAX_RESULT_BYTES)
      return { error: `The result has ${bytes} bytes as JSON; the limit is ${MAX_RESULT_BYTES}` };
    const violation = text === undefined ? `its type is ${typeof value}` : findUnserializableValue(value, "result");
    return violation ? { error: `The result is not JSON: ${violation}` } : { text };
  } catch (error) {
    return { error: `The result is not JSON: ${getErrorMessage(error).split("\n")[0]}` };
  }
}

export function deserializeResult({ text, error }: SerializedResult): unknown {
  if (error !== undefined) return new InvalidResult(error);
  return text === undefined ? undefined : JSON.parse(text);
}
