import type { Poll } from "./long-poll-manager.js";
import type { Delivery, StoredMessage } from "./message.js";

/** The results of FIFO receives that can be retried, keyed by ReceiveRequestAttemptId. */
export class ReceiveAttemptCache {
  readonly #byId = new Map<string, { deliveries: Delivery[]; expiresAtMs: number }>();

  add({ attemptId }: Poll, deliveries: Delivery[], expiresAtMs: number): void {
    if (!attemptId || deliveries.length === 0) return;
    for (const { message } of deliveries) message.attemptId = attemptId;
    this.#byId.set(attemptId, { deliveries, expiresAtMs });
  }

  find({ attemptId, arrivedAtMs }: Poll): Delivery[] | undefined {
    const attempt = attemptId ? this.#byId.get(attemptId) : undefined;
    if (!attempt || attempt.expiresAtMs <= arrivedAtMs) return undefined;
    return attempt.deliveries.every(({ message }) => message.state === "inFlight") ? attempt.deliveries : undefined;
  }

  /** A receive cannot be replayed after one of its messages is deleted, redelivered or has its visibility changed. */
  invalidate(message: StoredMessage): void {
    if (message.attemptId) this.#byId.delete(message.attemptId);
    message.attemptId = undefined;
  }
}
