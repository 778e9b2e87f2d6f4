import type { Clock } from "../../util/clock.js";

/** One poll can be falsely empty. */
const EVIDENCE_TO_CONFIRM = 2;
/** A poll that waits for a connection is no evidence, but an unreachable queue must not block the others for long. */
const MAX_UNSENT_MS = 1000;

interface OpenPoll {
  readonly maxMessages: number;
  sinceMs: number;
}

/**
 * Infers from its polls whether a queue is empty. An empty long poll takes a second or more, while a poll that finds
 * messages returns at once. So an overdue poll counts as evidence, like an empty response.
 */
export class EmptyQueueDetector {
  /** When the next of the open polls becomes overdue. */
  nextOverdueAtMs = Number.POSITIVE_INFINITY;
  /** Whether a poll that is not yet overdue will count as evidence. */
  isEvidencePending = false;
  /** The sum of `maxMessages` over the polls that are not overdue. */
  pendingMessageCount = 0;
  readonly #openPolls = new Set<OpenPoll>();
  /** The open polls that count as evidence when they are overdue. */
  readonly #evidencePolls = new Set<OpenPoll>();
  #emptyResponseCount = 0;
  #evidenceCount = 0;
  /** The recent latency of responses with several messages. It is higher for a remote queue or large messages. */
  #responseMs: number | undefined;

  constructor(
    private readonly clock: Clock,
    /** No message has been received since the last evidence, however old that is. */
    public isLikelyEmpty: boolean,
  ) {}

  get isConfirmedEmpty(): boolean {
    return this.#evidenceCount >= EVIDENCE_TO_CONFIRM;
  }

  get hasEmptyResponse(): boolean {
    return this.#emptyResponseCount > 0;
  }

  /** How many more polls must be opened, and then be overdue, to confirm that the queue is empty. */
  get missingPollCount(): number {
    return EVIDENCE_TO_CONFIRM - this.#emptyResponseCount - this.#evidencePolls.size;
  }

  /** `hasLockedGroups` means that the poll may wait for a FIFO group. */
  trackPoll(maxMessages: number, hasLockedGroups: boolean) {
    const poll = { maxMessages, sinceMs: this.clock.monotonicMs() + MAX_UNSENT_MS };
    const expectsMessages = !this.isLikelyEmpty && !hasLockedGroups;
    let sentAtMs: number | undefined;
    this.#openPolls.add(poll);
    this.#evidencePolls.add(poll);
    const onSend = (): void => {
      if (sentAtMs === undefined) sentAtMs = poll.sinceMs = this.clock.monotonicMs();
    };
    const onEnd = (messageCount: number, hasResponse: boolean): void => {
      this.#openPolls.delete(poll);
      if (this.#evidencePolls.delete(poll) && hasResponse) this.#emptyResponseCount++;
      if (messageCount === 0) return;
      if (expectsMessages && messageCount > 1 && sentAtMs !== undefined) {
        const durationMs = this.clock.monotonicMs() - sentAtMs;
        this.#responseMs = Math.min(durationMs, (this.#responseMs ?? durationMs) * 1.5);
      }
      // Unless the queue was empty, the other open polls have missed messages, so they are no evidence.
      if (!this.isConfirmedEmpty) this.#evidencePolls.clear();
      this.resetEvidence();
    };
    return { onSend, onEnd };
  }

  resetEvidence(): void {
    for (const poll of this.#evidencePolls) poll.sinceMs = Math.max(poll.sinceMs, this.clock.monotonicMs());
    this.#emptyResponseCount = 0;
    this.#evidenceCount = 0;
    this.isLikelyEmpty = false;
  }

  /** For a queue that no poll has probed recently, and so may have new messages. */
  expireEmptyResponses(): void {
    this.#emptyResponseCount = 0;
  }

  /** No poll is overdue before `minOverdueMs`. */
  update(nowMs: number, minOverdueMs: number): void {
    this.#evidenceCount = this.#emptyResponseCount;
    this.nextOverdueAtMs = Number.POSITIVE_INFINITY;
    this.isEvidencePending = false;
    this.pendingMessageCount = 0;
    for (const poll of this.#openPolls) {
      const overdueAtMs = poll.sinceMs + Math.max(minOverdueMs, 2 * (this.#responseMs ?? 0));
      if (overdueAtMs > nowMs) {
        this.nextOverdueAtMs = Math.min(this.nextOverdueAtMs, overdueAtMs);
        this.isEvidencePending ||= this.#evidencePolls.has(poll);
        this.pendingMessageCount += poll.maxMessages;
      } else if (this.#evidencePolls.has(poll)) {
        this.#evidenceCount++;
      }
    }
    this.isLikelyEmpty ||= this.#evidenceCount > 0;
  }
}
