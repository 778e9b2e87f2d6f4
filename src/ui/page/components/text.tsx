import type { ComponentChildren, JSX } from "preact";
import { formatDay, formatTimeOfDay } from "../../../util/format.js";

/** Control and bidirectional characters, which can hide or reorder text. Excludes tab, CR and LF. */
const CONTROL_CHARACTERS = /(?![\t\r\n])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

type TextProps = { value: string; as?: "h1" | "h2" | "p" | "pre" | "code" | "span"; class?: string };

export function escapeText(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Quotes a `key` that starts or ends with whitespace, which would otherwise be invisible. */
export function formatKey(key: string): string {
  return key === key.trim() ? key : `"${key}"`;
}

/** Renders an untrusted `value` with its control characters escaped. */
export function Text({ value, as: Tag, ...attributes }: TextProps): ComponentChildren {
  const text = escapeText(value);
  return Tag ? <Tag {...attributes}>{text}</Tag> : text;
}

/** One entry of a `<dl>`. A string value is untrusted, and is escaped. */
export function Definition({
  label,
  value,
}: {
  label: ComponentChildren;
  value: ComponentChildren;
}): JSX.Element | null {
  if (value === undefined) return null;
  return (
    <div>
      <dt>{label}</dt>
      <dd>{typeof value === "string" ? <Text value={value} /> : value}</dd>
    </div>
  );
}

export function Time({ epochMs }: { epochMs: number }): JSX.Element | null {
  // Some SQS-compatible servers omit SentTimestamp.
  if (!epochMs) return null;
  const date = new Date(epochMs);
  const isToday = date.toDateString() === new Date().toDateString();
  const datePrefix = isToday ? "" : `${formatDay(date)}, `;
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      {datePrefix + formatTimeOfDay(date)}
    </time>
  );
}
