import { isDeepStrictEqual } from "node:util";
import type { CheckpointText } from "../message/state.js";
import { getErrorMessage } from "../util/text.js";

export const MAX_CHECKPOINT_BYTES = 8192;

/** Throws unless `value` is small enough, and a later attempt would read back an equal value. */
export function serializeCheckpoint(value: unknown): CheckpointText {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch (cause) {
    throw new TypeError(`The checkpoint is not JSON: ${getErrorMessage(cause)}`, { cause });
  }
  const bytes = Buffer.byteLength(text ?? "");
  if (bytes > MAX_CHECKPOINT_BYTES)
    throw new RangeError(`The checkpoint has ${bytes} bytes as JSON; the limit is ${MAX_CHECKPOINT_BYTES}`);
  // Prototypes are not compared, because those of a test sandbox differ from Node's.
  if (text !== undefined && isDeepStrictEqual(JSON.parse(text), value, { skipPrototype: true })) return text;
  throw new TypeError(
    "JSON would change the checkpoint. Use only null, booleans, finite numbers, strings, arrays and plain objects.",
  );
}
