import { getErrorMessage } from "../util/text.js";
import { validateCharacters } from "./attributes.js";
import { findUnserializableValue } from "./json-validation.js";
import { parseJsonLossless } from "./large-integers.js";

export type BodyFormat = "json" | "text";

/** Throws unless the result is text that SQS allows. */
export function serializeBody(body: unknown, format: BodyFormat): string {
  return format === "text" ? validateText(body) : toJson(body);
}

/** Throws a `SyntaxError`. */
export function parseBody(text: string, format: BodyFormat): unknown {
  try {
    return format === "text" ? text : parseJsonLossless(text);
  } catch {
    // The parser's error quotes the body, which must not be logged.
    throw new SyntaxError("the body is not JSON");
  }
}

function validateText(body: unknown): string {
  if (typeof body !== "string")
    throw new TypeError(`the body must be a string if format is "text", got ${typeof body}`);
  if (body === "") throw new RangeError("the body is empty, which SQS forbids");
  validateCharacters("the body", body);
  return body;
}

function toJson(body: unknown): string {
  let text: string | undefined;
  let violation: string | undefined;
  try {
    text = JSON.stringify(body);
    violation = text === undefined ? `its type is ${typeof body}` : findUnserializableValue(body);
  } catch (cause) {
    const [reason = ""] = getErrorMessage(cause).split("\n");
    // The engine's error does not include the path of the bigint.
    const bigintViolation = reason.includes("BigInt") ? findUnserializableValue(body) : undefined;
    throw new TypeError(`the body cannot be written as JSON: ${bigintViolation ?? reason}`, { cause });
  }
  if (text === undefined || violation) throw new TypeError(`the body cannot be written as JSON: ${violation}`);
  return escapeNonCharacters(text);
}

/** SQS forbids U+FFFE and U+FFFF. In JSON they occur only in strings, where an escape sequence is equivalent. */
export function escapeNonCharacters(json: string): string {
  // `includes` is faster than a `replaceAll` with no match.
  if (!json.includes("\uFFFE") && !json.includes("\uFFFF")) return json;
  return json.replaceAll("\uFFFE", "\\ufffe").replaceAll("\uFFFF", "\\uffff");
}
