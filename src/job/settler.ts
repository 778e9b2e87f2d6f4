import type { SqsError } from "../client/errors.js";
import { getDeletableObject } from "../message/large-bodies.js";
import { hasChecksumMismatch, type Message } from "../message/message.js";
import { getState } from "../message/state.js";
import type { Queue } from "../queue/queue.js";
import type { Requeuer } from "../queue/send/requeuer.js";
import { createSendPipeline, type SendPipeline } from "../queue/send/send-pipeline.js";
import type { Log } from "../util/log.js";
import { getErrorMessage } from "../util/text.js";
import { createDiscard, createInterruption } from "./attempt-events.js";
import { AttemptLimits } from "./attempt-limits.js";
import { type Backoff, guardBackoff } from "./backoff.js";
import { type DeadLetterTarget, resolveDeadLetterTarget } from "./dead-letter-target.js";
import {
  countsTowardCircuitBreaker,
  type Disposition,
  decideDisposition,
  formatDisposition,
  isInterruption,
  isSharedFailure,
  isTrackerOutcome,
  type Outcome,
  type TrackerOutcome,
  type UnsuccessfulOutcome,
} from "./disposition.js";
import { FatalError, PermanentError, RetryAfter } from "./errors.js";
import { createFailure } from "./failure.js";
import type { JobAttempt } from "./job-attempt.js";
import { getAbortOutcome, type JobExecution } from "./job-execution.js";
import { createProcessingError, getLogFields } from "./job-log.js";
import type { MessageHandle } from "./message-handle.js";
import type { ProcessorObserver } from "./observer.js";
import { type ErrorReporter, Releaser, type ReleaseSettings } from "./releaser.js";
import { serializeResult } from "./result.js";
import type { AttemptEnd, Claim } from "./tracking.js";

/** The redrive policy is reloaded at most this often when a disposition depends on it. */
const POLICY_MAX_AGE_MS = 1000;

export interface SettlerSettings extends ReleaseSettings {
  readonly closeSignal: AbortSignal;
  readonly backoff: Backoff;
  readonly log: Log;
  readonly deadLetter?: DeadLetterTarget | undefined;
  readonly maxReceives?: number | undefined;
}

/**
 * The last two steps of the processor: it decides what follows an attempt, and settles the message. A message is deleted
 * only after its job has succeeded or was cancelled, or its copy is safe elsewhere. The outcome of a tracked job is
 * recorded first.
 */
export class Settler<T> {
  readonly limits: AttemptLimits;
  readonly releaser: Releaser;
  readonly #deadLetterPipelines = new Map<unknown, SendPipeline>();

  constructor(
    private readonly queue: Queue<T, unknown>,
    private readonly requeuer: Requeuer,
    private readonly settings: SettlerSettings,
    private readonly observer: ProcessorObserver<T>,
  ) {
    this.limits = new AttemptLimits(requeuer.attributes, settings);
    this.releaser = new Releaser(requeuer, this.limits, settings, (error) => observer.onError(error), this.reportError);
  }

  /** The lower of the redrive policy and `maxReceives`. */
  get maxAttempts(): number {
    return this.limits.maxAttempts;
  }

  /** Whether a FIFO job that does not finish would now be held, at no cost to the later jobs of its group. */
  get canHoldGroups(): boolean {
    return this.releaser.canProtectGroups && this.releaser.prefersHold;
  }

  /** On its last receive, only a requeue could save a released job, and a requeue can fail. */
  readonly canRelease = ({ raw }: MessageHandle): boolean => this.limits.getRemainingReceives(raw) > 0;

  /** Loads the redrive policy, unless the cached one is recent enough to settle `handle`. */
  loadPolicy(handle: MessageHandle, isTargetNeeded = false): Promise<void> | undefined {
    const maxAgeMs = isTargetNeeded || !this.canRelease(handle) ? POLICY_MAX_AGE_MS : undefined;
    return this.requeuer.attributes.refresh(this.settings.closeSignal, maxAgeMs);
  }

  #decide(
    handle: MessageHandle,
    message: Message<T>,
    outcome: UnsuccessfulOutcome,
    target?: SendPipeline,
    claim?: Claim,
  ): Disposition {
    const { raw, isHeld, maxDelaySeconds } = handle;
    const isOutOfAttempts = this.limits.isOutOfAttempts(handle, isSharedFailure(outcome));
    // Only a new receive repairs a corrupt message, and a job that could not be dead-lettered must use up its receives.
    const mayHold = !isOutOfAttempts && !hasChecksumMismatch(message) && !(outcome.error instanceof PermanentError);
    // Another host may be able to decode the message.
    const isHostError = outcome.kind === "invalid" && outcome.error.retryable;
    const state = {
      attemptNumber: this.limits.getAttemptNumber(handle),
      isHeld,
      isLastReceive: handle.newCheckpoint === undefined && this.requeuer.isLastReceive(raw),
      isOutOfAttempts,
      deadLetterQueueName: hasChecksumMismatch(message) ? undefined : target?.queueClient.name,
      canRecordFailure: claim?.hasStoredInput && !target && this.requeuer.attributes.description !== undefined,
      maxDelaySeconds,
      shouldHold: (delaySeconds: number) =>
        mayHold && this.limits.shouldHold(handle, delaySeconds, !isHostError && this.releaser.prefersHold),
    };
    const backoff = guardBackoff(this.settings.backoff, (err) => {
      const text = `the backoff function failed, so the default applies: ${getErrorMessage(err)}`;
      this.settings.log.write("error", text, getLogFields(message, { err }));
    });
    return decideDisposition(outcome, state, backoff);
  }

  async #getDeadLetterPipeline(): Promise<SendPipeline | undefined> {
    const { deadLetter = true } = this.settings;
    const { redrivePolicy } = this.requeuer.attributes;
    const queueClient = await resolveDeadLetterTarget(this.queue.queueClient, deadLetter, redrivePolicy);
    const key = deadLetter === true ? redrivePolicy?.deadLetterArn : deadLetter;
    return queueClient && this.#deadLetterPipelines.getOrInsertComputed(key, () => createSendPipeline(queueClient));
  }

  settle(attempts: readonly JobAttempt<T>[], outcomes: readonly Outcome[], durationMs: number): void {
    // Reruns come first, so that the release of an earlier message of their FIFO group also releases them.
    const reruns = outcomes.length > 1 ? this.#scheduleReruns(attempts, outcomes, durationMs) : undefined;
    for (const [index, attempt] of attempts.entries()) {
      const outcome = outcomes[index] as Outcome;
      if (isTrackerOutcome(outcome)) this.#applyTrackerOutcome(attempt, outcome);
      else if (outcome.kind === "succeeded" && attempt.claim)
        void this.#recordSuccess(attempt, attempt.claim, durationMs);
      else if (outcome.kind === "succeeded") this.#settleSuccess(attempt, durationMs);
      else if (!reruns?.has(attempt)) void this.#settleFailure(attempt, outcome, durationMs);
    }
  }

  /** Settles the messages of an abandoned execution. They are redelivered after about `delaySeconds`. */
  async settleAbandoned(execution: JobExecution<T>, delaySeconds: number): Promise<void> {
    const outcome = getAbortOutcome(execution);
    const hasFailed = !isInterruption(outcome);
    const durationMs = this.settings.clock.monotonicMs() - execution.startMs;
    if (!hasFailed) for (const attempt of execution.attempts) this.#reportInterruption(attempt, outcome.error);
    const settlements = execution.attempts.map((attempt) =>
      hasFailed && attempt.handle.blocksLaterJobs && this.limits.isOutOfAttempts(attempt.handle)
        ? this.#settleFailure(attempt, outcome, durationMs)
        : this.releaser.abandon(attempt.handle, hasFailed, delaySeconds),
    );
    await Promise.all(settlements);
  }

  /** Returns the jobs of a batch that run again under the same lease, because another job may have caused their outcome. */
  #scheduleReruns(
    attempts: readonly JobAttempt<T>[],
    outcomes: readonly Outcome[],
    durationMs: number,
  ): Set<JobAttempt<T>> {
    const hasSharedFailure = outcomes.some(isSharedFailure);
    const reruns = attempts.filter(({ handle, message, claim }, index) => {
      const outcome = outcomes[index] as Outcome;
      const isIsolated =
        handle.isHeld && isSharedFailure(outcome) && this.limits.getRemainingAttempts(handle, false) <= 1;
      if (!isIsolated && outcome.kind !== "skipped") return false;
      void claim?.end({ status: "pending", error: isIsolated ? getErrorMessage(outcome.error) : undefined });
      handle.rerun(hasSharedFailure);
      if (isIsolated)
        this.observer.onFailure(handle, createFailure(message, outcome.error, durationMs, { kind: "isolate" }));
      return true;
    });
    return new Set(reruns);
  }

  /** Returns a message to its queue without counting a failure. */
  release(handle: MessageHandle, delaySeconds = 0): void {
    this.observer.onRelease?.();
    void this.releaser.release(handle, delaySeconds, delaySeconds > 0);
  }

  #applyDisposition(handle: MessageHandle, disposition: Disposition): void {
    if (disposition.kind === "postpone") void this.releaser.release(handle, disposition.delaySeconds, true);
    else if (disposition.kind === "retry") void this.releaser.retry(handle, disposition.delaySeconds);
    else if (disposition.kind === "hold") this.releaser.holdForRetry(handle, disposition.delaySeconds);
    else if (disposition.kind === "recordFailure") handle.delete(this.#onDeleteError);
    else handle.release(0);
  }

  #applyTrackerOutcome(attempt: JobAttempt<T>, outcome: TrackerOutcome): void {
    if (outcome.kind === "blocked") {
      this.release(attempt.handle, outcome.delaySeconds);
    } else {
      attempt.handle.delete(this.#onDeleteError);
      this.observer.onDiscard(attempt.handle, createDiscard(attempt.message, outcome.reason));
    }
  }

  /** Resolves to false if the tracker rejected `attemptEnd`, and so the message has been settled. */
  async #tryRecord(attempt: JobAttempt<T>, claim: Claim, attemptEnd: AttemptEnd): Promise<boolean> {
    const outcome = await claim.end(attemptEnd);
    if (outcome) this.#applyTrackerOutcome(attempt, outcome);
    return !outcome;
  }

  async #recordSuccess(attempt: JobAttempt<T>, claim: Claim, durationMs: number): Promise<void> {
    const result = serializeResult(attempt.result);
    if (await this.#tryRecord(attempt, claim, { status: "succeeded", result }))
      this.#settleSuccess(attempt, durationMs);
  }

  /** `reason` is the text of the failure. */
  #createAttemptEnd(disposition: Disposition, reason: string): AttemptEnd {
    if (disposition.kind === "exhausted" || disposition.kind === "deadLetter" || disposition.kind === "recordFailure")
      return { status: "failed", error: reason, serverEpochMs: this.settings.getServerEpochMs() };
    const error = disposition.kind === "release" || disposition.kind === "postpone" ? undefined : reason;
    return {
      status: "pending",
      error,
      delaySeconds: "delaySeconds" in disposition ? disposition.delaySeconds : undefined,
    };
  }

  #settleSuccess(attempt: JobAttempt<T>, durationMs: number): void {
    const { handle, message } = attempt;
    handle.delete(this.#onDeleteError, message.largeBody && this.#createBodyDeleter(handle, message));
    this.observer.onSuccess(attempt, durationMs);
  }

  #createBodyDeleter(handle: MessageHandle, message: Message<T>): (() => Promise<void>) | undefined {
    const { largeBodies } = this.queue.codec;
    const object = getDeletableObject(message, largeBodies);
    if (!largeBodies || !object) return undefined;
    const description = `Failed to delete s3://${object.bucket}/${object.key} for job ${message.id}`;
    return async () => {
      // After a lost lease, another consumer may still need the object.
      if (!handle.isHeld) return;
      await this.queue.queueClient.client.inFlightOperations
        .track(() => largeBodies.delete(object))
        .catch((cause) => this.reportError(message.id, description, cause));
    };
  }

  async #settleFailure(attempt: JobAttempt<T>, result: UnsuccessfulOutcome, durationMs: number): Promise<void> {
    const { handle, message, claim } = attempt;
    const policyLoad = this.loadPolicy(handle, result.error instanceof PermanentError);
    if (policyLoad) await policyLoad;
    const isPostponed = result.error instanceof RetryAfter;
    const isUncounted = isPostponed || (handle.newCheckpoint !== undefined && countsTowardCircuitBreaker(result));
    const expiryError =
      isUncounted && this.limits.findExpiry(message, isPostponed ? (result.error as RetryAfter).seconds : 0);
    const outcome = expiryError ? ({ kind: "threw", error: expiryError } as const) : result;
    const mayDeadLetter = outcome.error instanceof PermanentError || this.limits.isOutOfAttempts(handle);
    const target = mayDeadLetter ? await this.#getDeadLetterPipeline() : undefined;
    const disposition = this.#decide(handle, message, outcome, target, claim);
    // Read before `onFailure`, because a listener could modify the error.
    const reason = getErrorMessage(outcome.error);
    const isRecordedNow = claim && disposition.kind !== "deadLetter";
    if (isRecordedNow && !(await this.#tryRecord(attempt, claim, this.#createAttemptEnd(disposition, reason)))) return;
    if (disposition.kind === "release") {
      this.#reportInterruption(attempt, outcome.error);
      return this.release(handle);
    }
    if (disposition.kind !== "deadLetter") this.#applyDisposition(handle, disposition);
    this.observer.onFailure(handle, createFailure(message, outcome.error, durationMs, disposition));
    // Without the downloaded body, which no slot limits any more and would accumulate behind a slow dead-letter queue.
    if (disposition.kind === "deadLetter" && target)
      void this.#deadLetter(handle, attempt.decoded.message, outcome, reason, target, claim);
  }

  async #deadLetter(
    handle: MessageHandle,
    message: Message<T>,
    outcome: UnsuccessfulOutcome,
    reason: string,
    target: SendPipeline,
    claim: Claim | undefined,
  ): Promise<void> {
    const { name } = target.queueClient;
    const attemptEnd = this.#createAttemptEnd({ kind: "deadLetter", queueName: name }, reason);
    try {
      const metadata = { reason, source: await this.queue.url() };
      await target.sendCopy(handle.raw, { metadata, newCheckpoint: handle.newCheckpoint });
    } catch (cause) {
      const fallback = this.#decide(handle, message, outcome);
      await claim?.end(this.#createAttemptEnd(fallback, reason));
      if (fallback.kind === "retry") this.releaser.separateFromGroup(handle, fallback.delaySeconds);
      this.#applyDisposition(handle, fallback);
      const description = `job ${message.id} could not be moved to ${name}`;
      return this.reportError(message.id, description, cause, formatDisposition(fallback));
    }
    if (claim) await claim.end(attemptEnd);
    handle.delete(this.#onDeleteError);
    this.observer.onDeadLetter(handle, message, outcome.error, name);
  }

  #reportInterruption({ handle, message }: JobAttempt<T>, error: unknown): void {
    // The worker or the function ends with a fatal error, and so reports it.
    if (error instanceof FatalError) return;
    this.observer.onInterrupt(handle, createInterruption(message, error, handle.newCheckpoint !== undefined));
  }

  readonly #onDeleteError = ({ raw }: MessageHandle, cause: SqsError): void => {
    const { id } = getState(raw);
    this.reportError(id, `job ${id} has finished but was not deleted, so it may run again`, cause);
  };

  readonly reportError: ErrorReporter = (jobId, description, cause, consequence = "") => {
    const message = `${description}. ${getErrorMessage(cause)} ${consequence}`.trimEnd();
    this.observer.onError(createProcessingError(jobId, message, cause));
  };
}
