import { AsyncLocalStorage } from "node:async_hooks";
import { getFatalError, type Outcome } from "../job/disposition.js";
import { JobAborted } from "../job/errors.js";
import type { JobExecution } from "../job/job-execution.js";
import type { PollResult } from "../receive/poller.js";
import { type Cancel, sleep } from "../util/clock.js";
import { sumBy } from "../util/collections.js";
import { IndexedSet } from "../util/indexed-set.js";
import { yieldToEventLoop } from "../util/timers.js";
import { exceedsBufferLimit, type WorkerSnapshot } from "./capacity/capacity-planner.js";
import { type Concurrency, resolveConcurrency } from "./capacity/concurrency.js";
import { MemoryLimiter } from "./capacity/memory-limiter.js";
import { PrefetchEstimator } from "./capacity/prefetch-estimator.js";
import { RateLimiter } from "./capacity/rate-limiter.js";
import type { Consumer } from "./consumer.js";
import type { WorkerSettings } from "./options.js";
import type { Runner } from "./runner/runner.js";
import type { PollPlan, QueueSelector } from "./selector/queue-selector.js";
import type { Lifecycle } from "./shutdown/lifecycle.js";
import { StopLimits } from "./shutdown/stop-limits.js";
import type { ActivityTracker } from "./status/activity-tracker.js";

/** After this long, a queue that cannot be resolved no longer delays the first polls of the others. */
const START_TIMEOUT_MS = 3000;
const BUFFER_CHECK_INTERVAL_MS = 500;
const MEMORY_CHECK_INTERVAL_MS = 250;
/** Without this limit, handlers that never await I/O would run back to back and delay deletes, polls and heartbeats. */
const MAX_BURST_MS = 1;

/** The slots that the jobs of one queue occupy. */
interface SlotUsage<T> {
  readonly consumer: Consumer<T>;
  readonly executions: IndexedSet<JobExecution<T>>;
  jobCount: number;
}

/**
 * The only count of a worker's slots. One loop opens a poll when there is capacity for all that it can return, and
 * another starts handler calls. Both wait for `lifecycle.changes`.
 */
export class Scheduler<T> {
  #concurrency: number;
  #runningCallCount = 0;
  readonly #memoryLimiter: MemoryLimiter | undefined;
  readonly #usages: readonly SlotUsage<T>[];
  readonly #prefetch: PrefetchEstimator;
  readonly #rateLimiter: RateLimiter | undefined;
  readonly #stopLimits: StopLimits;
  /** Each call gets its own copy of the worker's async context, so that `enterWith` affects no other job. */
  readonly #runInWorkerContext = AsyncLocalStorage.snapshot();
  #cancelBufferCheck: Cancel | undefined;

  constructor(
    private readonly consumers: readonly Consumer<T>[],
    private readonly runner: Runner<T>,
    private readonly selector: QueueSelector,
    settings: WorkerSettings,
    private readonly lifecycle: Lifecycle,
    private readonly activity: ActivityTracker<T>,
  ) {
    const { concurrency, minFreeMemoryMb, ratePerSecond, stopAfter } = settings;
    this.#concurrency = concurrency;
    this.#memoryLimiter = minFreeMemoryMb ? new MemoryLimiter(minFreeMemoryMb * 2 ** 20) : undefined;
    this.#usages = consumers.map((consumer) => ({ consumer, executions: new IndexedSet(), jobCount: 0 }));
    this.#prefetch = new PrefetchEstimator(this.slotCount);
    this.#rateLimiter = ratePerSecond ? new RateLimiter(ratePerSecond, lifecycle.clock.monotonicMs()) : undefined;
    this.#stopLimits = new StopLimits(stopAfter, lifecycle);
  }

  get executions(): JobExecution<T>[] {
    return this.#usages.flatMap(({ executions }) => executions.values());
  }

  get slotCount(): number {
    return this.#concurrency * this.runner.maxCallSize;
  }

  /** It is negative while more calls run than a lowered concurrency allows. */
  get #idleCallCount(): number {
    const runningCount = this.#runningCallCount;
    const memoryLimit = this.#memoryLimiter?.getLimit(this.lifecycle.clock.monotonicMs(), runningCount);
    return Math.min(this.#concurrency, memoryLimit ?? this.#concurrency) - runningCount;
  }

  get #waitingCount(): number {
    return sumBy(this.consumers, ({ waitingCount }) => waitingCount);
  }

  setConcurrency(concurrency: Concurrency): void {
    this.#concurrency = resolveConcurrency(concurrency, this.runner.maxCallSize);
    this.#prefetch.slotCount = this.slotCount;
    for (const consumer of this.consumers) consumer.setSlotCount(this.slotCount);
    this.lifecycle.changes.notify();
  }

  /** Counts the running jobs of the queue at `queueIndex`, or of all queues. */
  getRunningCount(queueIndex?: number): number {
    return this.#usages[queueIndex ?? -1]?.jobCount ?? sumBy(this.#usages, ({ jobCount }) => jobCount);
  }

  getSnapshot(): WorkerSnapshot {
    const nowMs = this.lifecycle.clock.monotonicMs();
    const queues = this.#usages.map(({ consumer, jobCount }) => consumer.getSnapshot(jobCount, this.#prefetch));
    const callSize = this.runner.getCallSize(queues[0]?.poller.messageBytes ?? 0);
    return {
      nowMs,
      queues,
      concurrency: this.#concurrency,
      slotCount: this.slotCount,
      freeSlotCount: this.#idleCallCount * callSize - sumBy(queues, this.runner.countReservedSlots),
      waitingCount: this.#waitingCount,
      prefetchCount: this.#prefetch.computeCount(),
      remainingJobCount: this.#computeRemainingJobCount(nowMs),
      rateLimit: this.#rateLimiter?.getSnapshot(nowMs),
    };
  }

  /** Resolves when the worker is stopping, no poll is open, and no job is running or waiting. */
  async run(): Promise<void> {
    const { stopSignal, changes } = this.lifecycle;
    void this.#runPollLoop();
    void this.#runStartLoop();
    await new Promise((resolve) => stopSignal.addEventListener("abort", resolve));
    await changes.waitUntil(() =>
      this.#usages.every(({ consumer, jobCount }) => consumer.openPollCount + consumer.waitingCount + jobCount === 0),
    );
  }

  /** Awaits nothing, so that a poll which is blocked on credentials cannot delay the abort of the jobs. */
  abortAll(): void {
    for (const consumer of this.consumers) {
      consumer.abortPolls();
      consumer.releaseWaiting(true);
    }
    const reason = new JobAborted("Shutdown", "The worker is stopping, and its grace period has ended.");
    for (const execution of this.executions) execution.abort(reason);
  }

  /** Abandons the handlers that are still running. */
  close(): void {
    for (const usage of this.#usages) {
      for (const execution of usage.executions.clear()) usage.consumer.abandon(execution);
      usage.jobCount = 0;
    }
    this.#runningCallCount = 0;
    this.#cancelBufferCheck?.();
    this.activity.emitIdle();
  }

  /** While memory is low, nothing is prefetched either. */
  #computeRemainingJobCount(nowMs: number): number {
    const { remainingJobCount } = this.#stopLimits;
    return this.#memoryLimiter?.isLow(nowMs)
      ? Math.min(remainingJobCount, this.#runningCallCount > 0 ? 0 : this.runner.maxCallSize)
      : remainingJobCount;
  }

  async #runPollLoop(): Promise<void> {
    const { lifecycle } = this;
    const { changes, stopSignal, clock } = lifecycle;
    // Neither an outage at the start nor a pause counts toward `stopAfter.idleSeconds`.
    const onReady = (): void => {
      this.#stopLimits.recordActivity();
      changes.notify();
    };
    const allReady = Promise.all(this.consumers.map((consumer) => consumer.start().then(onReady)));
    await Promise.race([allReady, sleep(clock, START_TIMEOUT_MS, stopSignal)]);
    await lifecycle.startCheck;
    while (!stopSignal.aborted) {
      this.#stopLimits.recordActivity();
      while (lifecycle.phase === "running") {
        let plan = this.selector.planPoll(this.getSnapshot());
        for (; plan.maxMessages > 0; plan = this.selector.planPoll(this.getSnapshot())) this.#poll(plan);
        // No event signals that memory has been freed.
        const needsMemoryCheck = this.#memoryLimiter && this.#runningCallCount > 0;
        await this.#waitForChange(Math.min(plan.retryInMs, needsMemoryCheck ? MEMORY_CHECK_INTERVAL_MS : Infinity));
        // Lets the slots that are freed in the same tick share a poll.
        await yieldToEventLoop();
      }
      await changes.waitUntil(() => lifecycle.phase !== "paused");
    }
  }

  #poll({ queueIndex, maxMessages, maxWaitSeconds }: PollPlan): void {
    const consumer = this.consumers[queueIndex] as Consumer<T>;
    const tracker = this.selector.trackPoll(queueIndex, maxMessages);
    consumer.poll(maxMessages, Math.min(maxWaitSeconds, this.#stopLimits.remainingSeconds), {
      exceedsBufferLimit: (waitingCount, messageBytes) =>
        exceedsBufferLimit(waitingCount - this.#idleCallCount * this.runner.getCallSize(messageBytes), messageBytes),
      onSend: tracker?.onSend,
      onResult: (result, jobCount) => {
        tracker?.onResult(result, jobCount);
        this.#rateLimiter?.consume(jobCount, this.lifecycle.clock.monotonicMs());
        this.#detectIdle(result, consumer);
      },
    });
  }

  #detectIdle({ deliveries, error, hasResponse }: PollResult, { openPollCount }: Consumer<T>): void {
    const hasWork = this.#usages.some(({ consumer, jobCount }) => jobCount > 0 || consumer.hasBufferedMessages);
    const isActive = hasWork || error || !hasResponse;
    if (isActive) this.#stopLimits.recordActivity();
    // While other polls are open, this response may have been falsely empty.
    if (isActive || deliveries.length > 0 || openPollCount > 1 || !this.selector.areAllEmpty(this.getSnapshot()))
      return;
    // The next jobs may have a very different duration.
    this.#prefetch.reset();
    for (const consumer of this.consumers) consumer.resetPrefetch();
    this.#stopLimits.recordIdlePoll();
  }

  async #runStartLoop(): Promise<void> {
    const { lifecycle } = this;
    let burstEndsAtMs = 0;
    while (lifecycle.phase !== "stopped") {
      const nowMs = lifecycle.clock.monotonicMs();
      if (lifecycle.phase !== "running") this.#releaseWaiting();
      const canStart = this.#canStart();
      if (canStart && nowMs > burstEndsAtMs && this.#waitingCount > 0) {
        await yieldToEventLoop();
        burstEndsAtMs = lifecycle.clock.monotonicMs() + MAX_BURST_MS;
        continue;
      }
      if (canStart && this.#startNextCall(nowMs)) continue;
      this.#onNothingToStart();
      const fillEndsAtMs =
        Math.min(...this.consumers.map(({ firstReadyAtMs }) => firstReadyAtMs)) + this.runner.fillTimeoutMs;
      const isFilling = canStart && fillEndsAtMs > nowMs && fillEndsAtMs < Number.MAX_VALUE;
      await this.#waitForChange(isFilling ? Math.ceil(fillEndsAtMs - nowMs) : Number.POSITIVE_INFINITY);
    }
  }

  /** During a pause or a stop, only a message on its last receive stays in the buffer, and it is still run. */
  #releaseWaiting(): void {
    const isForced = this.lifecycle.isForced || this.lifecycle.fatalError !== undefined;
    // An open poll would receive the released messages again.
    for (const consumer of this.consumers) if (consumer.openPollCount === 0) consumer.releaseWaiting(isForced);
  }

  #canStart(): boolean {
    if (this.#idleCallCount <= 0) return false;
    if (this.lifecycle.phase === "running") return this.#stopLimits.remainingJobCount > 0;
    return this.consumers.every(({ openPollCount }) => openPollCount === 0);
  }

  #startNextCall(nowMs: number): boolean {
    const limits = { nowMs, maxJobs: Math.max(1, this.#stopLimits.remainingJobCount) };
    for (const queueIndex of this.selector.getStartOrder(this.consumers, this.lifecycle.phase === "running")) {
      const usage = this.#usages[queueIndex] as SlotUsage<T>;
      const execution = usage.consumer.createExecution(limits);
      if (!execution) continue;
      usage.executions.add(execution);
      this.#runningCallCount++;
      usage.jobCount += execution.attempts.length;
      this.#stopLimits.recordStart(execution.attempts.length);
      this.#memoryLimiter?.recordStart(nowMs, this.#runningCallCount);
      this.activity.recordStart();
      const onEnd = (outcomes: Outcome[], durationMs: number): void =>
        this.#onCallEnd(usage, execution, outcomes, durationMs);
      this.#runInWorkerContext(() => usage.consumer.execute(execution, onEnd));
      return true;
    }
    return false;
  }

  #onCallEnd(usage: SlotUsage<T>, execution: JobExecution<T>, outcomes: Outcome[], durationMs: number): void {
    usage.executions.delete(execution);
    this.#runningCallCount--;
    usage.jobCount -= outcomes.length;
    this.#stopLimits.recordEnd(outcomes.length);
    this.selector.recordCallEnd(execution.startMs, durationMs);
    for (const outcome of outcomes) {
      if (outcome.kind === "succeeded") this.#prefetch.recordSuccess(durationMs);
      const fatalError = getFatalError(outcome);
      if (fatalError) this.lifecycle.fail(fatalError);
    }
    this.lifecycle.changes.notify();
  }

  #onNothingToStart(): void {
    const { phase, clock, stopSignal } = this.lifecycle;
    if (this.#runningCallCount === 0) {
      this.activity.recordNoJobs();
      for (const consumer of this.consumers) consumer.onIdle();
    }
    for (const { consumer, executions } of stopSignal.aborted ? this.#usages : []) {
      for (const execution of executions.values()) consumer.cancelWaitingJobs(execution);
    }
    if (phase === "running" && this.#waitingCount > 0) {
      this.#cancelBufferCheck ??= clock.after(BUFFER_CHECK_INTERVAL_MS, () => this.#releaseOverdue());
    }
  }

  /** A message that has waited too long for a slot is released to other workers, although that uses a receive. */
  #releaseOverdue(): void {
    const { phase, clock, changes } = this.lifecycle;
    this.#cancelBufferCheck = undefined;
    const readyAtMs = clock.monotonicMs() - this.selector.maxBufferWaitMs - this.runner.fillTimeoutMs;
    for (const consumer of phase === "running" ? this.consumers : []) {
      if (consumer.releaseWaiting(false, readyAtMs)) consumer.resetPrefetch();
    }
    changes.notify();
  }

  #waitForChange(timeoutMs: number): Promise<void> {
    const { clock, changes } = this.lifecycle;
    const change = changes.waitForNotification();
    return timeoutMs < Number.POSITIVE_INFINITY ? change.then(clock.after(timeoutMs, changes.notify)) : change;
  }
}
