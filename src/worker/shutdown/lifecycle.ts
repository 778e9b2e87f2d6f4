import type { Cancel, Clock } from "../../util/clock.js";
import { Notifier } from "../../util/notifier.js";
import type { StopAfter } from "../options.js";

export type Phase = "running" | "paused" | "stopping" | "stopped";

export type StopReason = "stop" | "signal" | "ec2Notice" | "error" | keyof StopAfter;

/** A worker's phase. Any component can request a stop. */
export class Lifecycle {
  /** Notified on a phase change, and whenever a poll, a job or a lease ends. */
  readonly changes = new Notifier();
  readonly #stopController = new AbortController();
  readonly #closeController = new AbortController();
  /** Fires when a stop begins. Its reason is the `StopReason`. */
  readonly stopSignal: AbortSignal = this.#stopController.signal;
  /** Fires when the worker has stopped. */
  readonly closeSignal: AbortSignal = this.#closeController.signal;
  /** The first poll waits for this, unless it was sent before this was set. */
  startCheck: Promise<void> | undefined;
  #pauseController = new AbortController();
  #phase: Phase = "running";
  #fatalError: Error | undefined;
  #isForced = false;
  #forceAtMs = Number.POSITIVE_INFINITY;
  #cancelForceTimer: Cancel | undefined;

  constructor(readonly clock: Clock) {}

  get phase(): Phase {
    return this.#phase;
  }

  get fatalError(): Error | undefined {
    return this.#fatalError;
  }

  /** The grace period of the stop has ended. */
  get isForced(): boolean {
    return this.#isForced;
  }

  /** Fires at the next pause or stop. */
  get pauseSignal(): AbortSignal {
    return this.#pauseController.signal;
  }

  pause(): void {
    if (this.#phase === "running") this.#setPhase("paused");
  }

  resume(): void {
    if (this.#phase === "paused") this.#setPhase("running");
  }

  /** A later call can shorten `graceSeconds`. */
  stop(reason: StopReason, graceSeconds = Number.POSITIVE_INFINITY): void {
    if (this.#phase === "stopped") return;
    this.#setPhase("stopping");
    this.#stopController.abort(reason);
    const forceAtMs = this.clock.monotonicMs() + graceSeconds * 1000;
    if (forceAtMs >= this.#forceAtMs) return;
    this.#forceAtMs = forceAtMs;
    this.#cancelForceTimer?.();
    this.#cancelForceTimer = this.clock.after(graceSeconds * 1000, () => {
      this.#isForced = true;
      this.changes.notify();
    });
  }

  fail(error: Error): void {
    this.#fatalError ??= error;
    this.stop("error");
  }

  finish(): void {
    this.#cancelForceTimer?.();
    this.#closeController.abort();
    this.#setPhase("stopped");
  }

  #setPhase(phase: Phase): void {
    this.#phase = phase;
    if (phase === "running") this.#pauseController = new AbortController();
    else this.#pauseController.abort();
    this.changes.notify();
  }
}
