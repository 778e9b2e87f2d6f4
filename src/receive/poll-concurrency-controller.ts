import { computeMaxConcurrentRequests } from "../client/http/sockets.js";
import { MAX_BATCH_ENTRIES } from "../client/limits.js";

/** Low, because the worker has not yet completed a job. */
const MAX_INITIAL_POLLS = 10;
const MAX_POLLS = 128;
/** Lower, because each poll raises the socket limit of the application's agent. */
const MAX_SDK_POLLS = 20;
const GROWTH_STEP = 8;
/** Enough to use each connection that becomes free. More would be sent even if the queue has emptied by then. */
const MAX_WAITING_POLLS = 8;
/** A response within twice the minimum latency, clamped to this range, did not wait for messages. */
const FAST_RESPONSE_MS = { min: 100, max: 500 };
const SMOOTHING = 1 / 4;
const RARE_EVENT_SMOOTHING = 1 / 64;

/**
 * Adapts the number of concurrent polls, their batch size and their wait time to the responses.
 *
 * SQS returns partial batches from a small queue, and occasionally a false empty response, so a response's size does
 * not indicate the backlog. `size` increases on any evidence of waiting messages, and only halves on an empty response.
 */
export class PollConcurrencyController {
  /** The maximum number of concurrent polls. */
  size = 1;
  /** The moving average of the message size. It increases immediately and decays slowly. */
  messageBytes = 0;
  lastMessageAtMs = 0;
  #roundTripMs: number | undefined;
  /** The time spent on false empty responses, averaged over all polls. */
  #falseEmptyMs = 0;
  #lastNonEmptySentAtMs = 0;
  readonly #maxSize: number;
  #minLatencyMs = Number.POSITIVE_INFINITY;
  #meanBatchSize = MAX_BATCH_ENTRIES / 2;
  /** Starts short, because a stop has to wait for the open polls. */
  #idleWaitSeconds = 1;

  /** `getWaitingPollCount` counts the polls that wait for a connection. */
  constructor(
    private readonly getWaitingPollCount: () => number,
    hasSdkClient = false,
  ) {
    this.#maxSize = computeMaxConcurrentRequests(hasSdkClient ? MAX_SDK_POLLS : MAX_POLLS, 1 / 8);
  }

  /** The average duration of a poll on a non-empty queue. Undefined until one has been measured. */
  get pollMs(): number | undefined {
    return this.#roundTripMs === undefined ? undefined : this.#roundTripMs + this.#falseEmptyMs;
  }

  /** Slightly above the average batch size. Requesting more would only reserve capacity that stays unused. */
  get preferredBatchSize(): number {
    return Math.min(MAX_BATCH_ENTRIES, Math.ceil(this.#meanBatchSize * 1.5));
  }

  /** Only a single poll uses a long wait time. Concurrent polls must return soon if the queue empties. */
  get waitSeconds(): number {
    return this.size === 1 ? this.#idleWaitSeconds : 1;
  }

  /** With a known backlog, ramping up from one poll would leave slots idle for several round trips. */
  seedConcurrency(fullPollCount: number): void {
    if (fullPollCount > 1) this.size = Math.min(Math.ceil(fullPollCount), MAX_INITIAL_POLLS, this.#maxSize);
  }

  recordMessages(requested: number, received: number, bytes: number, sentAtMs: number, latencyMs: number): void {
    this.#lastNonEmptySentAtMs = Math.max(this.#lastNonEmptySentAtMs, sentAtMs);
    this.lastMessageAtMs = sentAtMs + latencyMs;
    this.#falseEmptyMs *= 1 - RARE_EVENT_SMOOTHING;
    const meanBytes = bytes / received;
    this.messageBytes = Math.max(meanBytes, updateAverage(this.messageBytes, meanBytes));
    // A fully satisfied small request is not a sample of the batch size that SQS can return.
    if (received < requested || requested >= this.preferredBatchSize)
      this.#meanBatchSize = updateAverage(this.#meanBatchSize, received);
    this.#minLatencyMs = Math.min(latencyMs, this.#minLatencyMs * 1.1 + 1);
    const isFast = latencyMs < this.fastResponseThresholdMs;
    if (isFast) this.#roundTripMs = updateAverage(this.#roundTripMs ?? latencyMs, latencyMs);
    // A single message after a wait indicates a low arrival rate, which fewer polls can serve.
    // One response to a single poll does not indicate a burst: it may follow a false empty response.
    const growth = received > 1 ? (this.size > 1 ? GROWTH_STEP : 3 * (received - 1)) : isFast ? 1 : -1;
    const maxSize =
      this.size > MAX_INITIAL_POLLS && this.getWaitingPollCount() >= MAX_WAITING_POLLS ? this.size : this.#maxSize;
    this.size = Math.max(1, Math.min(maxSize, this.size + growth));
    if (this.size > 2) this.#idleWaitSeconds = 1;
  }

  recordEmpty(waitSeconds: number, sentAtMs: number, latencyMs: number): void {
    // Polls sent well after this one received messages, so this was a false empty response.
    if (this.#lastNonEmptySentAtMs > sentAtMs + latencyMs / 2) {
      this.#falseEmptyMs += (latencyMs - this.#falseEmptyMs) * RARE_EVENT_SMOOTHING;
      return;
    }
    if (this.size === 1 && waitSeconds >= this.#idleWaitSeconds) this.#idleWaitSeconds = waitSeconds * 2;
    this.size = Math.max(1, Math.floor(this.size / 2));
  }

  recordFailure(isPersistent: boolean): void {
    this.size = isPersistent ? 1 : Math.max(1, this.size - 1);
  }

  /** A poll that takes longer has waited for messages. */
  get fastResponseThresholdMs(): number {
    return Math.max(FAST_RESPONSE_MS.min, Math.min(2 * this.#minLatencyMs, FAST_RESPONSE_MS.max));
  }
}

function updateAverage(average: number, sample: number): number {
  return average + (sample - average) * SMOOTHING;
}
