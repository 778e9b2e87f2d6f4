// The events of attempts that neither succeed nor fail. Each has a copy of the message, which a listener may modify.

import type { Message } from "../message/message.js";
import { formatClause, getErrorMessage } from "../util/text.js";
import type { DiscardReason } from "./disposition.js";
import { formatJob } from "./failure.js";

export type Interruption<T> = { job: Message<T>; error: unknown; summary: string };
export type Discard<T> = { job: Message<T>; reason: DiscardReason; summary: string };

const DISCARD_REASONS: Record<DiscardReason, string> = {
  cancelled: "it is cancelled",
  finished: "its key has already finished",
  superseded: "its key was sent again",
};

export function createInterruption<T>(job: Message<T>, error: unknown, hasNewCheckpoint: boolean): Interruption<T> {
  const next =
    hasNewCheckpoint || job.checkpoint !== undefined ? "It will resume from its checkpoint." : "It will run again.";
  const summary = `${formatJob(job)} was interrupted: ${formatClause(getErrorMessage(error))}. ${next}`;
  return { job: { ...job }, error, summary };
}

export function createDiscard<T>(job: Message<T>, reason: DiscardReason): Discard<T> {
  return { job: { ...job }, reason, summary: `${formatJob(job)} was discarded: ${DISCARD_REASONS[reason]}.` };
}
