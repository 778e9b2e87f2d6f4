import { hash } from "node:crypto";
import { MAX_REASON_LENGTH } from "../../message/copy.js";
import type { Message } from "../../message/message.js";
import { escapeControlCharacters, truncateText } from "../../util/text.js";
import { maskVariableTokens } from "./variable-tokens.js";

export const NO_REASON = "[no reason recorded]";

const MAX_LABEL_LENGTH = 200;
/** Matches a process's exit status. The tail of its stderr follows, and may start mid-line. */
const PROCESS_END = /^.*? (exited with code \d+|was killed by SIG\w+)/;
const ERROR_KEYWORD = /error|exception|fail|fatal|invalid|cannot|could not|unable|denied|no such|not found/i;
const STACK_FRAME = /^at .*(\d|\))( \{)?$/;
const DIGEST_LENGTH = 6;

/** Returns the first line of `reason` and its most relevant later line, with `*` for job-specific tokens. */
export function getReasonLabel(reason: string | undefined): string {
  if (!reason) return NO_REASON;
  // Workers truncate to this length. It bounds the cost for an attribute that another producer set.
  const text = reason.slice(0, MAX_REASON_LENGTH);
  const exitStatus = PROCESS_END.exec(text)?.[0];
  const lines = text
    .slice(exitStatus?.length)
    .split(/[\r\n]+/)
    .map((line) => line.replace(/^[\s:.…]+/, "").trim())
    .filter((line) => /\p{L}/u.test(line) && !STACK_FRAME.test(line));
  const head = exitStatus ?? maskVariableTokens(lines.shift() ?? text);
  // The last line after an error message is arbitrary, but the last line of stderr is usually the error.
  const detail = lines.findLast((line) => ERROR_KEYWORD.test(line)) ?? (exitStatus && lines.at(-1));
  const label = detail ? `${head}: ${maskVariableTokens(detail)}` : head;
  // Escaped here, so that a label copied from a terminal compares equal.
  return `[${truncateLabel(escapeControlCharacters(label.replace(/\s+/g, " "))).replace(/\p{Surrogate}/gu, "")}]`;
}

/** The digest distinguishes long labels that have the same beginning. */
function truncateLabel(label: string): string {
  if (label.length <= MAX_LABEL_LENGTH) return label;
  const digest = hash("sha256", label).slice(0, DIGEST_LENGTH);
  return truncateText(label, MAX_LABEL_LENGTH - DIGEST_LENGTH) + digest;
}

/** The brackets stop a label from matching longer reasons with the same prefix. */
export function hasReason({ deadLetter }: Message, textOrLabel: string): boolean {
  if (deadLetter?.reason?.includes(textOrLabel)) return true;
  const label = getReasonLabel(deadLetter?.reason);
  return label === textOrLabel || label === `[${textOrLabel}]`;
}
