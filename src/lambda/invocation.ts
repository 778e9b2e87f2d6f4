import { AsyncLocalStorage } from "node:async_hooks";
import { MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import type { Backoff } from "../job/backoff.js";
import { getFatalError, type Outcome } from "../job/disposition.js";
import { type FatalError, JobAborted } from "../job/errors.js";
import type { Invoker, JobAttempt } from "../job/job-attempt.js";
import type { JobExecution } from "../job/job-execution.js";
import {
  getLogFields,
  logDeadLetter,
  logDiscard,
  logError,
  logFailure,
  logInterruption,
  logStart,
  logSuccess,
} from "../job/job-log.js";
import { MessageProcessor } from "../job/processor.js";
import type { TrackerOption, TrackerSession } from "../job/tracking.js";
import type { Queue } from "../queue/queue.js";
import type { Requeuer } from "../queue/send/requeuer.js";
import { type Clock, sleep } from "../util/clock.js";
import type { Log } from "../util/log.js";
import { getErrorMessage } from "../util/text.js";
import { type LambdaRecord, type LambdaResult, toRawMessage } from "./event.js";
import { RecordHandle } from "./record-handle.js";

export interface InvocationSettings<T> {
  readonly invoke: Invoker<T>;
  readonly clock: Clock;
  readonly log: Log;
  readonly concurrency: number;
  readonly reportBatchItemFailures: boolean;
  readonly timeoutSeconds: number | undefined;
  readonly backoff: Backoff;
  readonly tracker: TrackerOption | undefined;
  getQueue(arn: string): Queue<T, unknown>;
  /** Shared by all invocations, with its cached redrive policy. */
  getRequeuer(queue: Queue<T, unknown>): Requeuer;
}

/** The last quarter of the function's time, up to this limit, is reserved for ending jobs and settling messages. */
const MAX_RESERVE_MS = 10_000;
/** When these fractions of the reserve remain, the function stops waiting for aborted jobs, and then for SQS. */
const ABANDON_FRACTION = 0.7;
const RETURN_FRACTION = 0.1;
/** A function is billed for its time, so it waits no longer than this for SQS to settle a message. */
const MAX_SETTLE_MS = 10_000;
/** Lambda's maximum timeout, on Managed Instances. It applies to a call without a context, as from a test. */
const MAX_FUNCTION_MS = 5_400_000;
/** The maximum timeout of any other function. */
const MAX_STANDARD_FUNCTION_SECONDS = 900;
/** Covers the longest batching window, of 300 s, and the start of the function. */
const DELIVERY_MARGIN_SECONDS = 900;

/** One call of the function: it passes an event's records to the processor within the deadline, and builds the result. */
export class Invocation<T> {
  readonly #handles: RecordHandle<T>[] = [];
  /** Without the messages of a FIFO group that follow a malformed record. */
  readonly #runnableHandles: RecordHandle<T>[] = [];
  /** Their messages are only reported as failed, because no request can rely on their fields. */
  readonly #malformedRecordIds: (string | undefined)[] = [];
  readonly #unstartedHandles: Set<RecordHandle<T>>;
  readonly #processors = new Map<Queue<T, unknown>, MessageProcessor<T>>();
  readonly #executions = new Set<JobExecution<T>>();
  /** The executions that started after another job, and so had only a part of the function's time. */
  readonly #lateExecutions = new WeakSet<JobExecution<T>>();
  /** Each job gets its own copy of the invocation's async context, so that `enterWith` affects no other job. */
  readonly #runInContext = AsyncLocalStorage.snapshot();
  /** Fires when no more jobs may start. */
  readonly #stopController = new AbortController();
  readonly #closeController = new AbortController();
  readonly #trackerSession: TrackerSession | undefined;
  #fatalError: FatalError | undefined;
  #firstError: unknown;
  #finishedPrefixLength = 0;

  constructor(
    records: readonly LambdaRecord[],
    private readonly settings: InvocationSettings<T>,
    private readonly remainingMs = MAX_FUNCTION_MS,
  ) {
    // SQS's 12 hours start at Lambda's receive, and a message is released as late as the end of this call.
    const functionSeconds = Math.max(MAX_STANDARD_FUNCTION_SECONDS, Math.ceil(remainingMs / 1000));
    const maxDelaySeconds = MAX_VISIBILITY_SECONDS - DELIVERY_MARGIN_SECONDS - functionSeconds;
    const blockedGroups = new Set<unknown>();
    for (const record of records) {
      try {
        const raw = toRawMessage(record);
        const handle = new RecordHandle(raw, settings.getQueue(record.eventSourceARN), maxDelaySeconds, settings.log);
        this.#handles.push(handle);
        if (!blockedGroups.has(getPartition(handle))) this.#runnableHandles.push(handle);
      } catch (error) {
        blockedGroups.add(Object(record?.attributes).MessageGroupId);
        this.#recordMalformed(record, error);
      }
    }
    this.#unstartedHandles = new Set(this.#handles);
    this.#trackerSession = settings.tracker?.openSession({
      queueClients: [...new Set(this.#handles.map(({ queue }) => queue.queueClient))],
      describeWorker: undefined,
      onError: (error) => logError(settings.log, error),
    });
  }

  /** If the function throws, Lambda deletes no message. */
  get #willThrow(): boolean {
    if (this.#fatalError) return true;
    // A failure can be reported only by its ID.
    if (this.settings.reportBatchItemFailures) return this.#malformedRecordIds.includes(undefined);
    return this.#malformedRecordIds.length > 0 || this.#hasUnfinishedHandle();
  }

  /** It is called for each record, so it resumes its search: a finished handle stays finished. */
  #hasUnfinishedHandle(): boolean {
    while (this.#handles[this.#finishedPrefixLength]?.isFinished) this.#finishedPrefixLength++;
    return this.#finishedPrefixLength < this.#handles.length;
  }

  async run(): Promise<LambdaResult> {
    const { remainingMs } = this;
    const { clock, concurrency } = this.settings;
    const reserveMs = Math.min(remainingMs / 4, MAX_RESERVE_MS);
    const waitForReserve = (fraction: number): Promise<void> =>
      sleep(clock, Math.floor(remainingMs - reserveMs * fraction), this.#closeController.signal);
    const [abandonDeadline, returnDeadline] = [waitForReserve(ABANDON_FRACTION), waitForReserve(RETURN_FRACTION)];
    const cancelAbortTimer = clock.after(Math.floor(remainingMs - reserveMs), () => this.#abortAll());

    // The slots share one iterator over the partitions.
    const partitions = Map.groupBy(this.#runnableHandles, getPartition).values();
    const slots = Array.from({ length: Math.min(concurrency, this.#handles.length) }, () => this.#runSlot(partitions));
    await Promise.race([Promise.all(slots), abandonDeadline]);
    cancelAbortTimer();
    await Promise.race([this.#settleAll(), returnDeadline, this.#waitForSettleTimeout()]);
    if (this.#trackerSession) await Promise.race([this.#trackerSession.close(), returnDeadline]);
    this.#closeController.abort();
    return this.#createResult();
  }

  #recordMalformed(record: LambdaRecord, err: unknown): void {
    const jobId = (typeof record?.messageId === "string" && record.messageId) || undefined;
    this.#malformedRecordIds.push(jobId);
    this.#firstError ??= err;
    const message = `${jobId ? `job ${jobId}` : "a job"} failed, because its record is malformed: ${getErrorMessage(err)}`;
    this.settings.log.write("error", message, { event: "failed", jobId, err });
  }

  async #runSlot(partitions: Iterable<RecordHandle<T>[]>): Promise<void> {
    let isLate = false;
    for (const partition of partitions) {
      for (const handle of partition) {
        await this.#runInContext(() => this.#process(handle, isLate));
        isLate ||= handle.decoded !== undefined;
        if (this.#stopController.signal.aborted) return;
        // The later messages of a FIFO group run only if this one can be deleted.
        if (partition.length > 1 && !handle.isFinished)
          await Promise.race([handle.waitUntilSettled(), this.#waitForSettleTimeout()]);
        if (!handle.isFinished) break;
      }
    }
  }

  async #process(handle: RecordHandle<T>, isLate: boolean): Promise<void> {
    const { signal } = this.#stopController;
    const processor = this.#getProcessor(handle.queue);
    const result = signal.aborted ? undefined : await processor.classify(handle);
    if (!result || signal.aborted) return;
    this.#unstartedHandles.delete(handle);
    if (!("message" in result)) return void processor.skip(handle, result);
    handle.decoded = result;
    const execution = processor.createExecution([handle], this.settings.clock.monotonicMs());
    this.#executions.add(execution);
    if (isLate) this.#lateExecutions.add(execution);
    await processor.execute(execution, this.settings.invoke, ([outcome]) => {
      this.#executions.delete(execution);
      this.#fatalError ??= getFatalError(outcome as Outcome);
      if (this.#fatalError) this.#stopController.abort();
    });
  }

  #waitForSettleTimeout(): Promise<void> {
    return sleep(this.settings.clock, MAX_SETTLE_MS, this.#closeController.signal);
  }

  #getVisibilitySeconds(queue: Queue<T, unknown>): number {
    return this.settings.getRequeuer(queue).attributes.visibilitySeconds;
  }

  #getProcessor(queue: Queue<T, unknown>): MessageProcessor<T> {
    return this.#processors.getOrInsertComputed(queue, () => {
      const { clock, log, timeoutSeconds, backoff } = this.settings;
      const settings = {
        clock,
        log,
        timeoutSeconds,
        backoff,
        isFifo: queue.isFifo,
        // After a fatal error, Lambda would redeliver a copy immediately, and it would fail again.
        getMinDelaySeconds: () => (this.#fatalError ? this.#getVisibilitySeconds(queue) : 0),
        hasChecksums: false,
        trackerSession: this.#trackerSession,
        getServerEpochMs: () => clock.epochMs(),
        // A function is billed for its time, so it never holds a message for a retry.
        stopSignal: AbortSignal.abort(),
        jobStopSignal: this.#stopController.signal,
        closeSignal: this.#closeController.signal,
      };
      return new MessageProcessor(queue, this.settings.getRequeuer(queue), settings, {
        onStart: ({ message }) => log.isDebugEnabled && logStart(log, message),
        onSuccess: ({ message }, durationMs) => log.isDebugEnabled && logSuccess(log, message, durationMs),
        onDeadLetter: (_handle, message, _error, queueName) => logDeadLetter(log, message, queueName),
        onInterrupt: (_handle, interruption) => logInterruption(log, interruption),
        onDiscard: (_handle, discard) => logDiscard(log, discard),
        onError: (error) => logError(log, error),
        onFailure: (_handle, failure) => {
          this.#firstError ??= failure.error;
          logFailure(log, failure);
        },
      });
    });
  }

  #abortAll(): void {
    const reason = new JobAborted("Timeout", "The function is about to time out.");
    this.#stopController.abort(reason);
    const unstartedPartitions = new Set(this.#unstartedHandles.values().map(getPartition));
    for (const execution of this.#executions) {
      execution.isInterrupted ||= !execution.reason && this.#lateExecutions.has(execution);
      const handle = execution.attempts[0]?.handle as RecordHandle<T>;
      handle.blocksLaterJobs = unstartedPartitions.has(getPartition(handle));
      execution.abort(reason);
    }
    // Started now, because the first request to SQS can take most of the remaining time.
    this.#releaseUnstarted();
    for (const handle of this.#handles) void handle.sendDelete(!this.#willThrow);
  }

  #releaseUnstarted(): void {
    for (const handle of this.#unstartedHandles) {
      const processor = this.#getProcessor(handle.queue);
      void Promise.resolve(processor.settler.loadPolicy(handle)).then(() => processor.settler.release(handle));
    }
    this.#unstartedHandles.clear();
  }

  /** The message of an abandoned job stays invisible for the queue's visibility timeout. */
  async #abandon(execution: JobExecution<T>): Promise<void> {
    const { handle, message } = execution.attempts[0] as JobAttempt<T>;
    const { queue } = handle as RecordHandle<T>;
    const processor = this.#getProcessor(queue);
    const warning = `job ${message.id} did not end when it was aborted, and the function is about to time out.`;
    this.settings.log.write("warn", warning, getLogFields(message));
    execution.abandon();
    await processor.settler.loadPolicy(handle);
    await processor.settler.settleAbandoned(execution, this.#getVisibilitySeconds(queue));
  }

  /** Each message is settled independently, so that a slow copy does not delay the deletes of the others. */
  async #settleAll(): Promise<void> {
    for (const execution of this.#executions) void this.#abandon(execution);
    this.#releaseUnstarted();
    const requests = this.#handles.map(async (handle) => {
      await handle.waitUntilSettled();
      // After a fatal error, Lambda would redeliver a released message immediately, and it would fail again.
      await Promise.all([this.#fatalError || handle.sendRelease(), handle.sendDelete(!this.#willThrow)]);
    });
    await Promise.all(requests);
  }

  #createResult(): LambdaResult {
    if (this.#fatalError) throw this.#fatalError;
    const unfinished = this.#handles.filter(({ isFinished }) => !isFinished);
    const failedIds = [...this.#malformedRecordIds, ...unfinished.map(({ raw }) => raw.MessageId)];
    if (!this.#willThrow) return { batchItemFailures: failedIds.map((id) => ({ itemIdentifier: id as string })) };
    const recordCount = this.#handles.length + this.#malformedRecordIds.length;
    const undeletedCount = this.#handles.filter(({ isFinished, isDeleted }) => isFinished && !isDeleted).length;
    const suffix = undeletedCount > 0 ? ` ${undeletedCount} finished but could not be deleted, and may run again.` : "";
    const message = `${failedIds.length} of ${recordCount} jobs did not succeed, and will be redelivered.${suffix}`;
    throw new Error(message, { cause: this.#firstError });
  }
}

/** The records of a FIFO group form one partition. Each record of a standard queue is its own. */
function getPartition<T>(handle: RecordHandle<T>): unknown {
  return handle.queue.isFifo ? handle.raw.Attributes?.MessageGroupId : handle;
}
