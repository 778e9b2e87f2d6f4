import { type Clock, sleep } from "../util/clock.js";
import { assertKnownKeys, validateInteger, validateNumber } from "../util/options.js";
import type { SharedConfig } from "./config/shared-config.js";
import { isLongLivedError, isThrottling } from "./error-codes.js";
import type { SqsError } from "./errors.js";

export interface RetryOptions {
  /** Includes the first attempt. Default: `AWS_MAX_ATTEMPTS`, the profile's `max_attempts`, or 8. */
  maxAttempts?: number;
  /** The maximum delay before the first retry. Doubles per retry; 10 times longer if throttled. Default 50. */
  baseMs?: number;
  /** The maximum delay before any retry. Default 20,000. */
  capMs?: number;
}

const THROTTLING_FACTOR = 10;
const MAX_TOKENS = 100;
const TOKENS_PER_MS = 10 / 1000;
const TOKENS_PER_SUCCESS = 0.5;

/** Decides whether and when a failed request is retried. */
export class RetryPolicy {
  readonly #clock: Clock;
  readonly maxAttempts: number;
  readonly #baseMs: number;
  readonly #capMs: number;
  /** A token bucket shared by all requests. A negative value counts the retries that are waiting for a token. */
  #tokenCount = MAX_TOKENS;
  #refilledAtMs: number;

  constructor(options: RetryOptions, config: SharedConfig, clock: Clock) {
    assertKnownKeys("retry option", options, ["maxAttempts", "baseMs", "capMs"]);
    const maxAttempts = options.maxAttempts ?? Number(config.get("max_attempts") ?? 8);
    const source = options.maxAttempts === undefined ? "AWS_MAX_ATTEMPTS (or max_attempts)" : "retry.maxAttempts";
    this.maxAttempts = validateInteger(source, maxAttempts, 1, 1000);
    this.#baseMs = validateNumber("retry.baseMs", options.baseMs ?? 50, 0, 3_600_000);
    this.#capMs = validateNumber("retry.capMs", options.capMs ?? 20_000, 0, 3_600_000);
    this.#clock = clock;
    this.#refilledAtMs = clock.monotonicMs();
  }

  recordSuccess(): void {
    this.#tokenCount = Math.min(MAX_TOKENS, this.#tokenCount + TOKENS_PER_SUCCESS);
  }

  /** Resolves to true after the backoff delay, or to false if the request must not be retried. */
  async waitForRetry(error: SqsError, attemptCount: number, signal?: AbortSignal): Promise<boolean> {
    if (!error.retryable || isLongLivedError(error.code) || attemptCount >= this.maxAttempts) return false;
    // A failed entry in a 200 response does not indicate an overloaded service, so it costs no token.
    const tokenWaitMs = error.status === 200 ? 0 : this.#reserveToken();
    if (tokenWaitMs === undefined) return false;
    const backoffMs = computeBackoffMs(error, attemptCount, this.#baseMs, this.#capMs);
    await sleep(this.#clock, Math.max(tokenWaitMs, backoffMs), signal);
    return !signal?.aborted;
  }

  /** Returns the time until the reserved token is available, or undefined if that would exceed `capMs`. */
  #reserveToken(): number | undefined {
    const nowMs = this.#clock.monotonicMs();
    this.#tokenCount = Math.min(MAX_TOKENS, this.#tokenCount + (nowMs - this.#refilledAtMs) * TOKENS_PER_MS);
    this.#refilledAtMs = nowMs;
    const waitMs = Math.max(0, (1 - this.#tokenCount) / TOKENS_PER_MS);
    if (waitMs > this.#capMs) return undefined;
    this.#tokenCount -= 1;
    return waitMs;
  }
}

/** The delay after `attemptCount` consecutive failures: exponential, jittered, and at least `error.retryAfterMs`. */
export function computeBackoffMs(error: SqsError, attemptCount: number, baseMs: number, capMs: number): number {
  const initialMs = isThrottling(error.code, error.status) ? baseMs * THROTTLING_FACTOR : baseMs;
  return Math.min(capMs, Math.max(computeJitteredDelay(initialMs, attemptCount, capMs), error.retryAfterMs ?? 0));
}

/** Equal jitter: 50% to 100% of the capped exponential delay, so that it is randomized but never near zero. */
export function computeJitteredDelay(base: number, attemptCount: number, cap: number): number {
  return Math.min(cap, base * 2 ** Math.min(attemptCount - 1, 64)) * (0.5 + Math.random() / 2);
}
