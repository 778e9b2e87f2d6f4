import type { Invoker } from "../../job/job-attempt.js";
import type { ReceiveBuffer } from "../../receive/receive-buffer.js";
import type { ConsumerSnapshot } from "../capacity/capacity-planner.js";
import type { InFlightMessage } from "../in-flight-message.js";

export const MAX_FILL_TIMEOUT_MS = 3_600_000;

export interface CallLimits {
  readonly nowMs: number;
  readonly maxJobs: number;
}

/** Groups buffered messages into handler calls: one job for each call, or a batch. */
export interface Runner<T> {
  /** The most jobs in one call. A worker has this many slots for each concurrent call. */
  readonly maxCallSize: number;
  /** How long a call waits for more messages after its first is ready. */
  readonly fillTimeoutMs: number;
  readonly invoke: Invoker<T>;
  /** Returns how many messages of `messageBytes` each fit in one call. */
  getCallSize(messageBytes: number): number;
  /** Returns how many free slots the buffered messages of `queue` need. */
  readonly countReservedSlots: (queue: ConsumerSnapshot) => number;
  /** Returns the messages of the next call, or none if it is not due. If `canFill` is false, no more will arrive. */
  take(
    buffer: ReceiveBuffer<InFlightMessage<T>>,
    limits: CallLimits,
    canFill: boolean,
    messageBytes: number,
  ): InFlightMessage<T>[];
}
