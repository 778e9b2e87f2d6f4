import { Readable } from "node:stream";
import { readJobFile } from "../../src/cli/jobs/read.js";
import { MAX_MESSAGE_BYTES } from "../../src/client/limits.js";

/** `content` is a string, a Buffer or an iterable of Buffers. */
export async function readEntries(name, content, options = {}) {
  const bytes = Readable.from(
    typeof content === "string" || Buffer.isBuffer(content) ? [Buffer.from(content)] : content,
  );
  const entries = [];
  for await (const batch of (await readJobFile(name, bytes, { maxJobBytes: MAX_MESSAGE_BYTES, ...options })).entries)
    entries.push(...batch);
  return entries;
}

export const readTexts = async (...args) => (await readEntries(...args)).map(({ text }) => text);

export const readError = (...args) =>
  readEntries(...args).then(
    () => "accepted",
    ({ line, message }) => (line ? `${line}: ${message}` : message),
  );

export const splitBuffer = (bytes, size) =>
  Array.from({ length: bytes.length / size + 1 }, (_, index) => bytes.subarray(index * size, (index + 1) * size));
