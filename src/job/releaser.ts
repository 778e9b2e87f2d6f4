import type { SqsError } from "../client/errors.js";
import { getState } from "../message/state.js";
import { FIFO_REQUEUE_ERROR, type RequeueRequest, type Requeuer } from "../queue/send/requeuer.js";
import { type Clock, onTimeoutOrAbort } from "../util/clock.js";
import { createThrottle } from "../util/throttle.js";
import type { AttemptLimits } from "./attempt-limits.js";
import { createProcessingError } from "./job-log.js";
import type { MessageHandle } from "./message-handle.js";

/** How much longer than a failed FIFO job its successor stays invisible. */
const SEPARATION_SECONDS = 900;
const REPORT_INTERVAL_MS = 5000;
const UNKNOWN_POLICY_MESSAGE =
  "If the queue has a redrive policy, SQS may dead-letter a postponed job even if it never failed. Allow sqs:GetQueueAttributes, so that it can be requeued.";

export interface ReleaseSettings {
  readonly clock: Clock;
  readonly isFifo: boolean;
  /** Once it has fired, no message is held for a later attempt. */
  readonly stopSignal: AbortSignal;
  getServerEpochMs(): number;
  /** The minimum delay of a copy, for when an earlier receive of it would be wasted. */
  getMinDelaySeconds(): number;
  /** The time after which none of the open polls of this consumer can receive a message. */
  getOpenPollSeconds?(): number;
  /** Whether the consumer can hold another FIFO group, although a release would still be safe. */
  hasHoldCapacity?(): boolean;
}

export type ErrorReporter = (jobId: string, description: string, cause: unknown, consequence?: string) => void;

/** Returns unfinished jobs to their queue, so that only failures lead to the dead-letter queue. */
export class Releaser {
  readonly #reportRisk: (error: Error) => void;
  #hasReportedDenial = false;
  #canProtectGroups = true;

  constructor(
    private readonly requeuer: Requeuer,
    private readonly limits: AttemptLimits,
    private readonly settings: ReleaseSettings,
    private readonly onError: (error: Error) => void,
    private readonly reportError: ErrorReporter,
  ) {
    this.#reportRisk = createThrottle(settings.clock, REPORT_INTERVAL_MS, onError);
  }

  get prefersHold(): boolean {
    return this.settings.hasHoldCapacity?.() ?? false;
  }

  /** False once a job has cost its successors a receive in a way that will recur: a very long delay or a failed copy. */
  get canProtectGroups(): boolean {
    return this.#canProtectGroups;
  }

  /** For a job that has not failed. With `canHold`, one that cannot be requeued keeps its lease and runs again here. */
  async release(handle: MessageHandle, delaySeconds: number, canHold = false): Promise<void> {
    const { isFifo } = this.settings;
    if (canHold && this.requeuer.attributes.isDenied && !this.#hasReportedDenial) {
      this.#hasReportedDenial = true;
      this.onError(new Error(UNKNOWN_POLICY_MESSAGE));
    }
    const dueAtMs = this.#getDueAtMs(delaySeconds);
    if (canHold && handle.isHeld && this.limits.shouldHold(handle, delaySeconds, this.prefersHold))
      return this.#hold(handle, dueAtMs, () => this.#releaseUnfailed(handle, dueAtMs, FIFO_REQUEUE_ERROR, true));
    if (!this.#needsCopy(handle)) return this.#releaseGroup(handle, delaySeconds);
    // On FIFO nothing is awaited, so that the rest of the group is released in the same batch.
    const error = isFifo ? FIFO_REQUEUE_ERROR : await this.requeue(handle, "release", delaySeconds);
    if (!error) return;
    const releaseHandle = (): void => this.#releaseUnfailed(handle, dueAtMs, error, canHold);
    if (canHold && (isFifo || this.requeuer.isLastReceive(handle.raw)) && this.limits.canHold(handle, delaySeconds))
      this.#hold(handle, dueAtMs, releaseHandle);
    else releaseHandle();
  }

  /** For a FIFO job that has failed, and runs again here. */
  holdForRetry(handle: MessageHandle, delaySeconds: number): void {
    const dueAtMs = this.#getDueAtMs(delaySeconds);
    if (handle.newCheckpoint === undefined) handle.heldFailureCount++;
    this.#hold(handle, dueAtMs, () => {
      // A stopping worker still runs the messages that are on their last receive.
      if (handle.isHeld && this.requeuer.isLastReceive(handle.raw)) handle.rerun(false);
      else handle.release(this.#getReleaseSeconds(dueAtMs, true));
    });
  }

  /** For a job that could not be dead-lettered. SQS redelivers it alone while its successor is invisible. */
  separateFromGroup({ successor }: MessageHandle, delaySeconds: number): void {
    if (!successor) return;
    this.#canProtectGroups = false;
    successor.release(delaySeconds + SEPARATION_SECONDS);
  }

  /**
   * For a job that has failed. After a requeue has reset SQS's count, failures are counted in the state instead.
   * Otherwise a job that alternates between failing and being postponed would never reach the limit.
   */
  async retry(handle: MessageHandle, delaySeconds: number): Promise<void> {
    const cause = this.#getFailureCause(handle);
    if (!cause || (await this.requeue(handle, cause, delaySeconds))) this.#releaseGroup(handle, delaySeconds);
  }

  /** For a handler that is still running. The message must stay invisible for `delaySeconds`, as if its lease expired. */
  async abandon(handle: MessageHandle, hasFailed: boolean, delaySeconds: number): Promise<void> {
    const { raw } = handle;
    const cause = hasFailed ? this.#getFailureCause(handle) : this.#needsCopy(handle) && "release";
    const error = cause && (await this.requeue(handle, cause, delaySeconds));
    if (cause && !error) return;
    if (error && !hasFailed && this.requeuer.isLastReceive(raw))
      this.onError(this.#createRiskError(handle, true, error));
    handle.abandon();
  }

  /** Runs the job again at `dueAtMs`. After a stop or a lost lease, it calls `onInterrupt` instead. */
  #hold(handle: MessageHandle, dueAtMs: number, onInterrupt: () => void): void {
    const { clock, stopSignal } = this.settings;
    const onEnd = (): void => (!stopSignal.aborted && handle.isHeld ? handle.rerun(false) : onInterrupt());
    handle.suspend();
    if (stopSignal.aborted) onEnd();
    // Synchronous, so that a stop cannot find the worker without jobs before a rerun.
    else onTimeoutOrAbort(clock, Math.max(0, dueAtMs - clock.monotonicMs()), stopSignal, onEnd);
  }

  /** Releases a job that has not failed and could not be requeued, and reports any risk of that. */
  #releaseUnfailed(handle: MessageHandle, dueAtMs: number, requeueError: SqsError, avoidsOpenPolls: boolean): void {
    const isLastReceive = this.requeuer.isLastReceive(handle.raw);
    const risk = this.#createRiskError(handle, isLastReceive, requeueError);
    // On FIFO, a release before the last receive is normal: the later messages of a failing job's group share its count.
    if (isLastReceive) this.onError(risk);
    else if (!this.settings.isFifo && this.requeuer.isAtRisk(handle.raw)) this.#reportRisk(risk);
    this.#releaseGroup(handle, isLastReceive ? 0 : this.#getReleaseSeconds(dueAtMs, avoidsOpenPolls));
  }

  #releaseGroup(handle: MessageHandle, delaySeconds: number): void {
    if (handle.successor && !this.limits.fitsLease(handle, delaySeconds)) this.#canProtectGroups = false;
    handle.release(delaySeconds);
  }

  #getDueAtMs(delaySeconds: number): number {
    return this.settings.clock.monotonicMs() + delaySeconds * 1000;
  }

  /** With `avoidsOpenPolls`, the delay outlasts the polls of a stopping worker, which would use another receive. */
  #getReleaseSeconds(dueAtMs: number, avoidsOpenPolls: boolean): number {
    const { clock, stopSignal, getOpenPollSeconds } = this.settings;
    const minSeconds = avoidsOpenPolls && stopSignal.aborted ? (getOpenPollSeconds?.() ?? 0) : 0;
    return Math.max(0, minSeconds, Math.ceil((dueAtMs - clock.monotonicMs()) / 1000));
  }

  #createRiskError({ raw }: MessageHandle, isLastReceive: boolean, cause: SqsError): Error {
    const { id } = getState(raw);
    return createProcessingError(id, this.requeuer.formatRisk(`job ${id}`, isLastReceive, cause), cause);
  }

  #needsCopy({ raw, isHeld, newCheckpoint }: MessageHandle): boolean {
    return isHeld && (newCheckpoint !== undefined || this.requeuer.isAtRisk(raw));
  }

  /** Returns undefined if a failure needs no copy. An attempt that has advanced its checkpoint is not counted. */
  #getFailureCause({ raw, isHeld, newCheckpoint }: MessageHandle): RequeueRequest["cause"] | undefined {
    if (!isHeld) return undefined;
    if (newCheckpoint !== undefined) return "release";
    const { receives, failures } = getState(raw);
    // At the limit there is no further copy, so SQS's own count ends the job if it could not be dead-lettered here.
    return receives > 0 && failures < (this.requeuer.attributes.redrivePolicy?.maxReceives ?? 0)
      ? "failure"
      : undefined;
  }

  /** Sends the copy and then deletes the original. Resolves to the error if `handle` is still unsettled. */
  async requeue(handle: MessageHandle, cause: RequeueRequest["cause"], seconds: number): Promise<SqsError | undefined> {
    const { getMinDelaySeconds, getServerEpochMs } = this.settings;
    const { id, jobSet } = getState(handle.raw);
    const { raw, newCheckpoint } = handle;
    const delaySeconds = Math.max(seconds, getMinDelaySeconds());
    const error = await this.requeuer.requeue(raw, { cause, delaySeconds, epochMs: getServerEpochMs(), newCheckpoint });
    if (!error)
      handle.delete((_, cause) =>
        this.reportError(id, `job ${id} was requeued but not deleted, so it may run twice`, cause),
      );
    else if (newCheckpoint !== undefined && !jobSet)
      this.reportError(id, `job ${id} could not be requeued, so its new checkpoint is lost`, error);
    return error;
  }
}
