import type { SendResult, StoredMessage } from "./message.js";

/** Is notified after each state change that must be persisted. */
export interface ChangeListener<Queue> {
  /** The queue was created, or its settings, tags or move tasks changed. */
  onQueueChanged(queue: Queue): void;
  onQueueDeleted(queue: Queue): void;
  /** Called before all messages and deduplication ids of `queue` are removed. */
  onBeforeClear(queue: Queue): void;
  /** The changes from this call until the next `onMessageAdded` are persisted atomically. */
  onMessageAdded(queue: Queue, message: StoredMessage): void;
  onVisibilityChanged(queue: Queue, message: StoredMessage): void;
  onMessageRemoved(queue: Queue, message: StoredMessage): void;
  onDeduplicationKey(queue: Queue, key: string, sendResult: SendResult, expiresAtMs: number): void;
  /** Persists all pending changes, or throws. Must be called before a change is acknowledged to a client. */
  commit(): void;
}
