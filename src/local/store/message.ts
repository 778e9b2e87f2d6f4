import type { ListNode } from "./linked-list.js";
import type { HeapEntry } from "./min-heap.js";

export interface Attribute {
  readonly name: string;
  readonly dataType: string;
  readonly value: string | Buffer;
}

/** Shared by all messages without attributes, to save memory. */
export const NO_ATTRIBUTES: readonly Attribute[] = [];

/** The message fields that the sender provides. */
export interface Payload {
  readonly body: string;
  readonly bodyMd5: string;
  readonly attributes: readonly Attribute[];
  readonly traceHeader: string | undefined;
  readonly groupId: string | undefined;
  readonly deduplicationId: string | undefined;
}

/** The immutable fields of a message. */
export interface Content extends Payload {
  readonly id: string;
  readonly sentEpochMs: number;
  readonly sequenceNumber: string | undefined;
  /** For a dead letter, the name of its source queue. */
  readonly deadLetterSource: string | undefined;
}

export type SendResult = Pick<Content, "id" | "sequenceNumber">;

/** One receive of one message. */
export interface Delivery {
  readonly message: StoredMessage;
  readonly receipt: string;
  readonly receiveCount: number;
}

/** A message and its delivery state in one queue. */
export class StoredMessage {
  state: "delayed" | "visible" | "inFlight" = "visible";
  receiveCount = 0;
  firstReceivedEpochMs: number | undefined;
  /** The arrival time of the request that last received it from this queue. */
  receivedAtMs: number | undefined;
  /** The ReceiveRequestAttemptId of that request, on a FIFO queue. */
  attemptId: string | undefined;
  isDuplicate = false;
  /** The size of its journal record; 0 if it has none, or if the record is stale. */
  journalBytes = 0;

  // References into the queue's collections, for removal without a search.
  arrivalNode: ListNode<StoredMessage> | undefined;
  orderNode: ListNode<StoredMessage> | undefined;
  visibilityEntry: HeapEntry<StoredMessage> | undefined;

  constructor(
    /** Unique in its queue, unlike the id, which a duplicate shares. */
    readonly serial: number,
    readonly content: Content,
    readonly retentionStartMs: number,
  ) {}
}
