import { hash } from "node:crypto";
import type { Encoder } from "../../message/encode.js";
import type { Queue } from "../../queue/queue.js";
import {
  type BulkEncoder,
  BulkSend,
  SendAllError,
  type SendAllOptions,
  validateBodies,
} from "../../queue/send/send-all.js";
import { Sender } from "../../queue/send/sender.js";
import { invokeSafely } from "../../util/callbacks.js";
import { assertKnownKeys, createOptionError } from "../../util/options.js";
import type { Repository } from "../repository.js";
import type { DecisionCounts } from "./enqueue-decision.js";
import { InputFactory, type InputOptions } from "./input-factory.js";
import { InputRecorder, type RecordedInput } from "./input-recorder.js";
import { assertSameKeySource, type JobKey } from "./keys.js";
import { findLossCutoff } from "./loss-cutoff.js";
import { encodeOnComplete, type OnComplete } from "./on-complete.js";
import { recordInputs } from "./read-ahead.js";
import { SendLease } from "./send-lease.js";

export interface JobSetSendOptions<T, Completion = OnComplete["body"]> extends Omit<SendAllOptions<T>, "onProgress"> {
  /** Identifies a job within its set, such as `(video) => video.id`. Default: a hash of the body. */
  key?: ((body: T, index: number) => JobKey) | undefined;
  /** A message that is sent, at least once, when every job has ended and the send is over. */
  onComplete?: OnComplete<Completion> | undefined;
  onProgress?: ((progress: { sent: number; failed: number; skipped: number }) => void) | undefined;
}

export interface InternalSendOptions extends InputOptions {
  readonly isRetry?: boolean;
  /** Default: "function" with `key`, and otherwise "hash". */
  readonly keySource?: string;
  /** Called if the send waits to learn whether the set's messages are gone. */
  readonly onWait?: (seconds: number) => void;
}

export interface JobSetSendResult extends DecisionCounts {
  sent: number;
}

/** Skipped inputs fill no batch, so `onProgress` is also called after this many. */
const SKIPS_PER_REPORT = 100;

/** One `sendAll` of a job set. It writes each input's record, and passes the keys that need a message to a `BulkSend`. */
export class JobSetSend<T> {
  constructor(
    private readonly repository: Repository,
    private readonly name: string,
    private readonly queue: Queue<unknown, T>,
    private readonly options: JobSetSendOptions<T>,
    private readonly internal: InternalSendOptions = {},
  ) {
    if (!queue?.queueClient)
      throw new TypeError("A job set's sendAll takes a Queue, from sqs.queue(name), and the bodies");
    assertKnownKeys("sendAll option", options, ["key", "onComplete", "each", "onProgress", "signal"]);
    if (options.key !== undefined && typeof options.key !== "function")
      throw createOptionError({ option: "key", rule: "must be a function, such as (body) => body.id" }, TypeError);
  }

  run(bodies: Iterable<T> | AsyncIterable<T>): Promise<JobSetSendResult> {
    return this.queue.queueClient.client.inFlightOperations.track(() => this.#sendUnderLease(bodies));
  }

  async #sendUnderLease(bodies: Iterable<T> | AsyncIterable<T>): Promise<JobSetSendResult> {
    const { repository, name, queue } = this;
    const { key, each, signal } = this.options;
    const { isRetry = false, keySource = key ? "function" : "hash", onWait } = this.internal;
    validateBodies(bodies);
    const queueUrl = await queue.url();
    repository.registerQueue(queue.queueClient, queueUrl);
    const onComplete = this.options.onComplete && (await encodeOnComplete(repository, name, this.options.onComplete));
    const set = isRetry ? undefined : await repository.findSet(name);
    if (set) assertSameKeySource(set, keySource);
    const lostBeforeMs = set ? await findLossCutoff(repository, set, signal, onWait) : 0;
    if (signal?.aborted) throw new SendAllError(0, [], { cause: signal.reason });

    const lease = await SendLease.acquire(repository, { name, queueUrl, onComplete, isRetry, keySource });
    const inputFactory = new InputFactory(queue.codec.format, this.internal);
    const recorder = new InputRecorder(repository, lease, { queueUrl, inputFactory, lostBeforeMs, key, each });
    lease.startRenewals(recorder);
    try {
      const { sent } = await this.#send(bodies, recorder).finally(() => recorder.writes.waitUntilIdle());
      await lease.finish(recorder);
      return { sent, ...recorder.counts };
    } catch (error) {
      await lease.interrupt(recorder);
      throw error instanceof SendAllError ? toInputError(error as SendAllError<RecordedInput<T>>) : error;
    }
  }

  async #send(bodies: Iterable<T> | AsyncIterable<T>, recorder: InputRecorder<T>): Promise<{ sent: number }> {
    const { signal, onProgress } = this.options;
    const { encoder } = this.queue.codec;
    let progress = { sent: 0, failed: 0, skipped: 0 };
    let skippedCount = 0;
    const reportProgress = ({ sent, failed }: Omit<typeof progress, "skipped"> = progress): void => {
      progress = { sent, failed, skipped: skippedCount };
      invokeSafely("onProgress", () => onProgress?.(progress), encoder.log);
    };
    const onSkip = (): void => {
      if (++skippedCount % SKIPS_PER_REPORT === 0) reportProgress();
      // `BulkSend` sees no skipped input, so it cannot stop a send that has only those.
      signal?.throwIfAborted();
    };
    const sender = new Sender(this.queue.queueClient);
    const bulkSend = new BulkSend(this.#createEncoder(recorder), sender, { signal, onProgress: reportProgress });
    try {
      return await bulkSend.run(recordInputs(bodies, recorder, onSkip));
    } finally {
      if (progress.skipped < skippedCount) reportProgress();
    }
  }

  /** Wraps the queue's encoder, to add each job's reference and to learn the outcome of its message. */
  #createEncoder(recorder: InputRecorder<T>): BulkEncoder<RecordedInput<T>> {
    const encoder: Encoder<T> = this.queue.codec.encoder;
    const inputsByMessage = new Map<object, RecordedInput<T>>();
    const wrapper: BulkEncoder<never> = {
      log: encoder.log,
      createRejectedMessage: (cause) => encoder.createRejectedMessage(cause) as never,
      encode: (input: RecordedInput<T>, _options, signal) => {
        const { body, options, job, error } = input;
        if (!job) return encoder.createRejectedMessage(error, options) as never;
        const reference = recorder.createReference(job);
        // The key deduplicates. SQS would drop another key with the same body, or a key that is sent again soon.
        const sendOptions = this.queue.isFifo
          ? { ...options, deduplicationId: hash("sha256", JSON.stringify(reference)) }
          : options;
        const encoded = encoder.encode(body, sendOptions, signal, reference);
        inputsByMessage.set(encoded, input);
        return encoded as never;
      },
      runAfterSendHook: (encoded, outcome) => {
        const input = inputsByMessage.get(encoded);
        inputsByMessage.delete(encoded);
        if (input) recorder.confirm(input, outcome, encoded.draft);
        encoder.runAfterSendHook(encoded, outcome);
      },
    };
    return wrapper as BulkEncoder<RecordedInput<T>>;
  }
}

/** Gives each failure the caller's body and index. */
function toInputError<T>({ sent, failed, stoppedEarly, cause }: SendAllError<RecordedInput<T>>): SendAllError<T> {
  const failures = failed.map(({ body: input, ...failure }) => ({
    ...failure,
    index: input.inputIndex,
    body: input.body,
  }));
  return new SendAllError(sent, failures, stoppedEarly ? { cause } : undefined);
}
