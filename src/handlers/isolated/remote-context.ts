import { serializeCheckpoint } from "../../job/checkpoint.js";
import { JobAborted } from "../../job/errors.js";
import type { ExecutionContext, WaitState } from "../../job/job.js";
import { computeNextProgress, type JobProgress } from "../../job/progress.js";
import type { LogWriter } from "../../util/log.js";
import { type ChildMessage, serializeError } from "./ipc.js";

const INTERVAL_MS = 100;
/** A handler may report a few steps and then block its event loop, so that no timer could send the last report. */
const MAX_BURST_COUNT = 20;

/** The `ExecutionContext` of one job in a child process. Reports that exceed the rate limit are merged into the latest. */
export class RemoteContext implements ExecutionContext {
  static #nextRequestId = 0;
  failure: ExecutionContext["failure"];
  readonly #stopController = new AbortController();
  readonly stopping: AbortSignal = this.#stopController.signal;
  readonly #pendingSaves = new Map<number, (error: Error | undefined) => void>();
  #lastProgress: JobProgress | undefined;
  #unsentProgress: JobProgress | undefined;
  #timer: NodeJS.Timeout | undefined;
  #nextSendMs = Number.NEGATIVE_INFINITY;
  #hasEnded = false;

  constructor(
    readonly detectsStalls: boolean,
    private readonly send: (message: ChildMessage) => void,
  ) {}

  readonly progress = (fraction: number, note?: string): void => {
    this.#lastProgress = computeNextProgress(this.#lastProgress, fraction, note);
    this.#unsentProgress = this.#lastProgress;
    this.recordActivity();
  };

  /** The worker writes the entries, because it has the logger. */
  readonly log: LogWriter = {
    write: (level, text, { err } = {}) =>
      this.send({ sqsCrew: "log", level, text, error: err === undefined ? undefined : serializeError(err) }),
  };

  async saveCheckpoint(value: unknown): Promise<void> {
    const text = serializeCheckpoint(value);
    if (this.#hasEnded) throw new Error("saveCheckpoint was called after the handler had returned");
    const requestId = RemoteContext.#nextRequestId++;
    this.send({ sqsCrew: "checkpoint", requestId, text });
    const error = await new Promise((resolve) => this.#pendingSaves.set(requestId, resolve));
    this.#pendingSaves.delete(requestId);
    // The worker has ended the attempt, even if the handler catches this error.
    if (error instanceof JobAborted) this.failure ??= { error };
    if (error) throw error;
  }

  onSaved(requestId: number, error: Error | undefined): void {
    this.#pendingSaves.get(requestId)?.(error);
  }

  onStopping(reason: Error): void {
    this.#stopController.abort(reason);
  }

  recordActivity(): void {
    if (this.#hasEnded) return;
    const waitMs = this.#nextSendMs - performance.now();
    if (waitMs <= 0) this.#flush();
    else this.#timer ??= setTimeout(() => this.#flush(), waitMs);
  }

  setWaitState(waitState: WaitState | undefined): void {
    if (!this.#hasEnded) this.send({ sqsCrew: "wait", waitState });
  }

  /** The child's output passes through the worker, which detects backpressure itself. */
  pauseStallTimer(): () => void {
    return () => {};
  }

  /** Sends the last report. Code that the job leaves running cannot report for the next job. */
  end(): void {
    if (this.#timer) this.#flush();
    this.#hasEnded = true;
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#nextSendMs = Math.max(this.#nextSendMs, performance.now() - MAX_BURST_COUNT * INTERVAL_MS) + INTERVAL_MS;
    this.send({ sqsCrew: "alive", progress: this.#unsentProgress });
    this.#unsentProgress = undefined;
  }
}
