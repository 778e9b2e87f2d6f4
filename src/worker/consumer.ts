import { toSqsError } from "../client/errors.js";
import { MAX_BATCH_ENTRIES, MAX_WAIT_SECONDS } from "../client/limits.js";
import { validateDeadLetterTarget } from "../job/dead-letter-target.js";
import { countsTowardCircuitBreaker, type Outcome } from "../job/disposition.js";
import { JobAborted } from "../job/errors.js";
import type { JobAttempt } from "../job/job-attempt.js";
import type { JobExecution } from "../job/job-execution.js";
import { MessageProcessor } from "../job/processor.js";
import type { TrackerSession } from "../job/tracking.js";
import type { DecodedMessage } from "../message/decode.js";
import { getReceiveCount } from "../message/state.js";
import type { Queue } from "../queue/queue.js";
import { Requeuer } from "../queue/send/requeuer.js";
import type { LeaseLoss } from "../receive/lease.js";
import { LeaseManager } from "../receive/lease-manager.js";
import { type Delivery, Poller, type PollResult } from "../receive/poller.js";
import { QueueAttributeCache } from "../receive/queue-attribute-cache.js";
import { ReceiveBuffer } from "../receive/receive-buffer.js";
import { computeRetryDelayMs } from "../receive/request-policy.js";
import { sleep } from "../util/clock.js";
import type { ConsumerSnapshot } from "./capacity/capacity-planner.js";
import { CIRCUIT_OPEN_MESSAGE, CircuitBreaker } from "./capacity/circuit-breaker.js";
import { PrefetchEstimator } from "./capacity/prefetch-estimator.js";
import { GroupGate } from "./group-gate.js";
import { type InFlightContext, InFlightMessage } from "./in-flight-message.js";
import type { WorkerSettings } from "./options.js";
import type { CallLimits, Runner } from "./runner/runner.js";
import type { Lifecycle } from "./shutdown/lifecycle.js";
import type { EventDispatcher } from "./status/events.js";
import { JobReporter } from "./status/job-reporter.js";
import { RequestFailureTracker } from "./status/request-failure-tracker.js";
import type { ConsumerStats } from "./status/stats.js";

const EMULATOR_WAIT_SECONDS = 2;
/** The most messages that are requested beyond the slots, while polls return only deferred jobs. */
const MAX_SKIP_AHEAD_COUNT = 100;
/** With fewer attempts, one stop or crash would leave the later jobs of a FIFO group less than half of them. */
const MIN_ATTEMPTS_FOR_FIFO_BATCH = 4;
/** Held groups count as pending deletes, so these limits are well below those at which the worker stops polling. */
const MAX_HELD = { count: 1000, bytes: 4 * 2 ** 20 };
/** In visibility timeouts: how long the successor of a job that may crash the process stays invisible. */
const CRASH_SEPARATION_FACTOR = 10;

export interface PollListener {
  /** Whether `waitingCount` messages of `messageBytes` each exceed the worker's memory limit. */
  exceedsBufferLimit(waitingCount: number, messageBytes: number): boolean;
  onSend: (() => void) | undefined;
  /** `jobCount` is how many of the messages will need a slot. */
  onResult(result: PollResult, jobCount: number): void;
}

/** A worker's connection to one queue: it receives messages, buffers them under leases, and passes them to the processor. */
export class Consumer<T> {
  readonly #attributes: QueueAttributeCache;
  readonly #failureTracker: RequestFailureTracker;
  readonly #leases: LeaseManager;
  readonly #poller: Poller;
  readonly #buffer: ReceiveBuffer<InFlightMessage<T>>;
  readonly #reporter: JobReporter<T>;
  readonly #requeuer: Requeuer;
  readonly #processor: MessageProcessor<T>;
  readonly #messageContext: InFlightContext<T>;
  readonly #circuitBreaker = new CircuitBreaker();
  readonly #prefetch: PrefetchEstimator;
  readonly #groupGate: GroupGate<T> | undefined;
  #idleWaitSeconds = MAX_WAIT_SECONDS;
  #abandonedCount = 0;
  /** The messages that needed no slot, since the last job or empty response. */
  #skippedCount = 0;
  #initialVisibleCount = 0;
  #isReady = false;

  constructor(
    private readonly queue: Queue<T, unknown>,
    private readonly runner: Runner<T>,
    private readonly settings: WorkerSettings,
    private readonly lifecycle: Lifecycle,
    events: EventDispatcher<T>,
    trackerSession: TrackerSession | undefined,
  ) {
    const { queueClient } = queue;
    const { clock } = lifecycle;
    this.#attributes = new QueueAttributeCache(queueClient);
    this.#failureTracker = new RequestFailureTracker(lifecycle, (error) => events.emit("error", error));
    const leases = new LeaseManager(queueClient, this.#failureTracker);
    this.#leases = leases;
    this.#poller = new Poller(queueClient, leases, this.#failureTracker);
    this.#buffer = new ReceiveBuffer(queue.isFifo, {
      getTimeMs: () => clock.monotonicMs(),
      canStart: (message, nowMs) => leases.isSafe(message.lease, nowMs) && this.#separateSuccessor(message, nowMs),
      release: (message) => this.#processor.settler.release(message),
    });
    const retainsContent = (): boolean => events.hasListeners("leaseLost");
    this.#messageContext = {
      clock,
      leases,
      buffer: this.#buffer,
      retainsContent,
      classify: (message) => void this.#classify(message),
      onSuspend: lifecycle.changes.notify,
      onInactive: (message) => this.#groupGate?.remove(message),
    };
    const { concurrencyPerGroup } = settings;
    if (concurrencyPerGroup && !queue.isFifo)
      this.#groupGate = new GroupGate(concurrencyPerGroup, this.#buffer, lifecycle, (message, delaySeconds) =>
        this.#processor.settler.release(message, delaySeconds),
      );
    this.#prefetch = new PrefetchEstimator(settings.concurrency * runner.maxCallSize);
    this.#reporter = new JobReporter(events, this.#attributes, settings, runner, lifecycle.changes.notify);
    const processorSettings = {
      ...settings,
      clock,
      log: events.log,
      isFifo: queue.isFifo,
      hasChecksums: true,
      trackerSession,
      getOpenPollSeconds: () => Math.ceil((this.#poller.endsAtMs - clock.monotonicMs()) / 1000) + 1,
      hasHoldCapacity: () => this.#hasHoldCapacity(),
      getMinDelaySeconds: () => leases.minReleaseSeconds,
      stopSignal: lifecycle.stopSignal,
      jobStopSignal: lifecycle.stopSignal,
      closeSignal: lifecycle.closeSignal,
      getServerEpochMs: () => this.#poller.serverEpochMs,
    };
    const { decoder } = queue.codec;
    this.#requeuer = new Requeuer(queueClient, this.#attributes, (raw) => decoder.isCorrupt(raw), settings.maxReceives);
    this.#processor = new MessageProcessor(queue, this.#requeuer, processorSettings, this.#reporter);
  }

  get waitingCount(): number {
    return this.#buffer.size + (this.#groupGate?.limiter.waitingCount ?? 0);
  }

  get firstReadyAtMs(): number {
    return this.#buffer.firstReadyAtMs;
  }

  get hasBufferedMessages(): boolean {
    return this.#buffer.size + this.#buffer.groupCount > 0;
  }

  get openPollCount(): number {
    return this.#poller.openPollCount;
  }

  get pollsEndAtMs(): number {
    return this.#poller.endsAtMs;
  }

  get leaseCount(): number {
    return this.#leases.size;
  }

  get #receiveBatch(): number {
    return this.settings.receiveBatch ?? (!this.queue.isFifo || this.#canReceiveGroups ? MAX_BATCH_ENTRIES : 1);
  }

  /** FIFO messages that are received together share each release, so they must start soon, or be held after a failure. */
  get #canReceiveGroups(): boolean {
    const { maxAttempts } = this.#processor.settler;
    if (!this.#attributes.description) return false;
    if (maxAttempts === Number.POSITIVE_INFINITY) return true;
    return (
      maxAttempts >= MIN_ATTEMPTS_FOR_FIFO_BATCH &&
      this.#prefetch.computeCount() > 0 &&
      this.#processor.settler.canHoldGroups
    );
  }

  get #visibilitySeconds(): number {
    return this.settings.visibilitySeconds ?? this.#attributes.visibilitySeconds;
  }

  /** `workerPrefetch` covers all queues, because fast jobs are not worth prefetching while slow ones occupy the slots. */
  getSnapshot(runningCount: number, workerPrefetch: PrefetchEstimator): ConsumerSnapshot {
    const poller = this.#poller.getSnapshot();
    const { waitingCount, blockedCount, groupCount } = this.#buffer.getActiveCounts();
    return {
      poller,
      isReady: this.#isReady,
      initialVisibleCount: this.#initialVisibleCount,
      receiveOutage: this.#failureTracker.getOutage("receive"),
      deleteOutage: this.#failureTracker.getOutage("delete"),
      receiveBatch: this.#receiveBatch,
      runningCount,
      waitingCount,
      blockedCount,
      groupCount,
      skipAheadCount: Math.min(this.#skippedCount, MAX_SKIP_AHEAD_COUNT),
      leaseCount: this.#leases.size,
      prefetchCount: Math.min(this.#prefetch.computeCount(poller.pollMs), workerPrefetch.computeCount(poller.pollMs)),
      circuitRetryAtMs: this.#circuitBreaker.retryAtMs,
      throttledUntilMs: this.#groupGate?.limiter.throttledUntilMs,
      lastFailure: this.#circuitBreaker.lastFailure,
    };
  }

  getStats(): ConsumerStats {
    return {
      waiting: this.waitingCount,
      ...this.#reporter.counts,
      undeleted: this.#leases.undeletedCount,
      abandoned: this.#abandonedCount,
      requests: { receive: this.#poller.requestCount, ...this.#leases.requestCounts },
    };
  }

  /** Resolves the queue and its dead-letter queue, and loads its attributes. It retries through an outage of any length. */
  async start(): Promise<void> {
    const { stopSignal: signal, clock } = this.lifecycle;
    const { queueClient } = this.queue;
    const { deadLetter, idleWaitSeconds } = this.settings;
    for (let attemptCount = 1; !signal.aborted && !this.#isReady; attemptCount++) {
      try {
        await this.#attributes.load({ signal });
        if (deadLetter) await validateDeadLetterTarget(queueClient, deadLetter, this.#attributes, signal);
        const isEmulator = (await queueClient.resolveTarget()).route.origin.startsWith("http:");
        this.#idleWaitSeconds = idleWaitSeconds ?? (isEmulator ? EMULATOR_WAIT_SECONDS : MAX_WAIT_SECONDS);
        this.#initialVisibleCount = this.#attributes.description?.stats.visible ?? 0;
        this.#poller.concurrency.seedConcurrency(this.#initialVisibleCount / this.#receiveBatch);
        this.#isReady = true;
      } catch (error) {
        this.#failureTracker.recordResult("receive", toSqsError(error));
        await sleep(clock, computeRetryDelayMs(toSqsError(error), attemptCount), signal);
      }
    }
  }

  poll(maxMessages: number, maxWaitSeconds: number, listener: PollListener): void {
    const request = {
      maxMessages,
      visibilitySeconds: this.#visibilitySeconds,
      maxWaitSeconds: Math.min(maxWaitSeconds, this.#idleWaitSeconds),
      retrySignal: this.lifecycle.pauseSignal,
      onSend: listener.onSend,
    };
    void this.#poller.poll(request, (result) => {
      const messages = result.deliveries.map((delivery) => this.#addToBuffer(delivery));
      if (messages.length > 0) void this.#attributes.refresh(this.lifecycle.closeSignal);
      // Before classifying, so that no released message is decoded.
      if (listener.exceedsBufferLimit(this.#buffer.size, this.#poller.concurrency.messageBytes)) {
        this.#buffer.releaseWaiting(
          (message) => messages.includes(message) && this.#processor.settler.canRelease(message),
        );
      }
      const initialWaitingCount = this.#groupGate?.limiter.waitingCount ?? 0;
      const jobs = messages.filter((message) => !this.#buffer.has(message) || this.#classify(message));
      this.#groupGate?.recordPoll(jobs.length);
      this.#skippedCount = jobs.length === 0 && messages.length > 0 ? this.#skippedCount + messages.length : 0;
      listener.onResult(result, jobs.length + (this.#groupGate?.limiter.waitingCount ?? 0) - initialWaitingCount);
    });
  }

  /** Takes the messages of the next handler call from the buffer, if one is due. */
  createExecution(limits: CallLimits): JobExecution<T> | undefined {
    const canFill = this.lifecycle.phase === "running" && !this.#circuitBreaker.isOpen;
    const messages = this.runner.take(this.#buffer, limits, canFill, this.#poller.concurrency.messageBytes);
    if (messages.length === 0) return undefined;
    const execution = this.#processor.createExecution(messages, limits.nowMs);
    for (const message of messages) message.execution = execution;
    this.#circuitBreaker.recordStart(limits.nowMs);
    return execution;
  }

  /** Runs the handler and settles the messages. `onEnd` is called between the two. */
  execute(execution: JobExecution<T>, onEnd: (outcomes: Outcome[], durationMs: number) => void): void {
    void this.#processor.execute(execution, this.runner.invoke, (outcomes, durationMs) => {
      // The execution references the downloaded bodies.
      for (const { handle } of execution.attempts) (handle as InFlightMessage<T>).execution = undefined;
      onEnd(outcomes, durationMs);
      this.#groupGate?.limiter.recordDuration(execution.attempts[0]?.message.groupId ?? "", durationMs);
      for (const outcome of outcomes) this.#recordOutcome(execution, outcome, durationMs);
    });
    this.#reporter.captureContext(execution);
  }

  /** Releases the messages that have been ready since `readyAtMs`. One on its last receive stays, unless `isForced`. */
  releaseWaiting(isForced: boolean, readyAtMs = Number.POSITIVE_INFINITY): boolean {
    const isDue = (message: InFlightMessage<T>): boolean =>
      message.readyAtMs <= readyAtMs && (isForced || this.#processor.settler.canRelease(message));
    // First, so that none of them is admitted in place of a released message.
    this.#groupGate?.releaseWaiting(isDue);
    return this.#buffer.releaseWaiting(isDue);
  }

  /** Ends the jobs that still wait to start, such as for an idempotency key, so that they do not delay a stop. */
  cancelWaitingJobs(execution: JobExecution<T>): void {
    const { attempts } = execution;
    const waiting = attempts.filter(
      ({ waitState, handle }) => waitState && (waitState.outage || this.#processor.settler.canRelease(handle)),
    );
    // The error of a cancelled job can make the handler of its batch throw while other jobs are still working.
    if (waiting.length === 0 || attempts.some(({ activeWork, waitState }) => activeWork?.size && !waitState)) return;
    const reason = new JobAborted("Shutdown", "The worker is stopping, and the job has not started.");
    if (waiting.length === attempts.length) execution.abort(reason);
    else for (const { cancelWait } of waiting) cancelWait?.(reason);
  }

  abandon(execution: JobExecution<T>): void {
    this.#abandonedCount += execution.attempts.length;
    execution.abandon();
    void this.#processor.settler.settleAbandoned(execution, this.#visibilitySeconds);
  }

  setSlotCount(slotCount: number): void {
    this.#prefetch.slotCount = slotCount;
  }

  resetPrefetch(): void {
    this.#prefetch.reset();
  }

  onIdle(): void {
    this.#leases.onIdle();
  }

  flushDeletes(): void {
    this.#leases.flushImmediately();
  }

  abortPolls(): void {
    this.#poller.abort();
  }

  close(): void {
    this.#leases.close();
  }

  /** A rerun needs no poll, so neither the rate limit nor the circuit breaker delays it. */
  #hasHoldCapacity(): boolean {
    if (this.settings.ratePerSecond || this.#circuitBreaker.isOpen) return false;
    const { suspendedCount } = this.#buffer;
    return suspendedCount < Math.min(MAX_HELD.count, MAX_HELD.bytes / this.#poller.concurrency.messageBytes);
  }

  /**
   * A job that crashes each process would take its successors to the dead-letter queue. So once they have used half of
   * their receives, the first of them gets a longer lease, and SQS redelivers `message` alone. Returns whether that is done.
   */
  #separateSuccessor(message: InFlightMessage<T>, nowMs: number): boolean {
    if (!this.queue.isFifo || this.runner.maxCallSize > 1) return true;
    const { successor, lease } = message;
    const isRestored = this.#leases.setMinSeconds(lease, 0, nowMs);
    if (!successor || getReceiveCount(successor.raw) === 1 || !this.#requeuer.isAtRisk(successor.raw))
      return isRestored;
    const minSeconds = CRASH_SEPARATION_FACTOR * this.#visibilitySeconds;
    return this.#leases.setMinSeconds(successor.lease, minSeconds, nowMs) && isRestored;
  }

  #addToBuffer({ raw, lease }: Delivery): InFlightMessage<T> {
    const message = new InFlightMessage(raw, lease, this.#messageContext);
    lease.onLost = this.#onLeaseLost.bind(this, message);
    this.#buffer.add(message);
    return message;
  }

  /** Returns whether `message` needs a slot. */
  #classify(message: InFlightMessage<T>): boolean {
    const result = this.#processor.classify(message);
    if (result instanceof Promise) {
      message.pendingDecode = result;
      void result.then((decoded) => this.#markReady(message, decoded));
    } else if ("message" in result) {
      this.#markReady(message, result);
    } else {
      message.lease.onLost = undefined;
      this.#buffer.remove(message, true);
      void this.#processor
        .skip(message, result)
        .then((isSettled) => isSettled || this.#classify(this.#addToBuffer(message)));
      return false;
    }
    return this.#groupGate?.admit(message, this.#poller.concurrency.messageBytes) ?? true;
  }

  #markReady(message: InFlightMessage<T>, decoded: DecodedMessage<T>): void {
    message.decoded = decoded;
    message.pendingDecode = undefined;
    this.#buffer.markReady(message);
    this.lifecycle.changes.notify();
  }

  #onLeaseLost(message: InFlightMessage<T>, { code, message: text, cause }: LeaseLoss): void {
    this.#reporter.runInContext(message, async () => {
      const error = new JobAborted(code, text, { cause });
      const { raw, decoded = message.pendingDecode } = message;
      this.#buffer.onLeaseLost(message);
      message.execution?.abort(error);
      this.#reporter.onLeaseLost((await decoded)?.message ?? (await this.queue.codec.decoder.decode(raw)), error);
    });
  }

  #recordOutcome({ attempts }: JobExecution<T>, outcome: Outcome, durationMs: number): void {
    if (outcome.kind === "succeeded") {
      this.#prefetch.recordSuccess(durationMs);
      this.#circuitBreaker.recordSuccess();
    } else if (this.settings.slowDownOnFailures && countsTowardCircuitBreaker(outcome)) {
      // The circuit breaker counts each ID once, so a batch counts as one failure.
      if (!this.#circuitBreaker.recordFailure((attempts[0] as JobAttempt<T>).message, outcome)) return;
      this.#prefetch.reset();
      this.#reporter.onError(new Error(CIRCUIT_OPEN_MESSAGE));
      this.releaseWaiting(false);
    }
  }
}
