import type { RawMessage } from "../client/api.js";
import type { SqsError } from "../client/errors.js";
import type { DecodedMessage } from "../message/decode.js";
import type { CheckpointText } from "../message/state.js";

/** What the processor needs of a received message. One call of `delete`, `release`, `abandon` or `rerun` settles an attempt. */
export interface MessageHandle<T = unknown> {
  readonly raw: RawMessage;
  /** Set by the owner to the result of `classify`, before the message is executed. */
  readonly decoded: DecodedMessage<T> | undefined;
  /** False once the message may have been redelivered to another consumer. */
  readonly isHeld: boolean;
  /** The remainder of SQS's 12-hour visibility limit. */
  readonly maxDelaySeconds: number;
  /** Set by the processor when the job saves a checkpoint that differs from the one that it arrived with. */
  newCheckpoint: CheckpointText | undefined;
  /** How often the job was held for another attempt under this lease. */
  readonly holdCount: number;
  /** Set by the processor: how many of those holds followed a failure. */
  heldFailureCount: number;
  /** It was received after an earlier message of its FIFO group, so none of its receives was an attempt. */
  readonly wasBlocked?: boolean;
  /** The next message of its FIFO group, if that waits under a lease. A release of this message also releases it. */
  readonly successor?: MessageHandle<T> | undefined;
  /** Later jobs of its FIFO group were received with it, and cannot run before their next receive. */
  readonly blocksLaterJobs?: boolean;
  /** It takes callbacks, because a promise for each of thousands of pending deletes costs measurable CPU. */
  delete(onError: (handle: MessageHandle, error: SqsError) => void, onDeleted?: () => Promise<void>): void;
  /** Makes the message visible again after `delaySeconds`. */
  release(delaySeconds: number): void;
  /** Lets the visibility timeout expire. */
  abandon(): void;
  /** The message is held for a later attempt, and needs no slot until then. */
  suspend(): void;
  /** Runs the job again under the same lease, which uses no receive. With `isAlone`, it joins no batch. */
  rerun(isAlone: boolean): void;
}
