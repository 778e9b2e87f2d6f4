import type { RawMessage } from "../client/api.js";
import type { SqsError } from "../client/errors.js";
import type { JobExecution } from "../job/job-execution.js";
import type { MessageHandle } from "../job/message-handle.js";
import type { DecodedMessage } from "../message/decode.js";
import { pickState } from "../message/state.js";
import type { Lease } from "../receive/lease.js";
import type { LeaseManager } from "../receive/lease-manager.js";
import type { ReceiveBuffer } from "../receive/receive-buffer.js";
import type { Clock } from "../util/clock.js";

/** The parts of a consumer that all its messages share. */
export interface InFlightContext<T> {
  readonly clock: Clock;
  readonly leases: LeaseManager;
  readonly buffer: ReceiveBuffer<InFlightMessage<T>>;
  /** Whether a listener may need the content of a message whose delete is pending. */
  retainsContent(): boolean;
  /** Decodes a message that has returned to the buffer. */
  classify(message: InFlightMessage<T>): void;
  onSuspend(): void;
  /** The message no longer runs or waits for a slot. */
  onInactive(message: InFlightMessage<T>): void;
}

/** A worker's `MessageHandle`: a message under a lease, from its receive until SQS confirms its delete or release. */
export class InFlightMessage<T> implements MessageHandle<T> {
  decoded: DecodedMessage<T> | undefined;
  /** Set while a schema validates the body. */
  pendingDecode: Promise<DecodedMessage<T>> | undefined;
  execution: JobExecution<T> | undefined;
  newCheckpoint: string | undefined;
  isAlone = false;
  holdCount = 0;
  heldFailureCount = 0;
  wasBlocked = false;
  readyAtMs = Number.POSITIVE_INFINITY;
  setIndex = 0;

  constructor(
    public raw: RawMessage,
    readonly lease: Lease,
    private readonly context: InFlightContext<T>,
  ) {}

  get isHeld(): boolean {
    return this.context.leases.isHeld(this.lease);
  }

  get maxDelaySeconds(): number {
    return this.lease.getRemainingSeconds(this.context.clock.monotonicMs());
  }

  get successor(): InFlightMessage<T> | undefined {
    return this.context.buffer.getSuccessor(this);
  }

  delete(onError: (handle: MessageHandle, error: SqsError) => void, onDeleted?: () => unknown): void {
    if (this.context.buffer.isFifo) this.lease.onRetrying = this.#suspendGroup.bind(this);
    this.context.leases.delete(this.lease, (error) => {
      this.context.buffer.remove(this, !error);
      if (error) onError(this, error);
      else onDeleted?.();
    });
    this.context.onInactive(this);
    this.#dropContent();
  }

  release(delaySeconds: number): void {
    this.context.buffer.remove(this, false);
    this.context.leases.release(this.lease, delaySeconds);
    this.context.onInactive(this);
    this.#dropContent();
  }

  abandon(): void {
    this.context.leases.abandon(this.lease);
  }

  suspend(): void {
    this.holdCount++;
    this.context.onInactive(this);
    this.#suspendGroup();
  }

  #suspendGroup(): void {
    this.context.buffer.suspend(this);
    this.context.onSuspend();
  }

  rerun(isAlone: boolean): void {
    this.isAlone ||= isAlone;
    // Decoded again, because the handler may have modified the body.
    this.decoded = undefined;
    this.context.buffer.restore(this);
    this.context.classify(this);
  }

  /** Frees the body, because thousands of settled messages can wait for SQS's confirmation. */
  #dropContent(): void {
    if (this.context.retainsContent()) return;
    const { ReceiptHandle, Attributes } = this.raw;
    const MessageAttributes = pickState(this.raw);
    this.raw = { MessageId: this.raw.MessageId, ReceiptHandle, Attributes, MessageAttributes, Body: "", MD5OfBody: "" };
    this.decoded = undefined;
  }
}
