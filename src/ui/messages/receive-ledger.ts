import { MAX_RETAINED_MESSAGES } from "../../queue/scan/limits.js";
import type { ReturnReport } from "../../queue/scan/scan.js";

/** The remaining receives of the messages of one queue that scans released without a requeue, loaded or not. */
export class ReceiveLedger {
  readonly #remainingById = new Map<string, number>();

  countWithRemaining(receiveCount: number): number {
    return [...this.#remainingById.values()].filter((remaining) => remaining === receiveCount).length;
  }

  /** `isRequeueable` means that an earlier entry may since have been requeued, which restores its receives. */
  record({ remainingReceives }: ReturnReport, isRequeueable: boolean): void {
    const isFull = this.#remainingById.size > MAX_RETAINED_MESSAGES;
    // SQS dead-letters a message with no receive left when a scan reaches it.
    for (const [id, remaining] of this.#remainingById)
      if (remaining === 0 || isRequeueable || isFull) this.#remainingById.delete(id);
    for (const [id, remaining] of remainingReceives) this.#remainingById.set(id, remaining);
  }

  deleteMessages(ids: Iterable<string>): void {
    for (const id of ids) this.#remainingById.delete(id);
  }
}
