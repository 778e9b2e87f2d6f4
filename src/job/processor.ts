import type { ClassifyOptions, DecodedMessage, NonRunnableMessage } from "../message/decode.js";
import type { Message } from "../message/message.js";
import { type CheckpointText, getLatestCheckpoint, getState } from "../message/state.js";
import type { Queue } from "../queue/queue.js";
import type { Requeuer } from "../queue/send/requeuer.js";
import { Claimer, type ClaimSettings, isTracked } from "./claimer.js";
import { Deferrer } from "./deferrer.js";
import { isTrackerOutcome, type Outcome, skipSuccessors } from "./disposition.js";
import { type ExecutionSettings, type Invoker, JobAttempt } from "./job-attempt.js";
import { getAbortOutcome, JobExecution } from "./job-execution.js";
import type { MessageHandle } from "./message-handle.js";
import type { ProcessorObserver } from "./observer.js";
import { Settler, type SettlerSettings } from "./settler.js";

export interface ProcessorSettings extends ClassifyOptions, ClaimSettings, SettlerSettings {
  readonly timeoutSeconds?: number | undefined;
  readonly stallSeconds?: number | undefined;
  /** Fires when a graceful stop begins. */
  readonly jobStopSignal: AbortSignal;
}

/**
 * The one pipeline for the messages of a queue, in a worker, a batch worker and Lambda: classify, defer or claim and
 * download, execute, and then decide and settle in its `Settler`.
 */
export class MessageProcessor<T> {
  readonly settler: Settler<T>;
  readonly #executionSettings: ExecutionSettings<T>;
  readonly #deferrer: Deferrer;
  readonly #claimer: Claimer<T>;

  constructor(
    private readonly queue: Queue<T, unknown>,
    private readonly requeuer: Requeuer,
    private readonly settings: ProcessorSettings,
    private readonly observer: ProcessorObserver<T>,
  ) {
    this.settler = new Settler(queue, requeuer, settings, observer);
    const { releaser, reportError } = this.settler;
    this.#deferrer = new Deferrer(requeuer, releaser, settings, reportError);
    this.#claimer = new Claimer(requeuer, settings);
    this.#executionSettings = {
      clock: settings.clock,
      log: settings.log,
      timeoutSeconds: settings.timeoutSeconds,
      stallSeconds: settings.stallSeconds,
      jobStopSignal: settings.jobStopSignal,
      storeCheckpoint: (attempt, text) => this.#storeCheckpoint(attempt, text),
      onProgress: (attempt) => observer.onProgress?.(attempt),
      onWait: () => observer.onWait?.(),
      onStuck: (attempts, reason) => {
        const { id } = (attempts[0] as JobAttempt<T>).message;
        reportError(id, `job ${id} still runs after its abort, and keeps its slot`, reason);
      },
    };
  }

  // 1. Classify

  classify({ raw }: MessageHandle): NonRunnableMessage | DecodedMessage<T> | Promise<DecodedMessage<T>> {
    return this.requeuer.isSuperseded(raw)
      ? { kind: "ignored" }
      : this.queue.codec.decoder.classify(raw, this.settings);
  }

  // 2. Defer

  /** Settles a message that needs no handler. Resolves to false if a deferred job became due, and must be classified again. */
  async skip(handle: MessageHandle, message: NonRunnableMessage): Promise<boolean> {
    if (message.kind === "deferred") return this.#deferrer.defer(handle, message.dueAtMs);
    // If the delete fails, the redelivered message is deleted.
    handle.delete(() => {});
    return true;
  }

  // 3. Claim, download and execute

  /** Starts the timers of one handler call. Every message must be decoded. */
  createExecution(messages: readonly MessageHandle<T>[], startMs: number): JobExecution<T> {
    const execution = new JobExecution(startMs, this.#executionSettings);
    execution.attempts = messages.map((handle) => {
      const decoded = handle.decoded as DecodedMessage<T>;
      if (handle.holdCount > 0 || handle.newCheckpoint !== undefined) applyLocalState(decoded.message, handle);
      return new JobAttempt(handle, decoded, this.settler.limits.isLastAttempt(handle), execution);
    });
    return execution;
  }

  /** `onEnd` is called when the handler has ended, before the messages are settled. The promise does not wait for SQS. */
  async execute(
    execution: JobExecution<T>,
    invoke: Invoker<T>,
    onEnd: (outcomes: Outcome[], durationMs: number) => void,
  ): Promise<void> {
    const { attempts, settings, startMs } = execution;
    if (attempts.some(isTracked)) await this.#claimer.claimAll(execution);
    if (attempts.some(hasExternalBody)) await this.#downloadBodies(execution);
    for (const attempt of attempts) {
      if (attempt.failure) continue;
      const { error } = attempt.message;
      if (execution.reason) attempt.failure = getAbortOutcome(execution);
      else if (error) attempt.failure = { kind: "invalid", error };
      else this.observer.onStart(attempt);
    }
    let outcomes = await invoke(attempts);
    if (execution.hasEnded) return;
    execution.end();
    // The handler may have returned early, so its result is not evidence of success.
    if (execution.wasAbortObserved) outcomes = toAbortedOutcomes(outcomes, execution, this.settings.isFifo);
    const durationMs = settings.clock.monotonicMs() - startMs;
    onEnd(outcomes, durationMs);
    this.settler.settle(attempts, outcomes, durationMs);
  }

  /** Runs only once the jobs have their slots, so that the slots limit the memory. */
  async #downloadBodies(execution: JobExecution<T>): Promise<void> {
    const resumeStallTimer = execution.pauseStallTimer();
    const { signal } = execution.observerCancellation;
    const downloads = execution.attempts.map(async (attempt) => {
      if (attempt.decoded.kind !== "external" || attempt.failure) return;
      const { message } = await this.queue.codec.decoder.download(attempt.decoded, signal);
      if (!signal.aborted) attempt.message = message;
    });
    await Promise.all(downloads);
    resumeStallTimer();
  }

  /** The checkpoint stays in memory until the message is requeued or dead-lettered. A claim also stores it. */
  #storeCheckpoint({ handle, claim }: JobAttempt<T>, text: CheckpointText): void {
    const rejection = this.requeuer.findCheckpointRejection(handle.raw, text);
    if (rejection && !claim) throw new RangeError(`The checkpoint cannot be kept. ${rejection}`);
    const initialText = claim ? claim.checkpoint : JSON.stringify(getState(handle.raw).checkpoint);
    handle.newCheckpoint = rejection || text === initialText ? undefined : text;
  }
}

function hasExternalBody<T>({ decoded }: JobAttempt<T>): boolean {
  return decoded.kind === "external";
}

function toAbortedOutcomes<T>(outcomes: readonly Outcome[], execution: JobExecution<T>, isFifo: boolean): Outcome[] {
  const aborted = getAbortOutcome(execution);
  const abortedOutcomes = outcomes.map((outcome) =>
    outcome.kind === "invalid" || outcome.kind === "skipped" || isTrackerOutcome(outcome) ? outcome : aborted,
  );
  return isFifo ? skipSuccessors(abortedOutcomes, execution.attempts) : abortedOutcomes;
}

/** A job that runs again under the same lease sees the attempts and the checkpoint that SQS does not know of. */
function applyLocalState<T>(message: Message<T>, { raw, holdCount, newCheckpoint }: MessageHandle): void {
  const checkpoint = getLatestCheckpoint(raw, newCheckpoint);
  Object.assign(message, { receiveCount: message.receiveCount + holdCount, checkpoint });
}
