import type { Message } from "../../message/message.js";
import type { Delivery } from "../../receive/poller.js";
import type { Selection } from "./selection.js";

export interface ScannedMessage<T> extends Delivery {
  readonly message: Message<T>;
  /** An earlier message of its FIFO group is retained. */
  readonly isBlocked: boolean;
}

/** Splits `messages` into sequences whose order must be kept: FIFO groups, or else single messages. */
export function groupByOrder<T>(messages: ScannedMessage<T>[], isFifo: boolean): ScannedMessage<T>[][] {
  return [...Map.groupBy(messages, (scanned) => (isFifo ? scanned.message.groupId : scanned)).values()];
}

/** Applies a selection to scanned messages, and tracks the FIFO groups that have a retained message. */
export class MessageSelector<T> {
  readonly blockedGroups = new Set<string>();
  scannedCount = 0;
  selectedCount = 0;

  constructor(
    private readonly selection: Selection<T>,
    private readonly isFifo: boolean,
  ) {}

  get remainingCount(): number {
    return this.selection.max - this.selectedCount;
  }

  /** A filter may skip any number of messages. Without one, a receive past `max` would be wasted. */
  get receiveLimit(): number {
    return this.selection.filter && this.remainingCount > 0 ? Number.POSITIVE_INFINITY : this.remainingCount;
  }

  /** Applies the filter to `messages` in receive order, until `isStopped` returns true. */
  async select(messages: ScannedMessage<T>[], isStopped: () => boolean): Promise<ScannedMessage<T>[]> {
    const { filter } = this.selection;
    const selected: ScannedMessage<T>[] = [];
    for (const scanned of messages) {
      if (isStopped()) break;
      const { message } = scanned;
      const isMatch = (!filter || (await filter(message))) && this.remainingCount > 0;
      this.scannedCount++;
      if (isMatch) {
        this.selectedCount++;
        selected.push(this.blockedGroups.has(message.groupId ?? "") ? { ...scanned, isBlocked: true } : scanned);
      } else {
        this.recordRetained(message);
      }
    }
    return selected;
  }

  recordRetained({ groupId }: Message<T>): void {
    if (this.isFifo && groupId) this.blockedGroups.add(groupId);
  }
}
