import type { RawAttribute, RawMessage } from "../client/api.js";
import { SqsError, toSqsError } from "../client/errors.js";
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES } from "../client/limits.js";
import type { QueueClient } from "../client/queue-client.js";
import { getAttributeText } from "../message/attributes.js";
import { sleep } from "../util/clock.js";
import { sumBy } from "../util/collections.js";
import type { Lease } from "./lease.js";
import type { LeaseManager } from "./lease-manager.js";
import { PollConcurrencyController } from "./poll-concurrency-controller.js";
import { computeRetryDelayMs, type RequestPolicy } from "./request-policy.js";

/** While several polls fail, all but one stop retrying after this many attempts. */
const MAX_REDUNDANT_ATTEMPTS = 3;
/** Only a retry of the same poll recovers the messages of a lost FIFO response, whose groups are locked meanwhile. */
const MAX_REDUNDANT_FIFO_ATTEMPTS = 12;
const MAX_PROBE_POLLS = 3;
const MIN_EMPTY_POLL_MS = 500;
/** Limits the expected size of all open polls, so that each completes within its timeout on a slow network. */
const MAX_REQUESTED_BYTES = 12 * MAX_MESSAGE_BYTES;

/** A received message and its lease. */
export interface Delivery {
  readonly raw: RawMessage;
  readonly lease: Lease;
}

export interface PollRequest {
  maxMessages: number;
  visibilitySeconds: number;
  maxWaitSeconds: number;
  /** Cancels the retries, but not the request: SQS still serves an aborted poll, and its messages become invisible. */
  retrySignal: AbortSignal;
  /** Called when an attempt no longer waits for a connection. */
  onSend?: () => void;
}

export interface PollResult {
  deliveries: Delivery[];
  /** The last error, even if a retry then succeeded. */
  error: SqsError | undefined;
  hasResponse: boolean;
  /** The request policy allows no more attempts. */
  isExhausted?: boolean;
}

export interface PollerSnapshot {
  readonly openPollCount: number;
  /** How many more polls are useful now. */
  readonly sparePollCount: number;
  /** The sum of `maxMessages` over the open polls. */
  readonly requestedCount: number;
  readonly preferredBatchSize: number;
  readonly messageBytes: number;
  readonly pollMs: number | undefined;
  readonly fastResponseThresholdMs: number;
}

/** Receives from one queue and creates a lease for each message. Its owner decides when to poll. */
export class Poller {
  readonly concurrency: PollConcurrencyController;
  requestCount = 0;
  openPollCount = 0;
  /** The sum of `maxMessages` over the open polls. */
  requestedCount = 0;
  readonly #abortController = new AbortController();
  readonly #openRequests = new Set<{ sentAtMs: number; endsAtMs: number }>();
  #consecutiveEmptyCount = 0;
  #serverOffsetMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly queueClient: QueueClient,
    private readonly leases: LeaseManager,
    private readonly requestPolicy: RequestPolicy,
  ) {
    this.concurrency = new PollConcurrencyController(
      () => queueClient.waitingPollCount,
      queueClient.client.hasSdkClient,
    );
  }

  /** SQS's time according to the latest response. It is never ahead, and at most about 1 s behind. */
  get serverEpochMs(): number {
    return this.queueClient.client.clock.monotonicMs() + this.#serverOffsetMs;
  }

  /** When the wait time of the last open poll ends. */
  get endsAtMs(): number {
    return Math.max(0, ...Array.from(this.#openRequests, ({ endsAtMs }) => endsAtMs));
  }

  getSnapshot(): PollerSnapshot {
    const { size, preferredBatchSize, messageBytes, pollMs, fastResponseThresholdMs } = this.concurrency;
    const { openPollCount, requestedCount } = this;
    const sparePollCount = openPollCount >= size || this.#hasEnoughProbePolls() ? 0 : size - openPollCount;
    // biome-ignore format: one list
    return { openPollCount, sparePollCount, requestedCount, preferredBatchSize, messageBytes, pollMs, fastResponseThresholdMs };
  }

  /** Opens a poll. It counts as open until `onResult` has returned. */
  async poll(request: PollRequest, onResult: (result: PollResult) => void): Promise<void> {
    const { clock } = this.queueClient.client;
    const startMs = clock.monotonicMs();
    this.openPollCount++;
    this.requestedCount += request.maxMessages;
    const result = await this.#receive(request);
    onResult(result);
    this.#consecutiveEmptyCount = result.deliveries.length === 0 ? this.#consecutiveEmptyCount + 1 : 0;
    // Prevents a busy loop on a server that ignores `WaitTimeSeconds`.
    const delayMs = this.#consecutiveEmptyCount > 1 ? startMs + MIN_EMPTY_POLL_MS - clock.monotonicMs() : 0;
    if (delayMs > 0) await sleep(clock, delayMs, request.retrySignal);
    this.openPollCount--;
    this.requestedCount -= request.maxMessages;
    this.requestPolicy.changes.notify();
  }

  /** SQS still serves the aborted polls, so releases are delayed until those can no longer receive them. */
  abort(): void {
    if (this.#openRequests.size > 0) this.leases.delayReleasesUntil(this.endsAtMs + 1000);
    this.#abortController.abort();
  }

  readonly #onServerTime = (epochMs: number): void => {
    this.#serverOffsetMs = epochMs - this.queueClient.client.clock.monotonicMs();
  };

  /** While the queue appears empty, `MAX_PROBE_POLLS` recent polls are enough to detect new messages. */
  #hasEnoughProbePolls(): boolean {
    const thresholdAtMs = this.queueClient.client.clock.monotonicMs() - this.concurrency.fastResponseThresholdMs;
    if (this.concurrency.lastMessageAtMs > thresholdAtMs) return false;
    const recentCount = [...this.#openRequests].filter(({ sentAtMs }) => sentAtMs > thresholdAtMs).length;
    return recentCount < this.#openRequests.size && recentCount >= MAX_PROBE_POLLS;
  }

  async #receive({
    maxMessages,
    visibilitySeconds,
    maxWaitSeconds,
    retrySignal,
    onSend,
  }: PollRequest): Promise<PollResult> {
    const { queueClient, concurrency, requestPolicy } = this;
    const { clock } = queueClient.client;
    const waitSeconds = Math.max(1, Math.min(concurrency.waitSeconds, maxWaitSeconds));
    // A lease is timed from the start of its poll, so it must be longer than `waitSeconds`.
    const initialSeconds = Math.max(visibilitySeconds, Math.ceil(waitSeconds * 1.5));
    const [input, timeoutMs] = queueClient.createReceiveRequest(maxMessages, waitSeconds, initialSeconds);
    const options = { timeoutMs, signal: this.#abortController.signal, onSend, onServerTime: this.#onServerTime };
    const firstSentAtMs = clock.monotonicMs();
    let error: SqsError | undefined;
    for (let attemptCount = 1; !retrySignal.aborted; attemptCount++) {
      const [sentAtMs, sentAtEpochMs] = [clock.monotonicMs(), clock.epochMs()];
      const request = { sentAtMs, endsAtMs: sentAtMs + waitSeconds * 1000 };
      this.#openRequests.add(request);
      this.requestCount++;
      const response = await queueClient.attempt("ReceiveMessage", input, options).catch(toSqsError);
      this.#openRequests.delete(request);
      requestPolicy.recordResult?.("receive", response instanceof SqsError ? response : undefined);
      if (!(response instanceof SqsError)) {
        const messages = response.Messages ?? [];
        const receivedAtMs = clock.monotonicMs();
        const [bytes, durationMs] = [sumBy(messages, estimateMessageBytes), receivedAtMs - sentAtMs];
        if (messages.length === 0) concurrency.recordEmpty(waitSeconds, sentAtMs, durationMs);
        else concurrency.recordMessages(maxMessages, messages.length, bytes, sentAtMs, durationMs);
        // A FIFO retry can return the first attempt's messages, whose 12-hour limit started with that attempt.
        const firstAttemptAtMs = queueClient.isFifo ? Math.max(firstSentAtMs, sentAtMs - 300_000) : sentAtMs;
        const timing = { firstAttemptAtMs, sentAtMs, sentAtEpochMs, receivedAtMs, initialSeconds, visibilitySeconds };
        const deliveries = messages.map((raw) => ({ raw, lease: this.leases.acquire(raw.ReceiptHandle, timing) }));
        return { deliveries, error, hasResponse: true };
      }
      error = response;
      concurrency.recordFailure(attemptCount > 1 || !error.retryable);
      const maxAttempts = queueClient.isFifo ? MAX_REDUNDANT_FIFO_ATTEMPTS : MAX_REDUNDANT_ATTEMPTS;
      const isExhausted = !requestPolicy.shouldRetry(error, attemptCount);
      if (isExhausted) return { deliveries: [], error, hasResponse: false, isExhausted };
      if (attemptCount >= maxAttempts && this.requestedCount > maxMessages) break;
      await sleep(clock, computeRetryDelayMs(error, attemptCount), retrySignal);
    }
    return { deliveries: [], error, hasResponse: false };
  }
}

/** Returns `maxMessages` for one more poll, given `capacity` for messages, or 0 if no further poll is useful. */
export function computePollSize(poller: PollerSnapshot, capacity: number): number {
  const { sparePollCount, requestedCount, preferredBatchSize, messageBytes } = poller;
  const maxCount = Math.floor(MAX_REQUESTED_BYTES / messageBytes) - requestedCount;
  if (sparePollCount === 0 || maxCount < Math.min(preferredBatchSize, requestedCount)) return 0;
  // Responses are short, so a small `capacity` is divided among the spare polls.
  const countPerPoll = Math.max(preferredBatchSize, Math.ceil(capacity / sparePollCount));
  return Math.min(capacity, maxCount, MAX_BATCH_ENTRIES, countPerPoll);
}

/** Counts characters, which is cheap and precise enough for memory limits. */
export function estimateMessageBytes({ Body, MessageAttributes }: RawMessage): number {
  let size = Body.length;
  for (const name in MessageAttributes) size += getAttributeText(MessageAttributes[name] as RawAttribute)?.length ?? 0;
  return size;
}
