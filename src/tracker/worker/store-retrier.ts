import { computeJitteredDelay } from "../../client/retry.js";
import { type Clock, sleep } from "../../util/clock.js";
import { getErrorMessage } from "../../util/text.js";
import { createThrottle } from "../../util/throttle.js";

const BASE_RETRY_MS = 50;
const MAX_RETRY_MS = 1000;
/** An operation that succeeds this soon after its first failure has met no outage. */
const OUTAGE_AFTER_MS = 1000;
const REPORT_INTERVAL_MS = 5000;

export const STOPPED = Symbol("stopped");

type StopCondition = (outage: string | undefined) => boolean;

/** Retries a session's operations for as long as the store is down, and reports the outage. */
export class StoreRetrier {
  /** The latest error of each operation that has failed for `OUTAGE_AFTER_MS`. */
  readonly #outages = new Map<object, string>();
  readonly #reportError: (error: Error) => void;

  constructor(
    private readonly clock: Clock,
    private readonly closeSignal: AbortSignal,
    onError: (error: Error) => void,
  ) {
    this.#reportError = createThrottle(clock, REPORT_INTERVAL_MS, onError);
  }

  get outage(): string | undefined {
    return this.#outages.values().next().value;
  }

  /** Resolves to `STOPPED` if `operation` has not succeeded when the session closes, or when `shouldStop` returns true. */
  run<T>(operation: () => Promise<T>, shouldStop?: StopCondition): Promise<T | typeof STOPPED> {
    return operation().catch((error) => this.#retry(operation, error, shouldStop));
  }

  async #retry<T>(
    operation: () => Promise<T>,
    firstError: Error,
    shouldStop?: StopCondition,
  ): Promise<T | typeof STOPPED> {
    const startMs = this.clock.monotonicMs();
    try {
      for (let attemptCount = 1, error = firstError; ; attemptCount++) {
        if (this.clock.monotonicMs() - startMs >= OUTAGE_AFTER_MS) {
          this.#outages.set(operation, getErrorMessage(error));
          this.#reportError(error);
        }
        if (this.closeSignal.aborted || shouldStop?.(this.#outages.get(operation))) return STOPPED;
        await sleep(this.clock, computeJitteredDelay(BASE_RETRY_MS, attemptCount, MAX_RETRY_MS), this.closeSignal);
        try {
          return await operation();
        } catch (nextError) {
          error = nextError as Error;
        }
      }
    } finally {
      this.#outages.delete(operation);
    }
  }
}
