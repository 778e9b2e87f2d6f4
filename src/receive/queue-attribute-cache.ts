import type { CallOptions } from "../client/client.js";
import { describeQueueOnce, type QueueDescription, type RedrivePolicy } from "../client/description.js";
import { isAccessDenied, type SqsError, toSqsError } from "../client/errors.js";
import type { QueueClient } from "../client/queue-client.js";
import { sleep } from "../util/clock.js";
import { computeRetryDelayMs } from "./request-policy.js";

const REFRESH_TIMEOUT_MS = 5000;
const FIRST_LOAD_RETRY_MS = 2000;
/** SQS itself takes this long to apply a change. */
const DEFAULT_MAX_AGE_MS = 60_000;
const FALLBACK_VISIBILITY_SECONDS = 30;

/** Caches a queue's attributes, which can change while a worker runs. */
export class QueueAttributeCache {
  /** Undefined before the first load, and without the `sqs:GetQueueAttributes` permission. */
  description: QueueDescription | undefined;
  isDenied = false;
  #loadedAtMs = Number.NEGATIVE_INFINITY;
  #pendingRefresh: Promise<void> | undefined;

  constructor(
    private readonly queueClient: QueueClient,
    /** Receives the errors that the cache does not throw. */
    private readonly onError?: (error: SqsError) => void,
  ) {}

  get redrivePolicy(): RedrivePolicy | undefined {
    return this.description?.redrivePolicy;
  }

  /** The fallback also replaces a visibility timeout of 0, with which no heartbeat could keep a message invisible. */
  get visibilitySeconds(): number {
    return this.description?.visibilitySeconds || FALLBACK_VISIBILITY_SECONDS;
  }

  /** Resolves the queue's URL and loads its attributes, with no retries. A denied `GetQueueAttributes` does not reject. */
  async load(options: CallOptions): Promise<void> {
    this.#loadedAtMs = this.queueClient.client.clock.monotonicMs();
    await this.queueClient.resolveTargetOnce(options);
    try {
      this.description = await describeQueueOnce(this.queueClient, options);
    } catch (error) {
      if (!isAccessDenied(error)) throw error;
      this.isDenied = !this.description;
      this.onError?.(error);
    }
  }

  /** Loads the attributes if they are missing or older than `maxAgeMs`. On an error, the cached values stay. */
  refresh(signal: AbortSignal, maxAgeMs = DEFAULT_MAX_AGE_MS): Promise<void> | undefined {
    const ageMs = this.queueClient.client.clock.monotonicMs() - this.#loadedAtMs;
    if (!this.isDenied && (ageMs > maxAgeMs || !this.description)) {
      this.#pendingRefresh ??= this.#reload(signal).finally(() => {
        this.#pendingRefresh = undefined;
      });
    }
    return this.#pendingRefresh;
  }

  /** Returns how many more receives SQS allows. A negative result means that the cached policy is stale. */
  getRemainingReceives(receiveCount: number): number {
    return (this.redrivePolicy?.maxReceives ?? Number.POSITIVE_INFINITY) - receiveCount;
  }

  /** Retries only a first load: without a redrive policy, a release could use the last receive of a healthy job. */
  async #reload(signal: AbortSignal): Promise<void> {
    const { clock } = this.queueClient.client;
    const retryUntilMs = clock.monotonicMs() + FIRST_LOAD_RETRY_MS;
    for (let attemptCount = 1; ; attemptCount++) {
      const error = await this.load({ signal, timeoutMs: REFRESH_TIMEOUT_MS }).then(() => undefined, toSqsError);
      if (!error) return;
      if (this.description || !error.retryable || clock.monotonicMs() > retryUntilMs) return this.onError?.(error);
      await sleep(clock, computeRetryDelayMs(error, attemptCount), signal);
    }
  }
}
