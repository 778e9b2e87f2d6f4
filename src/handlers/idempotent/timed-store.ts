import { FatalError } from "../../job/errors.js";
import { getLog, type Job } from "../../job/job.js";
import { getLogFields } from "../../job/job-log.js";
import { type Clock, withDeadline } from "../../util/clock.js";
import { getErrorMessage } from "../../util/text.js";
import { createThrottle } from "../../util/throttle.js";
import type { IdempotencyStore, Swap } from "./store.js";

/** The store threw an error or timed out. */
export class StoreUnavailable {
  constructor(readonly reason: string) {}
}

export type TimedSwap = (...args: Parameters<Swap>) => Promise<string | undefined | StoreUnavailable>;

const WARNING_INTERVAL_MS = 60_000;

/**
 * Converts an error or a timeout of `store` into a `StoreUnavailable`, and logs it at most once a minute. A
 * `FatalError` before the first response is thrown instead: the configuration is wrong, and no claim is held yet.
 */
export function createTimedSwapFactory(
  store: IdempotencyStore,
  clock: Clock,
  timeoutMs: number,
): (job: Job) => TimedSwap {
  const logFailure = createThrottle(clock, WARNING_INTERVAL_MS, (job: Job, reason: string, err: unknown) =>
    getLog(job).write("warn", reason, getLogFields(job, { err })),
  );
  let hasResponded = false;
  return (job) =>
    async (...args) => {
      try {
        const currentRecord = await withDeadline(clock, timeoutMs, () => store.swap(...args));
        hasResponded = true;
        return currentRecord;
      } catch (error) {
        if (!hasResponded && error instanceof FatalError) throw error;
        const reason = `The idempotency store is failing, and jobs wait for it: ${getErrorMessage(error)}`;
        logFailure(job, reason, error);
        return new StoreUnavailable(reason);
      }
    };
}
