import type { UnsuccessfulOutcome } from "../../job/disposition.js";
import type { MessageFields } from "../../message/message.js";

const FAILURES_TO_OPEN = 20;
/** The delay stays short at first, so that a series of poison messages costs only seconds. */
const INITIAL_DELAY_MS = 100;
const FAILURES_BEFORE_GROWTH = 80;
const DELAY_GROWTH = 1.15;
const MAX_DELAY_MS = 30_000;
/** Repeated failures of one `groupId` suggest a failing tenant, which must not delay the others for long. */
const REPEATED_GROUP_WEIGHT = 0.1;
const MAX_FAILED_IDS = 1000;

export const CIRCUIT_OPEN_MESSAGE = `${FAILURES_TO_OPEN} jobs in a row have failed, so this worker runs one at a time, with increasing delays, until one succeeds.`;

/**
 * Opens after `FAILURES_TO_OPEN` consecutive failures, so that an unhealthy host does not use up the receives of every
 * message. While it is open, one message is received after each delay. Any success closes it.
 */
export class CircuitBreaker {
  lastFailure: UnsuccessfulOutcome | undefined;
  /** A repeated failure of one message is no further evidence about the host. */
  readonly #failedIds = new Set<string>();
  readonly #failedGroupIds = new Set<string>();
  #failureCount = 0;
  #weightedFailureCount = 0;
  #lastStartMs = 0;

  get isOpen(): boolean {
    return this.#failureCount >= FAILURES_TO_OPEN;
  }

  /** When the next message may be received. Undefined while the breaker is closed. */
  get retryAtMs(): number | undefined {
    if (!this.isOpen) return undefined;
    const exponent = Math.max(0, this.#weightedFailureCount - FAILURES_BEFORE_GROWTH);
    const factor = exponent > 0 ? DELAY_GROWTH ** exponent : this.#weightedFailureCount / this.#failureCount;
    return this.#lastStartMs + Math.min(MAX_DELAY_MS, INITIAL_DELAY_MS * factor);
  }

  recordStart(nowMs: number): void {
    this.#lastStartMs = nowMs;
  }

  recordSuccess(): void {
    if (this.#failureCount === 0) return;
    this.#failureCount = 0;
    this.#weightedFailureCount = 0;
    this.#failedGroupIds.clear();
  }

  /** Returns true if this failure opens the breaker. */
  recordFailure({ id, groupId }: Pick<MessageFields, "id" | "groupId">, failure: UnsuccessfulOutcome): boolean {
    this.lastFailure = failure;
    if (this.#failedIds.has(id)) return false;
    const [oldestId] = this.#failedIds.add(id);
    if (this.#failedIds.size > MAX_FAILED_IDS) this.#failedIds.delete(oldestId as string);
    const isRepeatedGroup = groupId !== undefined && this.#failedGroupIds.has(groupId);
    if (groupId !== undefined && this.#failedGroupIds.size < MAX_FAILED_IDS) this.#failedGroupIds.add(groupId);
    this.#weightedFailureCount += isRepeatedGroup ? REPEATED_GROUP_WEIGHT : 1;
    return ++this.#failureCount === FAILURES_TO_OPEN;
  }
}
