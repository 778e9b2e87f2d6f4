import { MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import { shareAcrossCopies } from "../util/errors.js";
import { validateNumber } from "../util/options.js";

/** Thrown by a handler when a retry cannot succeed. The message is dead-lettered immediately. */
export class PermanentError extends Error {
  override readonly name = "PermanentError";
}

/** Thrown by a handler to postpone its job. It is not a failure. */
export class RetryAfter extends Error {
  override readonly name = "RetryAfter";
  readonly seconds: number;

  constructor(seconds: number) {
    super(`The handler requested a retry in ${seconds} s`);
    this.seconds = Math.ceil(validateNumber("RetryAfter seconds", seconds, 0, MAX_VISIBILITY_SECONDS));
  }
}

/** Thrown by a handler when this worker cannot run any job. The message is released and the worker stops. */
export class FatalError extends Error {
  override readonly name = "FatalError";
}

export type AbortCode =
  "Timeout" | "Stalled" | "Shutdown" | "LeaseLost" | "LeaseCap" | "EventLoopBlocked" | "ClaimLost" | "Cancelled";

/** The reason on an aborted `job.signal`. */
export class JobAborted extends Error {
  override readonly name = "JobAborted";
  readonly code: AbortCode;

  constructor(code: AbortCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function createStoppingError(): JobAborted {
  return new JobAborted("Shutdown", "The worker is stopping.");
}

export const ERROR_CLASSES = { PermanentError, RetryAfter, FatalError, JobAborted };

for (const [name, type] of Object.entries(ERROR_CLASSES)) shareAcrossCopies(type, name);
