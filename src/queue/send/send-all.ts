import { MAX_BYTES_IN_FLIGHT } from "../../client/batcher.js";
import { SqsError } from "../../client/errors.js";
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES } from "../../client/limits.js";
import { createNotSentError, type EncodedMessage, type Encoder, type SendOptions } from "../../message/encode.js";
import type { OutboundMessage } from "../../message/message.js";
import { assertNotPromise, invokeSafely } from "../../util/callbacks.js";
import type { Cancel, Clock } from "../../util/clock.js";
import { shareAcrossCopies } from "../../util/errors.js";
import { Notifier } from "../../util/notifier.js";
import { assertKnownKeys } from "../../util/options.js";
import { getErrorMessage } from "../../util/text.js";
import { yieldToEventLoop } from "../../util/timers.js";
import { SendPipeline } from "./send-pipeline.js";
import type { Sender } from "./sender.js";

export interface SendAllOptions<T> {
  /** Returns the options for one message. It must not be async. */
  each?: (body: T, index: number) => SendOptions | undefined;
  /** Called after each batch. Its last call has the final counts. */
  onProgress?: (progress: { sent: number; failed: number }) => void;
  /** Stops reading `bodies`. Requests in flight complete. */
  signal?: AbortSignal | undefined;
}

export interface FailedSend<T> {
  readonly index: number;
  readonly body: T;
  readonly error: SqsError;
  /** SQS may have accepted it, so resending it may create a duplicate. */
  readonly maybeSent: boolean;
}

/** Some inputs were not sent. Exactly the first `sent + failed.length` inputs were read. */
export class SendAllError<T = unknown> extends Error {
  override readonly name = "SendAllError";
  readonly sent: number;
  /** In input order. */
  declare readonly failed: readonly FailedSend<T>[];
  /** Whether `bodies` may have unread items. */
  readonly stoppedEarly: boolean;

  constructor(sent: number, failed: readonly FailedSend<T>[], stop?: { cause: unknown }) {
    const [first] = failed;
    const cause = stop ? stop.cause : first?.error;
    const prefix = stop ? "Stopped early" : `Input ${first?.index}`;
    super(`${sent} sent, ${failed.length} failed. ${prefix}: ${getErrorMessage(cause)}`, { cause });
    this.sent = sent;
    this.stoppedEarly = stop !== undefined;
    // Not enumerable, so that logging the error does not log the bodies.
    Object.defineProperty(this, "failed", { value: failed });
  }
}

shareAcrossCopies(SendAllError, "SendAllError");

export const MAX_FAILURES = 1000;
/** `SendAllError` retains each failed body, so this bounds its memory. */
const MAX_FAILED_UPLOAD_BYTES = 128 * 2 ** 20;
/** The number of batches to read beyond those in flight, so that the next ones are ready. */
const READ_AHEAD_BATCHES = 8;
const MAX_UNSETTLED_BYTES = MAX_BYTES_IN_FLIGHT + MAX_MESSAGE_BYTES;
/** Yield to the event loop after this many inputs or bytes, so that sending overlaps with encoding. */
const INPUTS_PER_TICK = 8 * MAX_BATCH_ENTRIES;
const BYTES_PER_TICK = MAX_MESSAGE_BYTES;
/** Lets an iterable that yields one item per tick still fill its batches. */
const LINGER_MS = 5;
/** After a stop, the timeout for a pending read from `bodies`. */
const LAST_READ_TIMEOUT_MS = 1000;
const PRE_REQUEST_ERROR_CODES = ["InvalidMessage", "EncodeFailed", "NotSent"];

export type BulkEncoder<T> = Pick<Encoder<T>, "encode" | "createRejectedMessage" | "runAfterSendHook" | "log">;

/** One `sendAll` call. Reads `bodies` with backpressure, and reports every input that it reads as sent or failed. */
export class BulkSend<T> {
  readonly #encoder: BulkEncoder<T>;
  readonly #pipeline: SendPipeline;
  readonly #clock: Clock;
  readonly #options: SendAllOptions<T>;
  readonly #notifier = new Notifier();
  /** Aborts when inputs already read must not be sent either. Its reason is their error. */
  readonly #abortController = new AbortController();
  readonly #failed: FailedSend<T>[] = [];
  readonly #firstFailedIndexByGroup = new Map<string, number>();
  #readCount = 0;
  #sentCount = 0;
  #reportedCount = 0;
  #unsettledBytes = 0;
  #bytesThisTick = 0;
  #failedUploadBytes = 0;
  #stop: { cause: unknown } | undefined;
  #hasReadingEnded = false;
  #cancelLastRead: Cancel | undefined;
  #endReading = (): void => {};

  constructor(encoder: BulkEncoder<T>, sender: Sender, options: SendAllOptions<T>) {
    this.#encoder = encoder;
    this.#clock = sender.queueClient.client.clock;
    this.#options = assertKnownKeys("sendAll option", options, ["each", "onProgress", "signal"]);
    this.#pipeline = new SendPipeline(sender, { lingerMs: LINGER_MS, afterBatch: () => this.#reportProgress() });
  }

  async run(bodies: Iterable<T> | AsyncIterable<T>): Promise<{ sent: number }> {
    validateBodies(bodies);
    const { signal } = this.#options;
    if (signal?.aborted) throw new SendAllError(0, [], { cause: signal.reason });
    const onAbort = (): void => this.#abort(signal?.reason);
    signal?.addEventListener("abort", onAbort);

    await new Promise<void>((resolve) => {
      this.#endReading = resolve;
      this.#readAll(bodies)
        .catch((cause) => this.#stopReading(cause))
        .then(resolve);
    });
    this.#hasReadingEnded = true;
    this.#cancelLastRead?.();
    const stop = this.#stop;
    await this.#pipeline.finish();
    await this.#notifier.waitUntil(() => this.#unsettledCount === 0);
    signal?.removeEventListener("abort", onAbort);
    // The last inputs may have failed before batching, so that `afterBatch` did not report them.
    if (this.#reportedCount < this.#readCount) this.#reportProgress();

    if (!stop && this.#failed.length === 0) return { sent: this.#sentCount };
    const failed = this.#failed.sort((a, b) => a.index - b.index);
    const abortStop = this.#abortController.signal.aborted ? this.#stop : undefined;
    throw new SendAllError(this.#sentCount, failed, stop ?? abortStop);
  }

  get #unsettledCount(): number {
    return this.#readCount - this.#sentCount - this.#failed.length;
  }

  #reportProgress(): void {
    const progress = { sent: this.#sentCount, failed: this.#failed.length };
    this.#reportedCount = progress.sent + progress.failed;
    invokeSafely("onProgress", () => this.#options.onProgress?.(progress), this.#encoder.log);
  }

  async #readAll(bodies: Iterable<T> | AsyncIterable<T>): Promise<void> {
    // Two loops, because `for await` would allocate several promises for each item of a synchronous iterable.
    if (Symbol.asyncIterator in bodies) {
      for await (const body of bodies) {
        if (this.#hasReadingEnded) return;
        this.#submit(body);
        if (this.#shouldPause()) await this.#pause();
        if (this.#stop) return;
      }
    } else {
      for (const body of bodies) {
        this.#submit(body);
        if (this.#shouldPause()) await this.#pause();
        if (this.#stop) return;
      }
    }
  }

  #shouldPause(): boolean {
    return this.#readCount % INPUTS_PER_TICK === 0 || this.#bytesThisTick >= BYTES_PER_TICK || !this.#hasCapacity();
  }

  async #pause(): Promise<void> {
    this.#bytesThisTick = 0;
    await (this.#hasCapacity() ? yieldToEventLoop() : this.#notifier.waitUntil(this.#hasCapacity));
  }

  readonly #hasCapacity = (): boolean => {
    const maxUnsettled = (this.#pipeline.maxConcurrency + READ_AHEAD_BATCHES) * MAX_BATCH_ENTRIES;
    return (
      this.#stop !== undefined || (this.#unsettledCount < maxUnsettled && this.#unsettledBytes < MAX_UNSETTLED_BYTES)
    );
  };

  #submit(body: T): void {
    const index = this.#readCount++;
    const encoded = this.#encode(body, index);
    const { entry, bytes, group, validation, upload } = encoded;
    this.#unsettledBytes += getRetainedBytes(encoded);
    this.#bytesThisTick += bytes;
    const getSkipReason = (): SqsError | undefined => this.#getSkipReason(index, group);
    const settle = (outcome: string | SqsError): void => this.#settle(index, body, encoded, outcome);
    this.#pipeline.submit({ entry, bytes, group, validation, upload, getSkipReason, settle });
  }

  #encode(body: T, index: number): EncodedMessage<T> {
    try {
      const options = assertNotPromise(this.#options.each?.(body, index), "each must not be async");
      return this.#encoder.encode(body, options, this.#abortController.signal);
    } catch (error) {
      // Its FIFO group is unknown, so any later input might be sent out of order.
      if (this.#pipeline.queueClient.isFifo) this.#stopReading(error);
      return this.#encoder.createRejectedMessage(error);
    }
  }

  #getSkipReason(index: number, group: string | undefined): SqsError | undefined {
    const { reason } = this.#abortController.signal;
    const failedIndex = group === undefined ? undefined : this.#firstFailedIndexByGroup.get(group);
    if (reason || failedIndex === undefined || failedIndex > index) return reason;
    return new SqsError(`Not sent: input ${failedIndex}, earlier in the same FIFO group, failed.`, { code: "NotSent" });
  }

  #settle(index: number, body: T, encoded: EncodedMessage<T>, outcome: string | SqsError): void {
    const { group, upload } = encoded;
    this.#unsettledBytes -= getRetainedBytes(encoded);
    this.#encoder.runAfterSendHook(encoded, outcome);
    this.#notifier.notify();
    if (typeof outcome === "string") {
      this.#sentCount++;
      return;
    }
    this.#failed.push({ index, body, error: outcome, maybeSent: outcome.maybeApplied });
    // The whole request failed after all retries, so later requests would fail too.
    if (outcome.status !== 200 && !PRE_REQUEST_ERROR_CODES.includes(outcome.code)) this.#abort(outcome);
    if (group !== undefined)
      this.#firstFailedIndexByGroup.set(group, Math.min(index, this.#firstFailedIndexByGroup.get(group) ?? index));
    this.#failedUploadBytes += upload?.bytes ?? 0;
    if (this.#failed.length === MAX_FAILURES || this.#failedUploadBytes > MAX_FAILED_UPLOAD_BYTES) {
      this.#stopReading(
        new Error(`${this.#failed.length} inputs failed. ${this.#failed[0]?.error.message}`, { cause: outcome }),
      );
    }
  }

  #abort(cause: unknown): void {
    this.#abortController.abort(
      new SqsError(`Not sent, because sendAll had stopped: ${getErrorMessage(cause)}`, { code: "NotSent", cause }),
    );
    this.#stopReading(cause);
  }

  #stopReading(cause: unknown): void {
    if (this.#stop) return;
    this.#stop = { cause };
    if (!this.#hasReadingEnded) this.#cancelLastRead = this.#clock.after(LAST_READ_TIMEOUT_MS, this.#endReading);
    this.#notifier.notify();
  }
}

function getRetainedBytes({ bytes, upload }: OutboundMessage): number {
  return bytes + (upload?.bytes ?? 0);
}

export function validateBodies(bodies: Iterable<unknown> | AsyncIterable<unknown>): void {
  if (typeof bodies !== "object" || !bodies || !(Symbol.iterator in bodies || Symbol.asyncIterator in bodies)) {
    throw new TypeError("bodies must be an array or another iterable; for one message, use send");
  }
  if (isBytes(bodies)) {
    const problem = "bodies must not be bytes or a byte stream; split the input into lines or records first";
    throw new SendAllError(0, [], { cause: createNotSentError(new TypeError(problem)) });
  }
}

/** A buffer yields single bytes, and a byte stream has arbitrary chunk boundaries, even with an encoding. */
function isBytes(bodies: object): boolean {
  return bodies instanceof Uint8Array || ("readableObjectMode" in bodies && bodies.readableObjectMode === false);
}
