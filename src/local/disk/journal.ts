import { getErrorMessage, logWarning } from "../../util/text.js";
import type { Account } from "../store/account.js";
import type { ChangeListener } from "../store/change-listener.js";
import type { SendResult, StoredMessage } from "../store/message.js";
import type { LocalQueue } from "../store/queue.js";
import { DataDirError } from "./data-dir-error.js";
import {
  getEpochOffsetMs,
  HEADER,
  type JournalRecord,
  toDeduplicationRecord,
  toMessageRecord,
  toQueueRecord,
  toStateRecord,
} from "./format.js";
import type { JournalFile } from "./journal-file.js";

/** The minimum number of stale bytes that triggers a compaction. */
const MIN_STALE_BYTES = 4 * 1024 * 1024;

/**
 * Appends an account's changes to `file`, and compacts it when half of it is stale.
 * This keeps the file size proportional to the live data, and rewrites at most one byte per byte appended.
 */
export class Journal implements ChangeListener<LocalQueue> {
  #pendingLines: string[] = [];
  /** The serialized records of the current line. */
  #lineRecords: string[] = [];
  #isFailing = false;
  #staleBytes = 0;
  #minStaleBytes = MIN_STALE_BYTES;

  constructor(
    private readonly file: JournalFile,
    private readonly account: Account,
  ) {}

  onQueueChanged(queue: LocalQueue): void {
    this.#addRecord(toQueueRecord(queue));
  }

  onQueueDeleted(queue: LocalQueue): void {
    this.#markAllStale(queue, "deleted");
  }

  onBeforeClear(queue: LocalQueue): void {
    this.#markAllStale(queue, "cleared");
  }

  onMessageAdded(queue: LocalQueue, message: StoredMessage): void {
    // At most one body per line bounds the line length, however many messages a request moves.
    this.#endLine();
    this.#lineRecords.push(serializeMessage(queue, message, getEpochOffsetMs(this.account.clock)));
  }

  onVisibilityChanged(queue: LocalQueue, message: StoredMessage): void {
    this.#addRecord(toStateRecord(queue, message, getEpochOffsetMs(this.account.clock)));
  }

  onMessageRemoved(queue: LocalQueue, message: StoredMessage): void {
    if (message.journalBytes === 0) return;
    this.#markStale(message);
    this.#addRecord({ type: "removed", queue: queue.name, serial: message.serial });
  }

  onDeduplicationKey(queue: LocalQueue, key: string, result: SendResult, expiresAtMs: number): void {
    this.#addRecord(toDeduplicationRecord(queue.name, key, result, expiresAtMs + getEpochOffsetMs(this.account.clock)));
  }

  commit(): void {
    this.#endLine();
    if (this.#pendingLines.length === 0) return;
    this.#append();
    if (this.#staleBytes < Math.max(this.#minStaleBytes, this.file.byteCount / 2)) return;
    try {
      this.rewrite();
    } catch (error) {
      // The uncompacted file is intact, so the request has succeeded.
      logWarning(`The local server failed to compact its journal: ${getErrorMessage(error)}`);
      this.#minStaleBytes = this.#staleBytes * 2;
    }
  }

  /** Replaces the file with a snapshot of the account's current state. */
  rewrite(): void {
    this.file.replace(this.#serializeSnapshot());
    this.#staleBytes = 0;
    this.#minStaleBytes = MIN_STALE_BYTES;
  }

  #append(): void {
    try {
      this.file.append(this.#pendingLines);
    } catch (error) {
      if (!this.#isFailing)
        logWarning(`The local server failed to write its journal, so requests will fail: ${getErrorMessage(error)}`);
      this.#isFailing = true;
      const message = `Cannot write the journal ${this.file.path}: ${getErrorMessage(error)}.`;
      throw new DataDirError("Unusable", this.file.path, message, { cause: error });
    }
    this.#isFailing = false;
    this.#pendingLines = [];
  }

  *#serializeSnapshot(): Iterable<string> {
    const offsetMs = getEpochOffsetMs(this.account.clock);
    yield JSON.stringify(HEADER);
    for (const queue of this.account.listQueues()) {
      yield JSON.stringify([toQueueRecord(queue)]);
      for (const message of queue.messages.values()) yield `[${serializeMessage(queue, message, offsetMs)}]`;
      for (const [key, result, expiresAtMs] of queue.recentSends.entries()) {
        yield JSON.stringify([toDeduplicationRecord(queue.name, key, result, expiresAtMs + offsetMs)]);
      }
    }
  }

  /** Adds any record but `message`. Its bytes count as stale, because it supersedes another record or expires soon. */
  #addRecord(record: JournalRecord): void {
    const text = JSON.stringify(record);
    this.#lineRecords.push(text);
    this.#staleBytes += Buffer.byteLength(text);
  }

  #markAllStale(queue: LocalQueue, type: "cleared" | "deleted"): void {
    for (const message of queue.messages.values()) this.#markStale(message);
    this.#addRecord({ type, queue: queue.name });
  }

  #markStale(message: StoredMessage): void {
    this.#staleBytes += message.journalBytes;
    message.journalBytes = 0;
  }

  #endLine(): void {
    if (this.#lineRecords.length === 0) return;
    this.#pendingLines.push(`[${this.#lineRecords.join()}]`);
    this.#lineRecords = [];
  }
}

function serializeMessage(queue: LocalQueue, message: StoredMessage, offsetMs: number): string {
  const text = JSON.stringify(toMessageRecord(queue, message, offsetMs));
  message.journalBytes = Buffer.byteLength(text);
  return text;
}
