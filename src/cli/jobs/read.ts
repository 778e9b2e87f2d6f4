import { decodeText } from "./decode.js";
import { type Entry, ParseError } from "./entry.js";
import { detectFormat, validateParseOptions } from "./format.js";
import { readJsonLines } from "./json.js";
import { readJsonDocument } from "./json-array.js";
import { isComment, isSkipped, type LineBatches, readLineBatches } from "./lines.js";
import { type Format, type ParseOptions, READ_AS_LINES, type ReadOptions, SKIP_COMMENTS } from "./parse-options.js";

/** Enough input to detect the format, regardless of a pipe's chunk sizes. */
const HEAD_BYTES = 65_536;

export interface JobFile {
  format: Format;
  /** Batches of jobs, in input order. Iteration throws `ParseError` for invalid input. */
  entries: AsyncIterable<Entry[]>;
}

/** Parses `bytes` in a single pass and in bounded memory, so the input can be a pipe. */
export async function readJobFile(name: string, bytes: AsyncIterable<Buffer>, options: ReadOptions): Promise<JobFile> {
  const rest = bytes[Symbol.asyncIterator]();
  const decoded = decodeText(prependItem(await readAtLeast(rest, HEAD_BYTES), rest), options.encoding);
  const head: string = (await decoded.next()).value;
  const format = await detectFormat(name, head, options);
  validateParseOptions(name, format, options);

  const texts = prependItem(head, decoded);
  const jsonOptions = { ...options, mayBePlainText: !options.format && !/":|",/.test(head) };
  if (format === "json" || options.itemsField !== undefined)
    return { format, entries: readJsonDocument(texts, jsonOptions) };
  const batches = readLineBatches(texts, options.maxJobBytes);
  if (format === "jsonl") return { format, entries: readJsonLines(batches, jsonOptions) };
  if (format === "lines") return { format, entries: readPlainLines(batches, options) };
  const { readTable } = await import("./table.js");
  return { format, entries: readTable(batches, format, options) };
}

async function* readPlainLines(batches: LineBatches, { format, comment }: ParseOptions): AsyncGenerator<Entry[]> {
  for await (const { lines, firstLine } of batches) {
    const entries = lines
      .map((text, index): Entry => ({ line: firstLine + index, text, isPlain: true }))
      .filter(({ text }) => !isSkipped(text, comment));
    if (!format) for (const entry of entries) assertPlainText(entry, comment);
    yield entries;
  }
}

function assertPlainText({ line, text }: Entry, comment: string | undefined): void {
  if (!comment && isComment(text, "#"))
    throw new ParseError(line, `the line appears to be a comment. ${READ_AS_LINES}. ${SKIP_COMMENTS}`);
  if (!text.trim().includes("\t")) return;
  const remediation = "If they separate jobs, replace them with line breaks. If the file is a table, add --format tsv";
  throw new ParseError(line, `the line contains tabs. ${remediation}. ${READ_AS_LINES}`);
}

async function* prependItem<T>(first: T, rest: AsyncIterator<T>): AsyncGenerator<T> {
  yield first;
  yield* { [Symbol.asyncIterator]: () => rest };
}

async function readAtLeast(chunks: AsyncIterator<Buffer>, minBytes: number): Promise<Buffer> {
  const buffers: Buffer[] = [];
  for (let bytes = 0; bytes < minBytes;) {
    const { done, value } = await chunks.next();
    if (done) break;
    buffers.push(value);
    bytes += value.length;
  }
  return Buffer.concat(buffers);
}
