import type { RawMessage } from "../client/api.js";
import type { MessageFields } from "../message/message.js";
import { getRunAtMs } from "../message/run-at.js";
import { getReceiveCount, parseState } from "../message/state.js";
import type { QueueAttributeCache } from "../receive/queue-attribute-cache.js";
import { PermanentError } from "./errors.js";
import type { MessageHandle } from "./message-handle.js";

/** The time that a postponed job needs to be received and run before it expires. */
const MAX_EXPIRY_MARGIN_SECONDS = 60;
/** A job is held only if this much of SQS's 12-hour limit remains for its next attempt. */
const MIN_REMAINING_LEASE_SECONDS = 3600;

interface LimitSettings {
  readonly isFifo: boolean;
  readonly stopSignal: AbortSignal;
  readonly deadLetter?: unknown;
  readonly maxReceives?: number | undefined;
  getServerEpochMs(): number;
}

/** Applies the limits that end a job: the redrive policy, the option `maxReceives` and the retention period. */
export class AttemptLimits {
  constructor(
    private readonly attributes: QueueAttributeCache,
    private readonly settings: LimitSettings,
  ) {}

  getRemainingReceives(raw: RawMessage): number {
    return this.attributes.getRemainingReceives(getReceiveCount(raw));
  }

  /** The lower of the two limits on attempts. It is infinite if there is none, or none is known. */
  get maxAttempts(): number {
    return Math.min(this.attributes.getRemainingReceives(0), this.settings.maxReceives ?? Number.POSITIVE_INFINITY);
  }

  /** Once a requeue has carried receives, most of them were not failures, so only the counted failures apply. */
  getAttemptNumber({ raw, wasBlocked, heldFailureCount }: MessageHandle): number {
    const state = parseState(raw);
    if (!state?.receives) return (wasBlocked ? 1 : getReceiveCount(raw)) + heldFailureCount;
    // Without a redrive policy a failure is released and not requeued, so SQS counts it.
    return state.failures + (this.attributes.redrivePolicy ? 1 : getReceiveCount(raw));
  }

  /**
   * Returns how many attempts may follow this one. With `canHold` they need no receive. A stale policy, which the
   * message has exceeded, does not count.
   */
  getRemainingAttempts(handle: MessageHandle, canHold = this.settings.isFifo && this.canHold(handle, 0)): number {
    const { maxReceives = Number.POSITIVE_INFINITY } = this.settings;
    const attemptNumber = this.getAttemptNumber(handle);
    const remainingReceives = this.getRemainingReceives(handle.raw);
    if (remainingReceives < 0) return maxReceives - attemptNumber;
    return Math.min(this.maxAttempts - attemptNumber, canHold ? Number.POSITIVE_INFINITY : remainingReceives);
  }

  /** Undefined if the redrive policy is unknown. */
  isLastAttempt(handle: MessageHandle): boolean | undefined {
    if (this.getRemainingAttempts(handle) <= 0 || this.#mustUnblockGroup(handle)) return true;
    const isPolicyKnown = this.attributes.description !== undefined && this.getRemainingReceives(handle.raw) >= 0;
    return isPolicyKnown || this.settings.maxReceives !== undefined ? false : undefined;
  }

  /**
   * Whether a failure must be dead-lettered here and not by SQS: on request, after a requeue that reset SQS's count,
   * or on FIFO, where the later messages of the group share its receives. `isShared` means that a whole batch failed.
   */
  isOutOfAttempts(handle: MessageHandle, isShared = false): boolean {
    const { raw, blocksLaterJobs, newCheckpoint } = handle;
    if (newCheckpoint !== undefined) return false;
    // Waiting for the last receive would leave the later jobs none.
    if (blocksLaterJobs && this.getRemainingReceives(raw) <= getReceiveCount(raw)) return true;
    if (!isShared && this.#mustUnblockGroup(handle)) return true;
    const { deadLetter, isFifo } = this.settings;
    return (
      this.getRemainingAttempts(handle) <= 0 &&
      (deadLetter !== undefined || isFifo || Boolean(parseState(raw)?.receives))
    );
  }

  /** Whether the lease of `handle` can be kept for `delaySeconds`, and then for another attempt. */
  fitsLease(handle: MessageHandle, delaySeconds: number): boolean {
    return delaySeconds + MIN_REMAINING_LEASE_SECONDS <= handle.maxDelaySeconds;
  }

  canHold(handle: MessageHandle, delaySeconds: number): boolean {
    return !this.settings.stopSignal.aborted && this.fitsLease(handle, delaySeconds);
  }

  /**
   * Whether a FIFO job should wait for its next attempt under its lease, because a release would use a receive of its
   * successors, or SQS's count differs from its attempts. Unless `isPreferred`, that needs half of the receives used.
   */
  shouldHold(handle: MessageHandle, delaySeconds: number, isPreferred: boolean): boolean {
    if (!this.settings.isFifo || !this.canHold(handle, delaySeconds) || !Number.isFinite(this.maxAttempts))
      return false;
    const { raw, successor, wasBlocked } = handle;
    const blocked = wasBlocked ? handle : successor;
    if (blocked && 2 * getReceiveCount(blocked.raw) >= this.maxAttempts) return true;
    return isPreferred && (successor !== undefined || this.getAttemptNumber(handle) !== getReceiveCount(raw));
  }

  /** A stop or a crash can end any hold. So once the successors have used over half of their receives, a job gets half of its attempts. */
  #mustUnblockGroup(handle: MessageHandle): boolean {
    const { successor } = handle;
    if (!successor || this.getRemainingReceives(handle.raw) < 0) return false;
    return (
      2 * getReceiveCount(successor.raw) > this.maxAttempts && 2 * this.getAttemptNumber(handle) >= this.maxAttempts
    );
  }

  /**
   * For an attempt that is not counted: returns an error if the next one would start after the retention period of the
   * first send. SQS would expire the message silently or, since a requeue restarts that period, keep it indefinitely.
   */
  findExpiry({ sentAt, rawAttributes }: MessageFields, delaySeconds: number): PermanentError | undefined {
    const { retentionSeconds, redrivePolicy } = this.attributes.description ?? {};
    if (!retentionSeconds || !(redrivePolicy || this.settings.deadLetter)) return undefined;
    const ageSeconds =
      (this.settings.getServerEpochMs() - Math.max(sentAt.getTime(), getRunAtMs(rawAttributes))) / 1000;
    const marginSeconds = Math.min(MAX_EXPIRY_MARGIN_SECONDS, retentionSeconds / 10);
    if (!(ageSeconds + delaySeconds + marginSeconds >= retentionSeconds)) return undefined;
    return new PermanentError(`The job did not finish within the queue's retention period of ${retentionSeconds} s`);
  }
}
