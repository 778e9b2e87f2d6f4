import { SqsError } from "../../client/errors.js";
import type { Draft, SendOptions } from "../../message/encode.js";
import type { JobSetReference } from "../../message/state.js";
import { assertNotPromise } from "../../util/callbacks.js";
import { InFlightCounter } from "../../util/in-flight-counter.js";
import { markMissing } from "../job-transitions.js";
import type { JobInput, JobRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { getJobCollection } from "../stores/store.js";
import {
  createDecisionCounts,
  decideEnqueue,
  type EnqueueDecision,
  type EnqueueReason,
  formatConflict,
  formatInputConflict,
} from "./enqueue-decision.js";
import type { InputFactory } from "./input-factory.js";
import { type JobKey, validateName } from "./keys.js";
import type { SendLease, SendProgress } from "./send-lease.js";

/** A record's `index` is its send's number times this, plus its input's index, so concurrent sends need no counter. */
const MAX_INPUTS_PER_SEND = 2 ** 32;

export interface RecorderSettings<T> {
  readonly queueUrl: string;
  readonly inputFactory: InputFactory;
  readonly lostBeforeMs: number;
  readonly key: ((body: T, index: number) => JobKey) | undefined;
  readonly each: ((body: T, index: number) => SendOptions | undefined) | undefined;
}

/** An input that the send must pass on: with its record, or with the error that fails it. */
export interface RecordedInput<T> {
  readonly body: T;
  readonly inputIndex: number;
  readonly options: SendOptions | undefined;
  readonly job?: JobRecord;
  readonly reason?: EnqueueReason;
  readonly error?: unknown;
}

export interface PendingInput<T> {
  readonly textLength: number;
  /** Resolves to undefined if the key needs no message. */
  readonly result: Promise<RecordedInput<T> | undefined>;
}

/** Gives each input of a send its key, and writes its record before its message is sent. */
export class InputRecorder<T> implements SendProgress {
  readonly counts = createDecisionCounts();
  readonly columns: Iterable<string>;
  readonly writes = new InFlightCounter();
  hasEnqueued = false;
  latestDueAt = 0;
  readonly #collection: string;
  /** The inputs that may have a record and no message, in ascending order. */
  readonly #unconfirmedIndexes = new Set<number>();
  #inputCount = 0;

  constructor(
    private readonly repository: Repository,
    private readonly lease: SendLease,
    private readonly settings: RecorderSettings<T>,
  ) {
    this.columns = settings.inputFactory.columns;
    this.#collection = getJobCollection(lease.set.id);
  }

  get confirmedCount(): number {
    return this.#unconfirmedIndexes.values().next().value ?? this.#inputCount;
  }

  /** Call it for each body in order. */
  record(body: T): PendingInput<T> {
    const inputIndex = this.#inputCount++;
    const { inputFactory, each, key: getKey } = this.settings;
    let options: SendOptions | undefined;
    try {
      options = assertNotPromise(each?.(body, inputIndex), "each must not be async");
      const { input, textLength, runAtMs } = inputFactory.createInput(body, options);
      const key = getKey ? validateName("key", getKey(body, inputIndex)) : input.bodyHash;
      return { textLength, result: this.#write({ body, inputIndex, options }, key, input, runAtMs) };
    } catch (error) {
      return { textLength: 0, result: Promise.resolve({ body, inputIndex, options, error }) };
    }
  }

  createReference({ key, generation }: JobRecord): JobSetReference {
    const { set } = this.lease;
    return { name: set.key, key, trackerId: this.repository.settings.trackerId, setId: set.id, generation };
  }

  /** A job that SQS did not confirm becomes missing, so that the next send enqueues it. */
  confirm({ job, reason, inputIndex }: RecordedInput<T>, outcome: string | SqsError, draft?: Draft<T>): void {
    if (!job || !reason) return;
    const error = outcome instanceof SqsError ? outcome : undefined;
    if (!error) this.counts.enqueued[reason]++;
    if (!error && !draft) return void this.#unconfirmedIndexes.delete(inputIndex);
    const update = async (): Promise<void> => {
      const message = draft && this.#findChangedMessage(job, draft);
      if (error || message) {
        await this.repository.updateJob(this.lease.set.id, job.key, (current) => {
          if (current.sendNumber !== job.sendNumber) return undefined;
          const next = message ? { ...current, message } : current;
          return error && current.status === "pending" && !current.claim ? markMissing(next, error.message) : next;
        });
      }
      this.#unconfirmedIndexes.delete(inputIndex);
    };
    // After a failure the input stays unconfirmed, which also makes the next send enqueue it.
    this.writes.track(update).catch(() => {});
  }

  #findChangedMessage(job: JobRecord, draft: Draft<T>): JobInput["message"] {
    try {
      return this.settings.inputFactory.findChangedMessage(job, draft);
    } catch {
      // The hook has made the message invalid.
      return {};
    }
  }

  /** The records themselves show which keys this send has seen, so its memory does not grow with them. */
  async #write(
    { body, inputIndex, options }: RecordedInput<T>,
    key: string,
    input: JobInput,
    runAtMs: number,
  ): Promise<RecordedInput<T> | undefined> {
    const { repository, settings } = this;
    const { set, sendNumber } = this.lease;
    let decision!: EnqueueDecision;
    const change = (stored: JobRecord | undefined): JobRecord | undefined => {
      // Either an earlier input has the key, or the response to this input's write was lost.
      if (stored?.sendNumber === sendNumber) return undefined;
      decision = decideEnqueue(stored, input.bodyHash, set, settings.lostBeforeMs);
      if (decision.kind !== "enqueue") return undefined;
      const releasedAt = repository.clock.epochMs();
      const dueAt = Math.max(releasedAt + (Number(options?.delaySeconds) || 0) * 1000, runAtMs);
      return {
        key,
        status: "pending",
        index: stored?.index ?? sendNumber * MAX_INPUTS_PER_SEND + inputIndex,
        expiresAt: repository.computeExpiry(dueAt),
        ...input,
        generation: decision.generation,
        sendNumber,
        inputIndex,
        queueUrl: settings.queueUrl,
        releasedAt,
        dueAt,
        attemptCount: stored?.attemptCount ?? 0,
        // The partial output of a cancelled job may have been removed.
        checkpoint: decision.reason === "cancelled" ? undefined : stored?.checkpoint,
      };
    };
    this.#unconfirmedIndexes.add(inputIndex);
    this.writes.increment();
    let job: JobRecord;
    try {
      job = (await repository.store.update(this.#collection, key, change)) as JobRecord;
    } finally {
      this.writes.decrement();
    }

    const isDuplicate = job.sendNumber === sendNumber && job.inputIndex !== inputIndex;
    if (!isDuplicate && decision.kind === "enqueue") {
      this.hasEnqueued = true;
      this.latestDueAt = Math.max(this.latestDueAt, job.dueAt);
      return { body, inputIndex, options, job, reason: decision.reason };
    }
    this.#unconfirmedIndexes.delete(inputIndex);
    const reject = (message: string) => ({ body, inputIndex, options, error: new RangeError(message) });
    if (isDuplicate && job.bodyHash !== input.bodyHash)
      return reject(formatInputConflict(key, `inputs ${job.inputIndex} and ${inputIndex}`));
    if (isDuplicate) this.counts.skipped.duplicate++;
    else if (decision.kind === "skip") this.counts.skipped[decision.status]++;
    else if (decision.kind === "conflict") return reject(formatConflict(key, decision.status));
    return undefined;
  }
}
