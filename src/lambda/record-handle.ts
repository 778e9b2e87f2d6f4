import type { RawMessage } from "../client/api.js";
import { type SqsError, toSqsError } from "../client/errors.js";
import type { MessageHandle } from "../job/message-handle.js";
import type { DecodedMessage } from "../message/decode.js";
import { type CheckpointText, getState } from "../message/state.js";
import type { Queue } from "../queue/queue.js";
import type { Log } from "../util/log.js";
import { getErrorMessage } from "../util/text.js";

type Settlement =
  | { kind: "delete"; onError(handle: MessageHandle, error: SqsError): void; onDeleted: (() => unknown) | undefined }
  | { kind: "release"; delaySeconds: number }
  | { kind: "abandon" };

/**
 * The `MessageHandle` of one record of an event. It only records how the processor settled the message, because the
 * requests that are needed depend on whether the function returns or throws.
 */
export class RecordHandle<T> implements MessageHandle<T> {
  /** Lambda sets the visibility timeout, and the function cannot tell when it expires. */
  readonly isHeld = true;
  decoded: DecodedMessage<T> | undefined;
  newCheckpoint: CheckpointText | undefined;
  readonly holdCount = 0;
  heldFailureCount = 0;
  blocksLaterJobs = false;
  isDeleted = false;
  #settlement: Settlement | undefined;
  #pendingRequest: Promise<void> | undefined;
  readonly #settled = Promise.withResolvers<void>();

  constructor(
    readonly raw: RawMessage,
    readonly queue: Queue<T, unknown>,
    readonly maxDelaySeconds: number,
    private readonly log: Log,
  ) {}

  /** Whether the message may be deleted: its job has succeeded, or SQS has accepted its copy. */
  get isFinished(): boolean {
    return this.#settlement?.kind === "delete";
  }

  waitUntilSettled(): Promise<void> {
    return this.#settled.promise;
  }

  delete(onError: (handle: MessageHandle, error: SqsError) => void, onDeleted?: () => unknown): void {
    this.#settlement = { kind: "delete", onError, onDeleted };
    this.#settled.resolve();
  }

  release(delaySeconds: number): void {
    this.#settlement = { kind: "release", delaySeconds };
    this.#settled.resolve();
  }

  abandon(): void {
    this.#settlement = { kind: "abandon" };
    this.#settled.resolve();
  }

  /** A function holds no message, so it has no slot to free. */
  suspend(): void {}

  /** Only a redelivery can run a job again. */
  rerun(): void {
    this.release(0);
  }

  /** With `lambdaDeletes`, the delete is left to Lambda, unless a large body must be deleted after it. It never rejects. */
  sendDelete(lambdaDeletes: boolean): Promise<void> | undefined {
    const settlement = this.#settlement;
    if (settlement?.kind !== "delete" || (lambdaDeletes && !settlement.onDeleted)) return this.#pendingRequest;
    this.#pendingRequest ??= this.queue.delete({ receipt: this.raw.ReceiptHandle }).then(
      async () => {
        this.isDeleted = true;
        await settlement.onDeleted?.();
      },
      (error) => settlement.onError(this, toSqsError(error)),
    );
    return this.#pendingRequest;
  }

  /** It never rejects. */
  async sendRelease(): Promise<void> {
    if (this.#settlement?.kind !== "release") return;
    const receipt = this.raw.ReceiptHandle;
    await this.queue.changeVisibility({ receipt }, this.#settlement.delaySeconds).catch((error) => {
      const { id } = getState(this.raw);
      const warning = `job ${id} is redelivered only after the queue's visibility timeout: ${getErrorMessage(error)}`;
      this.log.write("warn", warning, { jobId: id, queue: this.queue.name, err: error });
    });
  }
}
