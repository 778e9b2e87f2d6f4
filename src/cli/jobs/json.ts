import { tryParseJson } from "../../util/json.js";
import { getErrorMessage } from "../../util/text.js";
import { type Entry, ParseError } from "./entry.js";
import { isSkipped, type LineBatches } from "./lines.js";
import { READ_AS_LINES, type ReadOptions, SKIP_COMMENTS } from "./parse-options.js";
import { findSavedMessageProblem, isSavedMessage } from "./saved-message.js";
import { detectWrapper } from "./wrappers.js";

// JSON is parsed only for validation. The source text is sent, which preserves 64-bit numbers.

/** Recursive parsers, here or in a handler, overflow the stack at a somewhat greater depth. */
export const MAX_DEPTH = 1000;
export const createDepthError = (line: number): ParseError =>
  new ParseError(line, `the job exceeds the limit of ${MAX_DEPTH} nested arrays and objects`);

const SYNTAX_ERROR = /^(.*?)(?: in JSON)? at position (\d+) \(line (\d+) column (\d+)\)$/;

/**
 * Splits an error from `JSON.parse` into the problem and its location in the parsed text. For an unexpected token, V8
 * quotes the surrounding text and gives no location.
 */
export function parseSyntaxError(error: unknown): { problem: string; offset: number; line: number; column: number } {
  const message = getErrorMessage(error);
  const [, problem = message, offset = 0, line = 1, column = 0] = SYNTAX_ERROR.exec(message) ?? [];
  return { problem, offset: Number(offset), line: Number(line), column: Number(column) };
}

export async function* readJsonLines(batches: LineBatches, options: ReadOptions): AsyncGenerator<Entry[]> {
  // A tool wraps either all lines or none, so only the first line is checked for a wrapper.
  const detectedFormat = options.format ? undefined : "jsonl";
  let isFirst = true;
  for await (const { lines, firstLine } of batches) {
    const entries: Entry[] = [];
    for (const [index, line] of lines.entries()) {
      const text = line.trim();
      if (isSkipped(text, options.comment)) continue;
      let value: unknown;
      try {
        value = JSON.parse(text);
      } catch (error) {
        throw new ParseError(firstLine + index, formatLineError(line, error, isFirst, options));
      }
      entries.push(toEntry(text, value, firstLine + index, isFirst ? detectedFormat : undefined));
      isFirst = false;
    }
    yield entries;
  }
}

/** If `detectedFormat` is set, rejects a message in another tool's wrapper. An explicit `--format` skips this check. */
export function toEntry(text: string, value: unknown, line: number, detectedFormat?: "json" | "jsonl"): Entry {
  if (isSavedMessage(value)) {
    const problem = findSavedMessageProblem(value);
    if (problem) throw new ParseError(line, problem);
    return { line, text: value.text, saved: value };
  }
  if (text.length > 2 * MAX_DEPTH && isDeeperThan(MAX_DEPTH, value)) throw createDepthError(line);
  const wrapper = detectedFormat && detectWrapper(value);
  if (!wrapper) return { line, text };
  const problem = `the value is ${wrapper.name}, which wraps the job in "${wrapper.bodyField}". Extract it, as with jq`;
  throw new ParseError(line, `${problem}. If the whole value is the job, add --format ${detectedFormat}`);
}

/** Returns field `name` of the JSON object `text` as a string. A number retains its source digits. */
export function getFieldText(text: string, name: string): string | undefined {
  const job = tryParseJson(text);
  const value = typeof job === "object" ? (job as Record<string, unknown> | null)?.[name] : undefined;
  if (typeof value === "string" || Number.isSafeInteger(value)) return String(value);
  if (typeof value !== "number") return undefined;
  // A reviver is slow, so it runs only for a number that `String` may not reproduce.
  return JSON.parse(text, (_, member, context) => (typeof member === "number" ? context.source : member))[name];
}

function isDeeperThan(maxDepth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return maxDepth === 0 || Object.values(value).some((member) => isDeeperThan(maxDepth - 1, member));
}

function formatLineError(line: string, error: unknown, isFirst: boolean, { mayBePlainText }: ReadOptions): string {
  const text = line.trim();
  if (text.startsWith("#")) return `invalid JSON. ${SKIP_COMMENTS}`;
  if (!/^[[{"]/.test(text))
    return `invalid JSON. ${isFirst && mayBePlainText ? READ_AS_LINES : "Correct or remove the line"}`;
  const { problem, column } = parseSyntaxError(error);
  const location = column ? ` at column ${column + line.indexOf(text)}` : "";
  const rule = "Each line must be one complete JSON value, with no trailing comma";
  const remediation = isFirst ? ". If the file is one array or value, add --format json" : "";
  return `invalid JSON (${problem}${location}). ${rule}${remediation}`;
}
