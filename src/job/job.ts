import { inspect } from "node:util";
import type { MessageFields } from "../message/message.js";
import { invokeSafely } from "../util/callbacks.js";
import { type LogWriter, STDERR_LOG } from "../util/log.js";
import { getLogFields } from "./job-log.js";

/** The argument of a handler: a message with a valid body. */
export interface Job<T = unknown> extends MessageFields {
  readonly body: T;
  /**
   * Fires on a timeout, a stall, a lost lease, a cancellation or a forced stop; its reason is a `JobAborted`.
   * A handler that has read it may return early, so after an abort that handler's message is not deleted.
   */
  readonly signal: AbortSignal;
  /** Whether a failure now sends the message to a dead-letter queue. Undefined if the redrive policy is unknown. */
  readonly isLastAttempt: boolean | undefined;
  /** Reports progress from 0 to 1, and resets the stall timer. It makes no request. */
  readonly progress: (fraction: number, note?: string) => void;
  /**
   * Saves a JSON value of up to 8 KiB, which later attempts read as `checkpoint`. Call it after the work that it records.
   * While the worker is stopping, it throws a `JobAborted` that ends the attempt, and another worker resumes the job.
   */
  readonly saveCheckpoint: (value: unknown) => Promise<void>;
  /** Fires when a graceful stop begins. Reading it changes no outcome: a handler that then returns has succeeded. */
  readonly stopping: AbortSignal;
}

/** The fields of a job that are not data, and so cannot be copied to another process. */
export type JobControl = "signal" | "progress" | "saveCheckpoint" | "stopping";

/** Returning deletes the message; throwing retries it later. In a job set, the returned value is stored as the result. */
export type Handler<T = unknown> = (job: Job<T>) => unknown;

export type AsyncHandler<T = unknown> = (job: Job<T>) => Promise<unknown>;

export type ValidMessage<T> = MessageFields & { readonly body: T };
export type Abortable = { readonly signal: AbortSignal };

/** A job has a slot, but has not started its work. `outage` describes the unavailable dependency, if that is the cause. */
export type WaitState = { outage?: string | undefined };

/** The interface through which a handler wrapper reports to the worker. */
export interface ExecutionContext {
  /** Undefined means that the work starts. `cancel` ends the wait without aborting the other jobs of a batch. */
  setWaitState(waitState: WaitState | undefined, cancel?: (reason: Error) => void): void;
  /** Marks work that holds a resource, which `onAbandon` frees. Returns the function to call when the work ends. */
  trackWork?(onAbandon: () => void): () => void;
  /** Set if the attempt cannot succeed even if the handler returns, as after `job.fail` or an interrupted checkpoint. */
  readonly failure: { readonly error?: unknown } | undefined;
  /** Resets the stall timer without reporting progress, such as when the job writes output. */
  recordActivity(): void;
  /** For delays that the job does not cause, such as output backpressure. Returns the function that resumes the timer. */
  pauseStallTimer(): () => void;
  readonly detectsStalls: boolean;
  readonly log?: LogWriter;
  readonly progress: Job["progress"];
  readonly stopping: AbortSignal;
  saveCheckpoint(value: unknown): Promise<void>;
}

// Symbols, so that a copy of a job keeps these fields and JSON omits them.
const CONTEXT = Symbol.for("sqs-crew.host");
const ABORT_SOURCE = Symbol.for("sqs-crew.abort-source");

export function getExecutionContext(job: object): ExecutionContext | undefined {
  return (job as { [CONTEXT]?: ExecutionContext })[CONTEXT];
}

/** For a handler that has returned: the error for which its attempt is still no success. It does not read `job.signal`. */
export function getUnthrownError(job: object): unknown {
  const source = (job as { [ABORT_SOURCE]?: Partial<Cancellation> })[ABORT_SOURCE];
  return source?.wasAbortObserved ? source.reason : getExecutionContext(job)?.failure?.error;
}

/** An abort state whose signal is created on first access, which is cheaper and records whether it was read. */
export class Cancellation {
  #controller: AbortController | undefined;
  reason: Error | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  /** True if the signal was both read and aborted, so the handler may have returned early. */
  get wasAbortObserved(): boolean {
    return this.reason !== undefined && this.#controller !== undefined;
  }

  abort(reason: Error): void {
    this.reason ??= reason;
    this.#controller?.abort(this.reason);
  }
}

/** For a job that no worker runs, such as the one that a listener receives. */
const DETACHED_CONTROLS: Pick<Job, "stopping" | "saveCheckpoint"> = {
  get stopping() {
    return new AbortController().signal;
  },
  saveCheckpoint: () => Promise.reject(new TypeError("Only a job's handler can call saveCheckpoint")),
};

/** Creates a job that reads `source.signal` only when the handler accesses `job.signal`. */
export function createJob<T>(...args: ConstructorParameters<typeof LazySignalJob<T>>): Job<T> {
  return new LazySignalJob(...args) as unknown as Job<T>;
}

class LazySignalJob<T> {
  [field: string]: unknown;
  // Own properties, so that `{ ...job }` keeps them; shared getters, so that all jobs have one shape.
  static readonly #signalDescriptor: PropertyDescriptor = {
    enumerable: true,
    get(this: LazySignalJob<unknown>): AbortSignal {
      return this[ABORT_SOURCE].signal;
    },
  };
  static readonly #stoppingDescriptor: PropertyDescriptor = {
    enumerable: true,
    get(this: LazySignalJob<unknown>): AbortSignal {
      return this.#controls.stopping;
    },
  };
  readonly #controls: Pick<Job, "stopping" | "saveCheckpoint">;
  readonly [ABORT_SOURCE]: Abortable;
  readonly [CONTEXT]: ExecutionContext | undefined;

  constructor(
    message: ValidMessage<T>,
    isLastAttempt: boolean | undefined,
    source: Abortable,
    context?: ExecutionContext,
  ) {
    this[ABORT_SOURCE] = source;
    const controls = "saveCheckpoint" in message ? (message as Job<T>) : (context ?? DETACHED_CONTROLS);
    this.#controls = controls;
    this[CONTEXT] = context;
    // Field by field: `message` may itself be a job, and a spread would read its signal.
    // Assigned through `this`, so that V8 reserves space for every field in the object itself.
    this.id = message.id;
    this.messageId = message.messageId;
    this.queue = message.queue;
    this.queueUrl = message.queueUrl;
    this.receipt = message.receipt;
    this.text = message.text;
    this.body = message.body;
    this.attributes = message.attributes;
    this.rawAttributes = message.rawAttributes;
    this.receiveCount = message.receiveCount;
    this.sentAt = message.sentAt;
    this.checkpoint = message.checkpoint;
    this.jobSet = message.jobSet;
    this.groupId = message.groupId;
    this.traceHeader = message.traceHeader;
    this.deadLetter = message.deadLetter;
    this.envelope = message.envelope;
    this.largeBody = message.largeBody;
    this.isLastAttempt = isLastAttempt;
    this.progress = (message as Partial<Job>).progress ?? context?.progress ?? ignoreProgress;
    this.saveCheckpoint = createCheckpointSaver(this, controls);
    Object.defineProperty(this, "signal", LazySignalJob.#signalDescriptor);
    Object.defineProperty(this, "stopping", LazySignalJob.#stoppingDescriptor);
  }

  /** Omits the signals, so that logging a job does not count as reading `signal`. */
  toJSON(this: Record<string, unknown>): object {
    const keys = Object.keys(this).filter(
      (key) => key !== "signal" && key !== "stopping" && typeof this[key] !== "function",
    );
    return Object.fromEntries(keys.map((key) => [key, this[key]]));
  }

  [inspect.custom](this: { toJSON(): object }): object {
    return this.toJSON();
  }
}

/** Not inline: V8 allocates a function literal that is assigned to a property in its old space, where it retains the job. */
function createCheckpointSaver(
  job: Record<string, unknown>,
  controls: Pick<Job, "saveCheckpoint">,
): Job["saveCheckpoint"] {
  return async (value) => {
    await controls.saveCheckpoint(value);
    job.checkpoint = value;
  };
}

function ignoreProgress(): void {}

/** Forwards a progress report from another process. A wrapper may have replaced or omitted `job.progress`. */
export function reportProgress(job: Job, fraction: number, note: string | undefined): void {
  invokeSafely("job.progress", () => job.progress?.(fraction, note), getLog(job), getLogFields(job));
}

export function getLog(job: Job): LogWriter {
  return getExecutionContext(job)?.log ?? STDERR_LOG;
}
