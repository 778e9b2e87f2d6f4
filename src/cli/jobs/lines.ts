import { MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { formatNumber } from "../../util/format.js";
import { LineSplitter } from "../../util/line-splitter.js";
import { ParseError } from "./entry.js";

/** JSON escaping can make a saved message's line this many times longer than its body. */
export const MAX_ESCAPE_FACTOR = 4;

export function formatSizeLimit(maxJobBytes: number): string {
  const scope = maxJobBytes > MAX_MESSAGE_BYTES ? "a large body" : "an SQS message";
  return `longer than the limit of ${formatNumber(maxJobBytes)} bytes for ${scope}`;
}

/** Complete lines, in batches: a promise per line would cost more than parsing the line. */
export type LineBatches = AsyncGenerator<{ readonly lines: readonly string[]; readonly firstLine: number }>;

/** Splits `chunks` into lines. An oversized line is rejected before the rest of it is read. */
export async function* readLineBatches(chunks: AsyncIterable<string>, maxJobBytes: number): LineBatches {
  const splitter = new LineSplitter();
  let firstLine = 1;
  for await (const chunk of chunks) {
    const lines = splitter.push(chunk);
    if (lines.length > 0) yield { lines, firstLine };
    firstLine += lines.length;
    if (splitter.remainder.length > MAX_ESCAPE_FACTOR * maxJobBytes)
      throw new ParseError(firstLine, `the line is ${formatSizeLimit(maxJobBytes)}`);
  }
  if (splitter.remainder !== "") yield { lines: [splitter.remainder], firstLine };
}

export function isComment(line: string, prefix: string | undefined): boolean {
  return prefix !== undefined && line.trimStart().startsWith(prefix);
}

export function isSkipped(line: string, prefix: string | undefined): boolean {
  return line.trim() === "" || isComment(line, prefix);
}
