import type { Clock } from "../util/clock.js";
import type { Attribute, StoredMessage } from "./store/message.js";

export interface LedgerEntry {
  /** The value of `clock.monotonicMs()` at the event. */
  atMs: number;
  event: "sent" | "received" | "visibilityChanged" | "deleted" | "deadLettered" | "moved" | "expired" | "purged";
  /** The queue name. For `deadLettered` and `moved`, the source queue. */
  queue: string;
  id: string;
  body: string;
  groupId?: string;
  /** Absent until the message has been received. */
  receiveCount?: number;
  /** The visibility timeout, for `received` and `visibilityChanged`. */
  seconds?: number;
  /** For `sent`, the message's delay, or else its queue's. Absent if it is 0. */
  delaySeconds?: number;
  /** For `sent`, the message attributes, if it has any. */
  attributes?: Record<string, string | number | Uint8Array>;
}

export interface Counts {
  /** Request counts by action name, including failed requests. An action with no requests has no key. */
  requests: Record<string, number>;
  sent: number;
  received: number;
  deleted: number;
  /** The number of injected faults of all types. */
  faults: number;
}

/** Counts the applied operations and, if `recordsEntries` is set, also appends each one to `entries`. */
export class Ledger {
  readonly entries: LedgerEntry[] = [];
  readonly #counts: Counts = { requests: {}, sent: 0, received: 0, deleted: 0, faults: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly recordsEntries: boolean,
  ) {}

  getCounts(): Counts {
    return { ...this.#counts, requests: { ...this.#counts.requests } };
  }

  recordRequest(action: string): void {
    this.#counts.requests[action] = (this.#counts.requests[action] ?? 0) + 1;
  }

  recordFault(): void {
    this.#counts.faults++;
  }

  /** `seconds` is the delay for `sent`, and otherwise the visibility timeout. */
  record(event: LedgerEntry["event"], queue: string, message: StoredMessage, seconds?: number): void {
    if (event === "sent" || event === "received" || event === "deleted") this.#counts[event]++;
    if (!this.recordsEntries) return;
    const { id, body, groupId, attributes } = message.content;
    const entry: LedgerEntry = { atMs: this.clock.monotonicMs(), event, queue, id, body };
    if (groupId !== undefined) entry.groupId = groupId;
    if (message.receiveCount > 0) entry.receiveCount = message.receiveCount;
    if (event === "sent") {
      if (seconds) entry.delaySeconds = seconds;
      if (attributes.length > 0) entry.attributes = Object.fromEntries(attributes.map(toAttributeEntry));
    } else if (seconds !== undefined) entry.seconds = seconds;
    this.entries.push(entry);
  }
}

/** A `Number` attribute stays a string if a conversion would change its digits. */
function toAttributeEntry({ name, dataType, value }: Attribute): [string, string | number | Uint8Array] {
  if (typeof value !== "string") return [name, new Uint8Array(value)];
  return [name, dataType.startsWith("Number") && String(Number(value)) === value ? Number(value) : value];
}
