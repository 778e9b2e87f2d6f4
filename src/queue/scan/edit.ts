import type { RawMessage } from "../../client/api.js";
import { computeAttributesMd5, computeBodyMd5 } from "../../client/checksums.js";
import { MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { type BodyFormat, parseBody, serializeBody } from "../../message/body.js";
import { createCopyEntry } from "../../message/copy.js";
import { type Decoder, getBodyFormat } from "../../message/decode.js";
import { createNotSentError } from "../../message/encode.js";
import type { Message } from "../../message/message.js";
import { createStateAttribute, omitState, parseState } from "../../message/state.js";
import type { ScannedMessage } from "./message-selector.js";

export type Edit<Sent> = (message: Message<Sent>) => unknown;

/** Returns the message with the body from `edit`, in the format it was read in. Throws unless `decoder` accepts it. */
export async function applyEdit<Sent>(
  scanned: ScannedMessage<unknown>,
  edit: Edit<Sent>,
  queueFormat: BodyFormat,
  decoder: Decoder<unknown>,
): Promise<RawMessage> {
  const { raw, message } = scanned;
  let editedRaw: RawMessage;
  try {
    // The copy would either be unedited or lose the only pointer to its S3 object.
    if (message.largeBody) throw new TypeError("edit is not supported for a body stored in S3");
    const format = getBodyFormat(message, queueFormat);
    // Pass the schema's input: the worker would transform its output a second time.
    const sentMessage = message.error ? message : { ...message, body: parseBody(raw.Body, format) };
    const body = await edit(sentMessage as Message<Sent>);
    if (body === undefined) return raw;
    const text = format === "text" ? serializeBody(body, format) : serializeEditedJson(raw.Body, body);
    if (text === raw.Body) return raw;
    // A checkpoint describes work on the old body.
    const jobSet = parseState(raw)?.jobSet;
    const MessageAttributes = raw.MessageAttributes && {
      ...omitState(raw.MessageAttributes),
      ...(jobSet && createStateAttribute({ jobSet })),
    };
    const MD5OfMessageAttributes = MessageAttributes && computeAttributesMd5(MessageAttributes);
    editedRaw = { ...raw, Body: text, MD5OfBody: computeBodyMd5(text), MessageAttributes, MD5OfMessageAttributes };
    const { bytes } = createCopyEntry(editedRaw, false);
    if (bytes > MAX_MESSAGE_BYTES)
      throw new RangeError(`the edited message has ${bytes} bytes; the limit is ${MAX_MESSAGE_BYTES}`);
  } catch (cause) {
    throw createNotSentError(cause);
  }
  const { error } = await decoder.decode(editedRaw);
  if (error) throw error;
  return editedRaw;
}

/** Returns `original` if `body` is unchanged, to preserve its whitespace and number formatting. */
function serializeEditedJson(original: string, body: unknown): string {
  const text = serializeBody(body, "json");
  let normalized: string;
  try {
    normalized = JSON.stringify(parseBody(original, "json"));
  } catch {
    // `original` is not JSON, and `body` replaces it.
    return text;
  }
  if (text === normalized) return original;
  if (normalized === JSON.stringify(JSON.parse(original))) return text;
  throw new RangeError('edit would convert an unsafe integer in the body to a string; use format: "text"');
}
