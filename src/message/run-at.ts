// A deferred job stores its `runAt` in an attribute, because SQS delays a message for 15 minutes at most.

import { types } from "node:util";
import type { RawAttributes, RawMessage } from "../client/api.js";
import { MAX_DELAY_SECONDS } from "../client/limits.js";
import { createOptionError } from "../util/options.js";
import { getSentAtMs } from "./state.js";

/** Stored in queues and saved files, so neither the name nor the meaning of its value can change. */
export const RUN_AT_ATTRIBUTE = "sqs-crew.run-at";
export const TIME_FORMAT_DESCRIPTION =
  "a date and time with a zone, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00+01:00";

const TIME_PATTERN = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

/** Returns NaN unless `text` is an ISO 8601 time with a zone. */
export function parseTime(text: string): number {
  const day = TIME_PATTERN.exec(text)?.[1];
  // Date would read February 30 as a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(text) : Number.NaN;
}

/** A `Date`, a `Temporal.Instant` or a `Temporal.ZonedDateTime`. */
export type Moment = Date | { readonly epochMilliseconds: number };

export function serializeRunAt(runAt: Moment): string {
  const epochMs = types.isDate(runAt) ? runAt.getTime() : runAt?.epochMilliseconds;
  const text = typeof epochMs === "number" && new Date(epochMs).toJSON();
  if (text && TIME_PATTERN.test(text)) return text;
  const rule = "must be a valid Date, Temporal.Instant or Temporal.ZonedDateTime, before the year 10000";
  throw createOptionError({ option: "runAt", rule, value: runAt });
}

/** Adds 1 s, because the `Date` header from which a worker reads SQS's time is rounded down to the second. */
export function computeDelaySeconds(remainingMs: number, maxSeconds = MAX_DELAY_SECONDS): number {
  return remainingMs > 0 ? Math.min(Math.ceil(remainingMs / 1000) + 1, maxSeconds) : 0;
}

/** Returns 0 if `attributes` has no `runAt`, and NaN if it is invalid. */
export function getRunAtMs(attributes: RawAttributes | undefined): number {
  const attribute = attributes?.[RUN_AT_ATTRIBUTE];
  return attribute ? parseTime(attribute.StringValue ?? "") : 0;
}

/** `epochMs` may be behind SQS's clock, which has at least reached the time when `raw` was sent. */
export function computeMsUntilDue(raw: RawMessage, dueAtMs: number, epochMs: number): number {
  return dueAtMs - Math.max(epochMs, getSentAtMs(raw));
}

/** A message of a FIFO queue cannot be requeued, so it cannot wait for its time. */
export function formatFifoRunAtError(runAtMs: number): string {
  return `runAt ${new Date(runAtMs).toJSON()} is in the future, which a FIFO queue does not support`;
}
