import type { DecodedMessage } from "../message/decode.js";
import type { Message } from "../message/message.js";
import type { CheckpointText } from "../message/state.js";
import type { Clock } from "../util/clock.js";
import type { Log } from "../util/log.js";
import { serializeCheckpoint } from "./checkpoint.js";
import type { Outcome, UnsuccessfulOutcome } from "./disposition.js";
import { createStoppingError, JobAborted } from "./errors.js";
import {
  type Abortable,
  createJob,
  type ExecutionContext,
  type Handler,
  type Job,
  type ValidMessage,
  type WaitState,
} from "./job.js";
import type { MessageHandle } from "./message-handle.js";
import { computeNextProgress } from "./progress.js";
import type { Claim } from "./tracking.js";
import { validateHandlerResult } from "./validate-handler.js";

/** Calls the user's handler with the attempts that have no `failure`, and resolves to an outcome for each. It never rejects. */
export type Invoker<T> = (attempts: readonly JobAttempt<T>[]) => Promise<Outcome[]>;

export const SUCCEEDED: Outcome = { kind: "succeeded" };
const ONE_SUCCESS = [SUCCEEDED];

/** An attempt ends at a checkpoint once less than this remains of SQS's 12-hour limit, or less than two of its segments. */
const MIN_REMAINING_LEASE_MS = 3_600_000;

/** The part of a `JobExecution` that its attempts use. */
export interface AttemptOwner<T>
  extends Abortable,
    Pick<ExecutionContext, "recordActivity" | "pauseStallTimer" | "stopping"> {
  readonly startMs: number;
  readonly hasEnded: boolean;
  readonly reason: Error | undefined;
  readonly isInterrupted: boolean;
  readonly observerCancellation: Abortable;
  readonly settings: ExecutionSettings<T>;
}

export interface ExecutionSettings<T> {
  readonly clock: Clock;
  readonly log: Log;
  readonly timeoutSeconds: number | undefined;
  readonly stallSeconds: number | undefined;
  /** Fires when a graceful stop begins. */
  readonly jobStopSignal: AbortSignal;
  /** Throws if the checkpoint cannot be kept. */
  storeCheckpoint(attempt: JobAttempt<T>, text: CheckpointText): void;
  onProgress(attempt: JobAttempt<T>): void;
  onWait(): void;
  onStuck(attempts: readonly JobAttempt<T>[], reason: JobAborted): void;
}

/** The state of one message during a `JobExecution`. */
export class JobAttempt<T> implements ExecutionContext {
  /** The only reference to a body that was downloaded from S3. */
  message: Message<T>;
  /** Set if the attempt failed without an error from the handler, as for an invalid message or `job.fail`. */
  failure: UnsuccessfulOutcome | undefined;
  waitState: WaitState | undefined;
  cancelWait: ((reason: Error) => void) | undefined;
  /** The `onAbandon` callbacks of the tracked work that has not ended. */
  activeWork: Set<() => void> | undefined;
  fraction: number | undefined;
  note: string | undefined;
  /** Set for a job of a job set, with the handler's return value. */
  claim: Claim | undefined;
  result: unknown;
  #observedJob: Job<T> | undefined;
  #checkpointAtMs: number | undefined;
  #longestSegmentMs = 0;

  constructor(
    readonly handle: MessageHandle,
    readonly decoded: DecodedMessage<T>,
    private readonly isLastAttempt: boolean | undefined,
    private readonly execution: AttemptOwner<T>,
  ) {
    this.message = decoded.message;
  }

  get detectsStalls(): boolean {
    return this.execution.settings.stallSeconds !== undefined;
  }

  get log(): Log {
    return this.execution.settings.log;
  }

  /** The job that listeners receive. */
  get observedJob(): Job<T> {
    const { message, isLastAttempt, execution } = this;
    this.#observedJob ??= createJob(message as ValidMessage<T>, isLastAttempt, execution.observerCancellation);
    return this.#observedJob;
  }

  /** Creates the job that the handler receives. */
  createJob(): Job<T> {
    return createJob(this.message as ValidMessage<T>, this.isLastAttempt, this.execution, this);
  }

  /** The tracker's checkpoint is the latest, because it also survives a crash. */
  setClaim(claim: Claim): void {
    this.claim = claim;
    (this.message as { checkpoint: unknown }).checkpoint = claim.checkpoint && JSON.parse(claim.checkpoint);
  }

  get stopping(): AbortSignal {
    return this.execution.stopping;
  }

  async saveCheckpoint(value: unknown): Promise<void> {
    const { execution, claim } = this;
    const text = serializeCheckpoint(value);
    if (execution.hasEnded)
      throw execution.reason ?? new Error("saveCheckpoint was called after the handler had returned");
    execution.settings.storeCheckpoint(this, text);
    if (claim) await claim.saveCheckpoint(text, execution.observerCancellation.signal).finally(this.pauseStallTimer());
    this.recordActivity();
    const error = execution.reason ?? this.#findInterruption();
    if (!error) return;
    // Recorded here, so that a handler which catches the error and returns is not a success.
    this.failure ??= { kind: execution.reason && !execution.isInterrupted ? "aborted" : "interrupted", error };
    throw error;
  }

  #findInterruption(): JobAborted | undefined {
    const { startMs, settings } = this.execution;
    if (settings.jobStopSignal.aborted) return createStoppingError();
    const nowMs = settings.clock.monotonicMs();
    this.#longestSegmentMs = Math.max(this.#longestSegmentMs, nowMs - (this.#checkpointAtMs ?? startMs));
    this.#checkpointAtMs = nowMs;
    const isNearLimit =
      this.handle.maxDelaySeconds * 1000 < Math.max(MIN_REMAINING_LEASE_MS, 2 * this.#longestSegmentMs);
    return isNearLimit ? new JobAborted("LeaseCap", "The message is near SQS's 12-hour limit.") : undefined;
  }

  trackWork(onAbandon: () => void): () => void {
    this.activeWork ??= new Set();
    this.activeWork.add(onAbandon);
    return () => void this.activeWork?.delete(onAbandon);
  }

  setWaitState(waitState: WaitState | undefined, cancel?: (reason: Error) => void): void {
    this.waitState = waitState;
    this.cancelWait = cancel;
    this.recordActivity();
    if (waitState) this.execution.settings.onWait();
  }

  recordActivity(): void {
    this.execution.recordActivity();
  }

  pauseStallTimer(): () => void {
    return this.execution.pauseStallTimer();
  }

  readonly progress = (fraction: number, note?: string): void => {
    const next = computeNextProgress(this, fraction, note);
    if (this.execution.hasEnded) return;
    this.fraction = next.fraction;
    this.note = next.note;
    this.recordActivity();
    this.execution.settings.onProgress(this);
  };
}

/** For executions of exactly one job. */
export function createSingleJobInvoker<T>(handler: Handler<T>): Invoker<T> {
  return async (attempts) => {
    const attempt = attempts[0] as JobAttempt<T>;
    if (attempt.failure) return [attempt.failure];
    try {
      const result = await handler(attempt.createJob());
      validateHandlerResult(result);
      if (attempt.claim) attempt.result = result;
      return attempt.failure ? [attempt.failure] : ONE_SUCCESS;
    } catch (error) {
      return [attempt.failure ?? { kind: "threw", error }];
    }
  };
}
