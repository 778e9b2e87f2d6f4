import { AsyncLocalStorage } from "node:async_hooks";
import type { Discard, Interruption } from "../../job/attempt-events.js";
import type { JobAborted } from "../../job/errors.js";
import type { Failure } from "../../job/failure.js";
import type { Job } from "../../job/job.js";
import {
  getLogFields,
  logDeadLetter,
  logDiscard,
  logError,
  logFailure,
  logInterruption,
  logStart,
  logSuccess,
  type ProcessingError,
} from "../../job/job-log.js";
import type { Message } from "../../message/message.js";
import { invokeSafely } from "../../util/callbacks.js";
import type { Log } from "../../util/log.js";

export interface WorkerEvents<T> {
  started: { job: Job<T> };
  /** The handler called `job.progress`. The fraction is undefined until it has reported a number. */
  progress: { job: Job<T>; progress: number | undefined; note: string | undefined };
  /** The handler returned. The delete follows. */
  succeeded: { job: Job<T>; durationMs: number };
  failed: Failure<T>;
  /** A stop, or the 12-hour limit, has ended an attempt that did not fail. The job will be delivered again. */
  interrupted: Interruption<T>;
  /** This worker moved the message. Moves by the queue's redrive policy are not reported. */
  deadLettered: { job: Message<T>; error: unknown; queue: string };
  /** The message of a tracked job is deleted without a success, because its key needs no further attempt. */
  discarded: Discard<T>;
  leaseLost: { job: Message<T>; error: JobAborted };
  /** A job has started on a worker that had none. */
  busy: undefined;
  /** A second has passed with no job running, or the worker has stopped. */
  idle: undefined;
  /** A signal or an EC2 notice has begun a stop, which waits for the running jobs and for the open polls. */
  stopping: { reason: "signal" | "ec2Notice"; running: number; pollSeconds: number; summary: string };
  /** An error after which the worker continues. A fatal error rejects `done` instead. */
  error: ProcessingError;
}

export type EventName = keyof WorkerEvents<unknown>;
export type Listener<T, Name extends EventName> = (event: WorkerEvents<T>[Name]) => unknown;

const EVENT_LOGGERS: { [Name in EventName]?: (log: Log, event: WorkerEvents<unknown>[Name]) => void } = {
  started: (log, { job }) => log.isDebugEnabled && logStart(log, job),
  succeeded: (log, { job, durationMs }) => log.isDebugEnabled && logSuccess(log, job, durationMs),
  failed: logFailure,
  deadLettered: (log, { job, queue }) => logDeadLetter(log, job, queue),
  interrupted: logInterruption,
  discarded: logDiscard,
  leaseLost: (log, { job, error }) =>
    log.write("warn", `job ${job.id}: ${error.message}`, getLogFields(job, { event: "leaseLost", err: error })),
  stopping: (log, { summary, ...fields }) => {
    const isShortWait = fields.reason === "signal" && fields.running === 0 && fields.pollSeconds <= 2;
    log.write(isShortWait ? "info" : "warn", summary, { event: "stopping", ...fields });
  },
  error: logError,
};

/** Calls the listeners of a worker's events, and isolates the worker from their errors. */
export class EventDispatcher<T> {
  readonly #listeners = new Map<EventName, readonly Listener<T, never>[]>();
  readonly #observers = new WeakSet<object>();
  readonly #runInWorkerContext = AsyncLocalStorage.snapshot();

  constructor(readonly log: Log) {}

  on<Name extends EventName>(name: Name, listener: Listener<T, Name>): void {
    // biome-ignore format: one list
    const names = ["started", "progress", "succeeded", "failed", "interrupted", "deadLettered", "discarded", "leaseLost", "busy", "idle", "stopping", "error"];
    if (!names.includes(name)) throw new TypeError(`Unknown worker event "${name}". Known: ${names.join(", ")}`);
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), listener]);
  }

  off<Name extends EventName>(name: Name, listener: Listener<T, Name>): void {
    this.#listeners.set(name, this.#listeners.get(name)?.filter((other) => other !== listener) ?? []);
  }

  /** Adds a listener that does not disable the default log. */
  observe<Name extends EventName>(name: Name, listener: Listener<T, Name>): void {
    this.#observers.add(listener);
    this.on(name, listener);
  }

  hasListeners(name: EventName): boolean {
    return this.#listeners.has(name);
  }

  /** Whether the event would reach a listener or the log. Otherwise it need not be created. */
  isObserved(name: "started" | "succeeded"): boolean {
    return this.hasListeners(name) || this.log.isDebugEnabled;
  }

  /** An event about a job runs in the caller's async context, which is that job's. Any other runs in the worker's. */
  emit<Name extends EventName>(name: Name, event: WorkerEvents<T>[Name]): void {
    if (event && "job" in event) this.#callListeners(name, event);
    else this.#runInWorkerContext(() => this.#callListeners(name, event));
  }

  #callListeners<Name extends EventName>(name: Name, event: WorkerEvents<T>[Name]): void {
    const listeners = this.#listeners.get(name) as readonly Listener<T, Name>[] | undefined;
    if (listeners) {
      const fields = event && "job" in event ? getLogFields(event.job) : undefined;
      for (const listener of listeners) invokeSafely(`a "${name}" listener`, () => listener(event), this.log, fields);
    }
    // A listener replaces the default log on standard error, but not the application's logger.
    if (this.log.hasLogger || !listeners?.some((listener) => !this.#observers.has(listener)))
      EVENT_LOGGERS[name]?.(this.log, event);
  }
}
