import { addAbortListener } from "node:events";
import type { Cancel } from "../util/clock.js";
import type { UnsuccessfulOutcome } from "./disposition.js";
import { createStoppingError, JobAborted } from "./errors.js";
import { Cancellation } from "./job.js";
import type { ExecutionSettings, JobAttempt } from "./job-attempt.js";

/** A handler that still runs this long after its abort is reported. */
const STUCK_AFTER_MS = 10_000;
const NO_ATTEMPTS: readonly never[] = Object.freeze([]);

/** One call of a handler, with one job or a batch. It owns the abort signal, the timeout and the stall timer. */
export class JobExecution<T> extends Cancellation {
  attempts: readonly JobAttempt<T>[] = NO_ATTEMPTS;
  /** True once the handler has returned or was abandoned. An abort does not end an execution. */
  hasEnded = false;
  /** True once the handler has run for `STUCK_AFTER_MS` after its abort. */
  isStuck = false;
  /** True if the abort is not the jobs' failure, whatever its reason. */
  isInterrupted = false;
  setIndex = 0;
  #observerCancellation: Cancellation | undefined;
  #stopping: AbortSignal | undefined;
  #stoppingListener: Disposable | undefined;
  #cancelTimer: Cancel | undefined;
  #cancelStallTimer: Cancel | undefined;
  #activeAtMs: number;
  #stallPauseCount = 0;

  constructor(
    readonly startMs: number,
    readonly settings: ExecutionSettings<T>,
  ) {
    super();
    this.#activeAtMs = startMs;
    this.#startTimeout();
    if (settings.stallSeconds) this.#checkForStall(settings.stallSeconds);
  }

  /** A separate signal for listeners and downloads, because reading the handler's signal changes the outcome. */
  get observerCancellation(): Cancellation {
    this.#observerCancellation ??= Object.assign(new Cancellation(), { reason: this.reason });
    return this.#observerCancellation;
  }

  /** A signal of its own, so that a handler's listeners do not accumulate on the worker's. */
  get stopping(): AbortSignal {
    if (this.#stopping) return this.#stopping;
    const controller = new AbortController();
    const abort = (): void => controller.abort(createStoppingError());
    if (this.settings.jobStopSignal.aborted) abort();
    else if (!this.hasEnded) this.#stoppingListener = addAbortListener(this.settings.jobStopSignal, abort);
    this.#stopping = controller.signal;
    return controller.signal;
  }

  override abort(reason: JobAborted): void {
    if (this.reason || this.hasEnded) return;
    this.#cancelTimer?.();
    this.#cancelTimer = this.settings.clock.after(STUCK_AFTER_MS, () => {
      this.isStuck = true;
      this.settings.onStuck(this.attempts, reason);
    });
    super.abort(reason);
    this.#observerCancellation?.abort(reason);
  }

  /** If the handler is still running, its outcome is ignored. */
  end(): void {
    this.hasEnded = true;
    this.#stoppingListener?.[Symbol.dispose]();
    this.#cancelTimer?.();
    this.#cancelStallTimer?.();
  }

  /** Ends the execution although its handler is still running, and frees what the handler's wrappers hold. */
  abandon(): void {
    this.end();
    for (const { activeWork, claim } of this.attempts) {
      claim?.abandon();
      for (const onAbandon of activeWork ?? []) onAbandon();
    }
  }

  recordActivity(): void {
    this.#activeAtMs = this.settings.clock.monotonicMs();
  }

  /** Returns the function that resumes the timer. */
  pauseStallTimer(): () => void {
    this.#stallPauseCount++;
    return () => {
      this.#stallPauseCount--;
      this.recordActivity();
    };
  }

  /** For a wait before the handler is called. Returns the function that restarts both timers. */
  pauseTimers(): () => void {
    const resumeStallTimer = this.pauseStallTimer();
    this.#cancelTimer?.();
    return () => {
      resumeStallTimer();
      if (!this.reason && !this.hasEnded) this.#startTimeout();
    };
  }

  #startTimeout(): void {
    const { clock, timeoutSeconds } = this.settings;
    if (!timeoutSeconds) return;
    this.#cancelTimer = clock.after(timeoutSeconds * 1000, () =>
      this.abort(new JobAborted("Timeout", `The job exceeded timeoutSeconds (${timeoutSeconds} s).`)),
    );
  }

  /** A job that waits to start, such as for another worker's claim, has not stalled. */
  #checkForStall(stallSeconds: number): void {
    const { clock } = this.settings;
    if (this.#stallPauseCount > 0 || this.attempts.some(({ waitState }) => waitState)) this.recordActivity();
    const remainingMs = this.#activeAtMs + stallSeconds * 1000 - clock.monotonicMs();
    if (remainingMs <= 0) this.abort(new JobAborted("Stalled", `The job showed no progress for ${stallSeconds} s.`));
    else this.#cancelStallTimer = clock.after(Math.ceil(remainingMs), () => this.#checkForStall(stallSeconds));
  }
}

export function getAbortOutcome<T>({ reason: error, isInterrupted, attempts }: JobExecution<T>): UnsuccessfulOutcome {
  return isInterrupted ? { kind: "interrupted", error } : { kind: "aborted", error, isShared: attempts.length > 1 };
}
