import type { Clock } from "../../util/clock.js";
import type { SendResult, StoredMessage } from "../store/message.js";
import type { MoveTask } from "../store/move-task.js";
import type { LocalQueue } from "../store/queue.js";

// The stored format, as docs/formats.md describes it. Every later release must be able to read it.
// Times are epoch milliseconds, because monotonic times are not comparable across processes.

export const JOURNAL_NAME = "journal.jsonl";
export const HEADER = { format: "sqs-crew-local", version: 1 } as const;

export interface QueueRecord {
  type: "queue";
  queue: string;
  attributes: Readonly<Record<string, string | undefined>>;
  tags: Record<string, string>;
  createdAt: number;
  modifiedAt: number;
  receiptPrefix: string;
  lastSerial: number;
  lastSequence: number;
  moveTasks: MoveTask[];
}

/** The message fields that receives and visibility changes update. */
export interface MessageState {
  queue: string;
  serial: number;
  state: StoredMessage["state"];
  hiddenUntil: number | undefined;
  receiveCount: number;
  firstReceivedAt: number | undefined;
  receivedAt: number | undefined;
}

type StateRecord = { type: "state" } & MessageState;

export interface MessageRecord extends MessageState {
  type: "message";
  id: string;
  body: string;
  attributes: ({ name: string; dataType: string } & ({ text: string } | { base64: string }))[];
  traceHeader: string | undefined;
  groupId: string | undefined;
  deduplicationId: string | undefined;
  sequenceNumber: string | undefined;
  deadLetterSource: string | undefined;
  sentAt: number;
  retainedFrom: number;
  isDuplicate: true | undefined;
}

export interface DeduplicationRecord extends SendResult {
  type: "deduplication";
  queue: string;
  key: string;
  until: number;
}

export type JournalRecord =
  | QueueRecord
  | MessageRecord
  | DeduplicationRecord
  | StateRecord
  | { type: "removed"; queue: string; serial: number }
  | { type: "cleared" | "deleted"; queue: string };

/** Returns the offset that converts a monotonic time to an epoch time. */
export function getEpochOffsetMs(clock: Clock): number {
  return clock.epochMs() - clock.monotonicMs();
}

export function toQueueRecord(queue: LocalQueue): QueueRecord {
  return {
    type: "queue",
    queue: queue.name,
    attributes: queue.settings.attributes,
    tags: Object.fromEntries(queue.tags),
    createdAt: queue.createdEpochMs,
    modifiedAt: queue.modifiedEpochMs,
    receiptPrefix: queue.receipts.prefix,
    lastSerial: queue.messages.lastSerial,
    lastSequence: queue.lastSequence,
    moveTasks: queue.moveTasks,
  };
}

export function toStateRecord(queue: LocalQueue, message: StoredMessage, offsetMs: number): StateRecord {
  const { serial, state, visibilityEntry, receiveCount, firstReceivedEpochMs, receivedAtMs } = message;
  return {
    type: "state",
    queue: queue.name,
    serial,
    state,
    hiddenUntil: visibilityEntry && Math.floor(visibilityEntry.dueMs + offsetMs),
    receiveCount,
    firstReceivedAt: firstReceivedEpochMs,
    receivedAt: receivedAtMs === undefined ? undefined : Math.floor(receivedAtMs + offsetMs),
  };
}

export function toMessageRecord(queue: LocalQueue, message: StoredMessage, offsetMs: number): MessageRecord {
  const { content } = message;
  return Object.assign(toStateRecord(queue, message, offsetMs) as MessageState, {
    type: "message" as const,
    id: content.id,
    body: content.body,
    attributes: content.attributes.map(({ name, dataType, value }) =>
      typeof value === "string"
        ? { name, dataType, text: value }
        : { name, dataType, base64: value.toString("base64") },
    ),
    traceHeader: content.traceHeader,
    groupId: content.groupId,
    deduplicationId: content.deduplicationId,
    sequenceNumber: content.sequenceNumber,
    deadLetterSource: content.deadLetterSource,
    sentAt: content.sentEpochMs,
    retainedFrom: Math.floor(message.retentionStartMs + offsetMs),
    isDuplicate: message.isDuplicate || undefined,
  });
}

export function toDeduplicationRecord(queue: string, key: string, result: SendResult, until: number): JournalRecord {
  const { id, sequenceNumber } = result;
  return { type: "deduplication", queue, key, id, sequenceNumber, until: Math.floor(until) };
}
