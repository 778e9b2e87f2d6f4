import { truncateText } from "../util/text.js";

const MAX_NOTE_LENGTH = 200;

export interface JobProgress {
  /** From 0 to 1. Undefined until the job has reported a number. */
  readonly fraction: number | undefined;
  readonly note: string | undefined;
}

/** Clamps `fraction` and ignores NaN, because a wrong estimate must not fail a long job. */
export function computeNextProgress(last: JobProgress | undefined, fraction: unknown, note: unknown): JobProgress {
  if (typeof fraction !== "number" || (note !== undefined && typeof note !== "string")) {
    throw new TypeError(
      `job.progress takes a number from 0 to 1 and an optional string, got ${typeof fraction} and ${typeof note}`,
    );
  }
  return {
    fraction: Number.isNaN(fraction) ? last?.fraction : Math.max(0, Math.min(1, fraction)),
    note: note === undefined ? undefined : truncateText(note, MAX_NOTE_LENGTH),
  };
}
