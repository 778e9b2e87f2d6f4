import type { JobSetReference } from "../../message/state.js";
import { createOptionError } from "../../util/options.js";

/** The result of `openTracker`, from "sqs-crew/tracker". */
export interface ScanTracker {
  readonly url: string;
  /** @internal Called before the job's message is deleted. */
  recordFlush(reference: JobSetReference): Promise<void>;
  /** @internal Called before the job's message is copied. Resolves to false if a worker will discard the copy. */
  recordMove(reference: JobSetReference, move: MessageMove): Promise<boolean>;
}

export interface MessageMove {
  /** Undefined if the message stays in its queue. */
  readonly queueUrl: string | undefined;
  /** Undefined unless the body was edited. */
  readonly text: string | undefined;
}

export function validateTracker<T extends { readonly url: string }>(tracker: T | undefined): T | undefined {
  if (tracker === undefined || typeof (tracker as Partial<ScanTracker>)?.recordMove === "function") return tracker;
  const rule = 'must be the awaited result of openTracker, from "sqs-crew/tracker"';
  throw createOptionError({ option: "tracker", rule }, TypeError);
}
