import type { Handler } from "../job/job.js";
import type { TrackerSession } from "../job/tracking.js";
import { validateHandlerArgument } from "../job/validate-handler.js";
import type { Queue } from "../queue/queue.js";
import { sleep } from "../util/clock.js";
import { assertKnownKeys, validateNumber, validateOptional } from "../util/options.js";
import { onStopSignals } from "../util/signals.js";
import type { Concurrency } from "./capacity/concurrency.js";
import { Consumer } from "./consumer.js";
import { MAX_TIMER_SECONDS, resolveOptions, type WorkerOptions, type WorkerSettings } from "./options.js";
import type { Runner } from "./runner/runner.js";
import { createSingleRunner } from "./runner/single-runner.js";
import { Scheduler } from "./scheduler.js";
import { MultiQueueSelector } from "./selector/multi-queue-selector.js";
import { singleQueueSelector } from "./selector/queue-selector.js";
import { Lifecycle, type StopReason } from "./shutdown/lifecycle.js";
import { stopWhenEmpty } from "./shutdown/stop-when-empty.js";
import { ActivityTracker } from "./status/activity-tracker.js";
import { EventDispatcher, type EventName, type Listener } from "./status/events.js";
import { computeHealth, formatPendingWork, type Health } from "./status/health.js";
import { sumConsumerStats, type WorkerStats } from "./status/stats.js";

/** An aborted handler that has not ended after this long is abandoned. */
const ABANDON_AFTER_MS = 5000;
const FLUSH_TIMEOUT_MS = 30_000;

// biome-ignore lint/suspicious/noExplicitAny: a queue is invariant in its body types, so no other type matches every queue
type AnyQueue = Queue<any, any>;
type QueueBody<Q> = Q extends Queue<infer Body, infer _Sent> ? Body : never;

export interface StopOptions {
  /** After this long, polls and jobs are aborted. Default: no limit. */
  graceSeconds?: number | undefined;
}

export interface StopResult extends WorkerStats {
  /** The first cause of the stop. */
  reason: StopReason;
}

export interface RunningJob {
  id: string;
  queue: string;
  receiveCount: number;
  /** The job set and the key of a tracked job. */
  jobSet: string | undefined;
  key: string | undefined;
  startedAt: Date;
  /** From 0 to 1. Undefined until the job has reported. */
  progress: number | undefined;
  note: string | undefined;
}

/**
 * Starts a worker on `queue`. A message is deleted when `handler` returns, and retried later when it throws.
 * Several queues share the slots, in strict order of priority or by `weights`.
 */
export function startWorker<T>(queue: Queue<T, unknown>, handler: Handler<T>, options?: WorkerOptions): Worker<T>;
export function startWorker<Queues extends readonly AnyQueue[]>(
  queues: Queues,
  handler: Handler<QueueBody<Queues[number]>>,
  options?: WorkerOptions,
): Worker<QueueBody<Queues[number]>>;
export function startWorker(
  queueOrQueues: AnyQueue | AnyQueue[],
  handler: Handler,
  options: WorkerOptions = {},
): Worker {
  const queues = [queueOrQueues].flat();
  if (queues.length === 0 || !queues.every((queue) => queue?.queueClient))
    throw new TypeError("startWorker takes a Queue, from sqs.queue(name), or an array of them");
  const duplicate = queues.find(({ name }, index) => queues.findIndex((other) => other.name === name) < index);
  if (duplicate)
    throw new RangeError(`A worker's queues must have different names, and ${duplicate.name} is given twice`);
  validateHandlerArgument("startWorker", handler);
  return new Worker(queues, createSingleRunner(handler), resolveOptions(options, queues.length));
}

/** A running worker: its controls, and its shutdown sequence. */
export class Worker<T = unknown> {
  /** Resolves when the worker has stopped. Rejects if a fatal error stopped it. */
  readonly done: Promise<StopResult>;
  /** The name of its queue, or of the first of several. */
  readonly queueName: string;
  readonly queueNames: readonly string[];
  readonly #events: EventDispatcher<T>;
  readonly #lifecycle: Lifecycle;
  readonly #consumers: Consumer<T>[];
  readonly #scheduler: Scheduler<T>;
  readonly #trackerSession: TrackerSession | undefined;
  readonly #result: Promise<StopResult>;
  #signalGraceSeconds: number | undefined;

  /** @internal */
  constructor(queues: Queue<T, unknown>[], runner: Runner<T>, settings: WorkerSettings) {
    const { name, queueClient } = queues[0] as Queue<T, unknown>;
    const { clock, log } = queueClient.client;
    const lifecycle = new Lifecycle(clock);
    this.#events = new EventDispatcher(log.withLogger(settings.logger));
    const selector =
      queues.length > 1
        ? new MultiQueueSelector(queues.length, settings.weights, clock, lifecycle.changes.notify)
        : singleQueueSelector;
    const activity = new ActivityTracker(clock, this.#events);
    this.queueName = name;
    this.queueNames = queues.map((queue) => queue.name);
    this.#lifecycle = lifecycle;
    const queueClients = queues.map((queue) => queue.queueClient);
    this.#trackerSession = settings.tracker?.openSession({
      queueClients,
      describeWorker: () => ({ concurrency: this.#scheduler.slotCount, jobs: this.jobs() }),
      onError: (error) => this.#events.emit("error", error),
    });
    this.#consumers = queues.map(
      (queue) => new Consumer(queue, runner, settings, lifecycle, this.#events, this.#trackerSession),
    );
    this.#scheduler = new Scheduler(this.#consumers, runner, selector, settings, lifecycle, activity);
    if (settings.stopAfter.empty)
      void stopWhenEmpty(queueClients, () => this.#scheduler.getRunningCount() > 0, lifecycle);
    this.#result = this.#runUntilStopped();
    this.done = this.#result.then((result) => (lifecycle.fatalError ? Promise.reject(lifecycle.fatalError) : result));
  }

  /** Stops receiving, lets running jobs finish and resolves to the final counts. A later call can shorten `graceSeconds`. */
  async stop(options: StopOptions = {}): Promise<StopResult> {
    this.#lifecycle.stop("stop", validateGraceSeconds(options));
    return this.#result;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
  }

  /** Stops on SIGINT or SIGTERM. A second signal aborts the running jobs. */
  stopOnSignals(options: StopOptions = {}): this {
    const graceSeconds = validateGraceSeconds(options);
    this.#signalGraceSeconds = graceSeconds;
    const onFirstSignal = (): void => {
      this.#lifecycle.stop("signal", graceSeconds);
      this.#emitStopping("signal", "Stopping", "A second Ctrl-C or SIGTERM aborts.");
    };
    void this.#result.then(onStopSignals(onFirstSignal, () => this.#lifecycle.stop("signal", 0)));
    return this;
  }

  /**
   * Stops on a Spot interruption, or when Auto Scaling removes the instance. Jobs that do not finish within the notice
   * period are released. `terminationSeconds` is how long your lifecycle hook delays the termination. By default, jobs
   * get the `graceSeconds` of `stopOnSignals`, or else the notice period is 120 s.
   */
  stopOnEc2Notice(options: { terminationSeconds?: number | undefined } = {}): this {
    const { terminationSeconds } = assertKnownKeys("stopOnEc2Notice option", options, ["terminationSeconds"]);
    validateOptional(validateNumber, "terminationSeconds", terminationSeconds, 0, MAX_TIMER_SECONDS);
    return this.watchEc2Notices(async () => ({ terminationSeconds }));
  }

  /** @internal `onTermination` is called once, when Auto Scaling is removing the instance. */
  watchEc2Notices(onTermination: () => Promise<{ terminationSeconds: number | undefined }>): this {
    // An instance that is already out of service must take no job.
    const firstCheck = Promise.withResolvers<void>();
    this.#lifecycle.startCheck = firstCheck.promise;
    const watchOptions = {
      onCheck: firstCheck.resolve,
      clock: this.#lifecycle.clock,
      onTermination: async () => ({ ...(await onTermination()), graceSeconds: this.#signalGraceSeconds }),
      signal: this.#lifecycle.closeSignal,
      onNotice: (cause: string, graceSeconds: number) => {
        this.#lifecycle.stop("ec2Notice", graceSeconds);
        const limit = Number.isFinite(graceSeconds)
          ? `Jobs are aborted in ${Math.round(graceSeconds)} s.`
          : "Jobs have no time limit.";
        this.#emitStopping("ec2Notice", `Stopping on ${cause}`, limit);
      },
      onError: (error: Error) => this.#events.emit("error", error),
    };
    import("./shutdown/ec2.js")
      .then(({ watchEc2Notices }) => watchEc2Notices(watchOptions))
      .catch(watchOptions.onError)
      .finally(firstCheck.resolve);
    return this;
  }

  /** Stops receiving until `resume`. Running jobs continue, and a buffered message on its last receive is still run. */
  pause(): void {
    this.#lifecycle.pause();
  }

  resume(): void {
    this.#lifecycle.resume();
  }

  /** Changes how many jobs run at once. Running jobs continue if it is lowered. */
  setConcurrency(concurrency: Concurrency): void {
    this.#scheduler.setConcurrency(concurrency);
  }

  /** Returns the counts of the queue named `queueName`, or the sums over all queues. */
  stats(queueName?: string): WorkerStats {
    const queueIndex = queueName === undefined ? undefined : this.queueNames.indexOf(queueName);
    if (queueIndex === -1) throw new RangeError(`This worker has no queue named "${queueName}"`);
    const consumers = this.#consumers.filter((_, index) => index === (queueIndex ?? index));
    return {
      concurrency: this.#scheduler.slotCount,
      running: this.#scheduler.getRunningCount(queueIndex),
      ...sumConsumerStats(consumers.map((consumer) => consumer.getStats())),
    };
  }

  /** Returns the running jobs, the oldest first. */
  jobs(): RunningJob[] {
    const { clock } = this.#lifecycle;
    const epochOffsetMs = clock.epochMs() - clock.monotonicMs();
    const executions = this.#scheduler.executions.sort((a, b) => a.startMs - b.startMs);
    return executions.flatMap(({ attempts, startMs }) =>
      attempts.map(({ message: { id, queue, receiveCount, jobSet }, fraction, note }) => {
        const startedAt = new Date(epochOffsetMs + startMs);
        return { id, queue, receiveCount, jobSet: jobSet?.name, key: jobSet?.key, startedAt, progress: fraction, note };
      }),
    );
  }

  health(): Health {
    const scheduler = this.#scheduler;
    return computeHealth(
      this.#lifecycle.phase,
      scheduler.getSnapshot(),
      scheduler.executions,
      this.#pollSeconds,
      this.#trackerSession?.outage,
    );
  }

  /** With no listener and no `logger`, `failed`, `leaseLost` and `error` go to standard error. A listener's errors are only logged. */
  on<Name extends EventName>(name: Name, listener: Listener<T, Name>): this {
    this.#events.on(name, listener);
    return this;
  }

  off<Name extends EventName>(name: Name, listener: Listener<T, Name>): this {
    this.#events.off(name, listener);
    return this;
  }

  /** @internal Like `on`, but it does not disable the default log. */
  observe<Name extends EventName>(name: Name, listener: Listener<T, Name>): void {
    this.#events.observe(name, listener);
  }

  #emitStopping(reason: "signal" | "ec2Notice", subject: string, detail: string): void {
    const [running, pollSeconds] = [this.#scheduler.getRunningCount(), this.#pollSeconds];
    const summary = `${subject}: waiting for ${formatPendingWork(running, pollSeconds)}. ${detail}`;
    this.#events.emit("stopping", { reason, running, pollSeconds, summary });
  }

  /** The remaining wait time of the open polls. */
  get #pollSeconds(): number {
    const endsAtMs = Math.max(...this.#consumers.map(({ pollsEndAtMs }) => pollsEndAtMs));
    return Math.max(0, Math.ceil((endsAtMs - this.#lifecycle.clock.monotonicMs()) / 1000));
  }

  async #runUntilStopped(): Promise<StopResult> {
    const { clock, changes, stopSignal, closeSignal } = this.#lifecycle;
    const schedulerDone = this.#scheduler.run();
    // This timer also keeps the process alive while the worker is paused.
    while (!stopSignal.aborted) await sleep(clock, 3_600_000, stopSignal);

    for (const consumer of this.#consumers) consumer.flushDeletes();
    await Promise.race([schedulerDone, this.#abortAfterGracePeriod()]);
    this.#scheduler.close();
    await Promise.race([
      changes.waitUntil(() => this.#consumers.every(({ leaseCount }) => leaseCount === 0)),
      sleep(clock, FLUSH_TIMEOUT_MS, closeSignal),
    ]);
    for (const consumer of this.#consumers) consumer.close();
    if (this.#trackerSession) await this.#trackerSession.close();
    this.#lifecycle.finish();
    return { ...this.stats(), reason: stopSignal.reason };
  }

  async #abortAfterGracePeriod(): Promise<void> {
    const lifecycle = this.#lifecycle;
    await lifecycle.changes.waitUntil(() => lifecycle.isForced);
    this.#scheduler.abortAll();
    await sleep(lifecycle.clock, ABANDON_AFTER_MS, lifecycle.closeSignal);
  }
}

function validateGraceSeconds(options: StopOptions): number | undefined {
  const { graceSeconds } = assertKnownKeys("stop option", options, ["graceSeconds"]);
  return validateOptional(validateNumber, "graceSeconds", graceSeconds, 0, MAX_TIMER_SECONDS);
}
