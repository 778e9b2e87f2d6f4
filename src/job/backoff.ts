import { MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import { computeJitteredDelay } from "../client/retry.js";
import { assertKnownKeys, validateNumber } from "../util/options.js";

/** Returns the seconds until the next attempt. `attempt` is the number of the attempt that failed. */
export type Backoff = (attempt: number, error: unknown) => number;

export type BackoffOption = { baseSeconds?: number | undefined; capSeconds?: number | undefined } | Backoff;

export function resolveBackoff(option: BackoffOption = {}): Backoff {
  return typeof option === "function" ? option : createExponentialBackoff(option);
}

/** The returned function never throws, and returns an integer that SQS accepts as a visibility timeout. */
export function guardBackoff(backoff: Backoff, onError: (error: unknown) => void): Backoff {
  return (attempt, error) => {
    let seconds: number;
    try {
      seconds = validateNumber("the result", backoff(attempt, error), 0, Number.POSITIVE_INFINITY);
    } catch (backoffError) {
      onError(backoffError);
      seconds = resolveBackoff()(attempt, error);
    }
    return Math.min(MAX_VISIBILITY_SECONDS, Math.ceil(seconds));
  };
}

function createExponentialBackoff(option: Exclude<BackoffOption, Backoff>): Backoff {
  const { baseSeconds, capSeconds } = assertKnownKeys("backoff option", option, ["baseSeconds", "capSeconds"]);
  const base = validateNumber("backoff.baseSeconds", baseSeconds ?? 10, 0, MAX_VISIBILITY_SECONDS);
  const cap = validateNumber("backoff.capSeconds", capSeconds ?? Math.max(base, 900), 0, MAX_VISIBILITY_SECONDS);
  return (attempt) => computeJitteredDelay(base, attempt, cap);
}
