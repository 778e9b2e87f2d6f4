import { sleep } from "../../util/clock.js";
import type { StopAfter } from "../options.js";
import type { Lifecycle } from "./lifecycle.js";

/** Stops the worker at the first `stopAfter` limit that it reaches. */
export class StopLimits {
  readonly #endsAtMs: number;
  #activeAtMs: number;
  #startedCount = 0;
  #endedCount = 0;

  constructor(
    private readonly limits: StopAfter,
    private readonly lifecycle: Lifecycle,
  ) {
    const { clock, stopSignal } = lifecycle;
    this.#activeAtMs = clock.monotonicMs();
    this.#endsAtMs = this.#activeAtMs + (limits.seconds ?? Number.POSITIVE_INFINITY) * 1000;
    if (limits.seconds) void sleep(clock, limits.seconds * 1000, stopSignal).then(() => lifecycle.stop("seconds"));
  }

  get remainingJobCount(): number {
    return (this.limits.jobs ?? Number.POSITIVE_INFINITY) - this.#startedCount;
  }

  /** A poll that waited longer would delay the stop. */
  get remainingSeconds(): number {
    return Math.ceil((Math.min(this.#endsAtMs, this.#idleEndsAtMs) - this.lifecycle.clock.monotonicMs()) / 1000);
  }

  get #idleEndsAtMs(): number {
    return this.#activeAtMs + (this.limits.idleSeconds ?? Number.POSITIVE_INFINITY) * 1000;
  }

  recordStart(jobCount: number): void {
    this.#startedCount += jobCount;
  }

  recordEnd(jobCount: number): void {
    const { jobs, memoryMb } = this.limits;
    this.recordActivity();
    this.#endedCount += jobCount;
    if (jobs && this.#endedCount >= jobs) this.lifecycle.stop("jobs");
    if (memoryMb && process.memoryUsage.rss() > memoryMb * 2 ** 20) this.lifecycle.stop("memoryMb");
  }

  recordActivity(): void {
    this.#activeAtMs = this.lifecycle.clock.monotonicMs();
  }

  /** A poll was empty, and no job is running or waiting. */
  recordIdlePoll(): void {
    const { phase, clock } = this.lifecycle;
    if (phase === "running" && clock.monotonicMs() >= this.#idleEndsAtMs) this.lifecycle.stop("idleSeconds");
  }
}
