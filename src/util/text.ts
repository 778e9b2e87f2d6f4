import { inspect } from "node:util";
import { isError } from "./errors.js";
import { redactSecrets } from "./redact.js";

const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Escapes control characters, so that untrusted `text` cannot add log lines or terminal escape sequences. */
export function escapeControlCharacters(text: string): string {
  const toUnicodeEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(CONTROL_CHARACTERS, (char) => SHORT_ESCAPES[char] ?? toUnicodeEscape(char));
}

export function truncateText(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}

/** Escapes and truncates untrusted `text` and removes its final period, for embedding in a sentence. */
export function formatClause(text: string, maxLength = Number.POSITIVE_INFINITY): string {
  return escapeControlCharacters(truncateText(text, maxLength)).replace(/\.$/, "");
}

/** Such as "U+000A". */
export function formatCodePoint(character: string): string {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
}

/** Every failure reason is formed here, so it has no secrets wherever it is then logged or stored. */
export function getErrorMessage(thrown: unknown): string {
  if (isError(thrown)) return redactSecrets(String(thrown.message || thrown.name));
  return redactSecrets(typeof thrown === "string" ? thrown : inspect(thrown));
}

export function logWarning(text: string): void {
  console.error(`sqs-crew: ${escapeControlCharacters(text)}`);
}
