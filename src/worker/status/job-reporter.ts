import { AsyncLocalStorage } from "node:async_hooks";
import type { Discard, Interruption } from "../../job/attempt-events.js";
import type { JobAborted } from "../../job/errors.js";
import type { Failure } from "../../job/failure.js";
import type { JobAttempt } from "../../job/job-attempt.js";
import type { JobExecution } from "../../job/job-execution.js";
import type { MessageHandle } from "../../job/message-handle.js";
import type { ProcessorObserver } from "../../job/observer.js";
import type { Message } from "../../message/message.js";
import type { QueueAttributeCache } from "../../receive/queue-attribute-cache.js";
import type { WorkerSettings } from "../options.js";
import type { EventDispatcher, EventName, WorkerEvents } from "./events.js";

/** Counts the jobs of one queue and emits their events. Listeners get copies, so they cannot change a disposition. */
export class JobReporter<T> implements ProcessorObserver<T> {
  readonly counts = { succeeded: 0, failed: 0, postponed: 0, deadLettered: 0, released: 0, leasesLost: 0 };
  /** The async contexts of jobs, for the events that are not emitted from within them. */
  readonly #contexts = new WeakMap<MessageHandle, ReturnType<typeof AsyncLocalStorage.snapshot>>();
  readonly #runInWorkerContext = AsyncLocalStorage.snapshot();
  #hasWarnedOfExpiry: boolean;

  constructor(
    private readonly events: EventDispatcher<T>,
    private readonly attributes: QueueAttributeCache,
    { maxReceives }: WorkerSettings,
    private readonly runner: { maxCallSize: number },
    readonly onWait: () => void,
  ) {
    this.#hasWarnedOfExpiry = maxReceives !== undefined;
  }

  captureContext({ attempts }: JobExecution<T>): void {
    if (!this.events.hasListeners("leaseLost")) return;
    for (const { handle } of attempts) this.#contexts.getOrInsertComputed(handle, AsyncLocalStorage.snapshot);
  }

  runInContext(handle: MessageHandle, action: () => unknown): void {
    (this.#contexts.get(handle) ?? this.#runInWorkerContext)(action);
  }

  onStart(attempt: JobAttempt<T>): void {
    if (!this.events.isObserved("started")) return;
    const event = { job: attempt.observedJob };
    if (this.runner.maxCallSize === 1) return void this.events.emit("started", event);
    // The jobs of a batch share one call, so each needs its own context for what a listener sets with `enterWith`.
    this.#runInWorkerContext(() => {
      this.events.emit("started", event);
      this.#contexts.set(attempt.handle, AsyncLocalStorage.snapshot());
    });
  }

  onProgress(attempt: JobAttempt<T>): void {
    if (!this.events.hasListeners("progress")) return;
    this.events.emit("progress", { job: attempt.observedJob, progress: attempt.fraction, note: attempt.note });
  }

  onSuccess(attempt: JobAttempt<T>, durationMs: number): void {
    this.counts.succeeded++;
    if (this.events.isObserved("succeeded"))
      this.#emit(attempt.handle, "succeeded", { job: attempt.observedJob, durationMs });
  }

  onFailure(handle: MessageHandle, failure: Failure<T>): void {
    this.counts[failure.outcome]++;
    const warning =
      failure.outcome === "failed" && failure.retryInSeconds !== undefined ? this.#takeExpiryWarning() : "";
    this.#emit(handle, "failed", { ...failure, next: failure.next + warning, summary: failure.summary + warning });
  }

  onDeadLetter(handle: MessageHandle, message: Message<T>, error: unknown, queue: string): void {
    this.counts.deadLettered++;
    this.#emit(handle, "deadLettered", { job: { ...message }, error, queue });
  }

  onInterrupt(handle: MessageHandle, interruption: Interruption<T>): void {
    this.#emit(handle, "interrupted", interruption);
  }

  onDiscard(handle: MessageHandle, discard: Discard<T>): void {
    this.#emit(handle, "discarded", discard);
  }

  onRelease(): void {
    this.counts.released++;
  }

  onLeaseLost(message: Message<T>, error: JobAborted): void {
    this.counts.leasesLost++;
    this.events.emit("leaseLost", { job: { ...message }, error });
  }

  onError(error: Error): void {
    this.events.emit("error", error);
  }

  #emit<Name extends EventName>(handle: MessageHandle, name: Name, event: WorkerEvents<T>[Name]): void {
    if (this.runner.maxCallSize > 1) this.runInContext(handle, () => this.events.emit(name, event));
    else this.events.emit(name, event);
  }

  #takeExpiryWarning(): string {
    if (this.#hasWarnedOfExpiry || this.attributes.redrivePolicy) return "";
    this.#hasWarnedOfExpiry = true;
    const condition = this.attributes.description
      ? "The queue has no redrive policy, so"
      : "Unless the queue has a redrive policy,";
    return ` ${condition} a failing job will retry until SQS expires it.`;
  }
}
