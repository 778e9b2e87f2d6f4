import Deque from "denque";
import type { Cancel, Clock } from "../util/clock.js";
import { startIdleMeasurement } from "../util/event-loop.js";
import { setImmediate } from "../util/timers.js";
import { computeMaxConcurrentRequests } from "./http/sockets.js";
import { MAX_BATCH_ENTRIES, MAX_MESSAGE_BYTES } from "./limits.js";

/** With more, encoding and signing would delay the first requests. */
const INITIAL_CONCURRENCY = 80;
const CONCURRENCY_STEP = 8;
const MAX_CONCURRENCY = 512;
/** Keeps each request within its timeout on a slow connection. */
const INITIAL_BYTES_IN_FLIGHT = 8 * MAX_MESSAGE_BYTES;
/** Applies once `INITIAL_BYTES_IN_FLIGHT` have been sent within `FAST_TRANSFER_MS`, until a batch takes longer. */
export const MAX_BYTES_IN_FLIGHT = 16 * MAX_MESSAGE_BYTES;
const FAST_TRANSFER_MS = 1000;

export interface Batchable {
  readonly bytes?: number;
  /** Items of one group are sent in order, and never in two concurrent requests. */
  readonly group?: string | undefined;
}

export interface BatcherOptions {
  clock: Clock;
  /** How long a partial batch waits for more items. At 0, it takes only those added in the same event loop tick. */
  lingerMs?: number;
  /** Starts at the maximum concurrency. By default, concurrency increases only while it is the bottleneck. */
  skipRampUp?: boolean;
}

class GroupQueue<Item> {
  readonly items = new Deque<Item & Batchable>();
  isLocked = false;

  constructor(readonly group: string | undefined) {}
}

/** Groups items into batches, limited by count and bytes, and sends them with bounded concurrency. */
export class Batcher<Item extends object> {
  readonly #sendBatch: (batch: Item[]) => Promise<void>;
  readonly #clock: Clock;
  readonly #queues = new Map<string | undefined, GroupQueue<Item>>();
  /** The non-empty, unlocked queues. */
  readonly #readyQueues = new Deque<GroupQueue<Item>>();
  readonly #ceiling = computeMaxConcurrentRequests(MAX_CONCURRENCY, 1 / 8);
  #concurrency: number;
  #readyCount = 0;
  #lingerMs: number;
  #cancelLinger: Cancel | undefined;
  #cancelFlushTimer: Cancel | undefined;
  #isTickScheduled = false;
  #isOverdue = false;
  #inFlightCount = 0;
  #bytesInFlight = 0;
  #sentBytes = 0;
  #maxBytesInFlight = INITIAL_BYTES_IN_FLIGHT;

  /** `sendBatch` must not reject. */
  constructor(sendBatch: (batch: Item[]) => Promise<void>, options: BatcherOptions) {
    this.#sendBatch = sendBatch;
    this.#clock = options.clock;
    this.#lingerMs = options.lingerMs ?? 0;
    this.#concurrency = Math.min(options.skipRampUp ? MAX_CONCURRENCY : INITIAL_CONCURRENCY, this.#ceiling);
  }

  get maxConcurrency(): number {
    return this.#concurrency;
  }

  add(item: Item & Batchable): void {
    const queue = this.#queues.getOrInsertComputed(item.group, (group) => new GroupQueue(group));
    queue.items.push(item);
    if (queue.isLocked) return;
    if (queue.items.length === 1) this.#readyQueues.push(queue);
    this.#readyCount++;
    this.#sendReadyBatches();
  }

  /** Disables lingering, for queued and future items. */
  flushImmediately(): void {
    this.#lingerMs = 0;
    this.#sendOverdue();
  }

  /** Limits the linger time of the currently queued items to `ms`. */
  flushWithin(ms: number): void {
    // Without lingering they are sent in this tick anyway, and the timer could outlast a worker's stop.
    if (this.#readyCount > 0 && this.#lingerMs > 0) this.#cancelFlushTimer ??= this.#clock.after(ms, this.#sendOverdue);
  }

  readonly #sendOverdue = (): void => {
    this.#isOverdue = true;
    this.#sendReadyBatches();
  };

  #sendReadyBatches(): void {
    while (
      this.#readyCount >= (this.#isOverdue ? 1 : MAX_BATCH_ENTRIES) &&
      this.#inFlightCount < this.#concurrency &&
      this.#bytesInFlight < this.#maxBytesInFlight
    ) {
      void this.#sendNextBatch();
    }
    if (this.#readyCount === 0) {
      this.#cancelLinger?.();
      this.#cancelFlushTimer?.();
      this.#cancelLinger = this.#cancelFlushTimer = undefined;
      this.#isOverdue = false;
    } else if (!this.#isTickScheduled && !this.#isOverdue && !this.#cancelLinger) {
      // Most batches fill within the current tick, and so need no timer.
      this.#isTickScheduled = true;
      setImmediate(this.#startLinger);
    }
  }

  readonly #startLinger = (): void => {
    this.#isTickScheduled = false;
    if (this.#lingerMs === 0) this.#sendOverdue();
    else if (this.#readyCount > 0) this.#cancelLinger = this.#clock.after(this.#lingerMs, this.#sendOverdue);
  };

  async #sendNextBatch(): Promise<void> {
    const { batch, bytes, lockedQueues } = this.#takeBatch();
    this.#inFlightCount++;
    this.#bytesInFlight += bytes;
    const wasIdle = startIdleMeasurement();
    const [startMs, initialSentBytes] = [this.#clock.monotonicMs(), this.#sentBytes];
    await this.#sendBatch(batch);
    this.#sentBytes += bytes;
    if (this.#clock.monotonicMs() - startMs > FAST_TRANSFER_MS) this.#maxBytesInFlight = INITIAL_BYTES_IN_FLIGHT;
    else if (this.#sentBytes - initialSentBytes >= INITIAL_BYTES_IN_FLIGHT)
      this.#maxBytesInFlight = MAX_BYTES_IN_FLIGHT;
    if (this.#readyCount > 0 && wasIdle())
      this.#concurrency = Math.min(this.#ceiling, this.#concurrency + CONCURRENCY_STEP);
    // Deferred by one tick, so that resumed callers can join the next batch and immediate failures cannot busy-loop.
    setImmediate(() => {
      this.#inFlightCount--;
      this.#bytesInFlight -= bytes;
      for (const queue of lockedQueues) this.#unlock(queue);
      this.#sendReadyBatches();
    });
  }

  #takeBatch(): { batch: Item[]; bytes: number; lockedQueues: GroupQueue<Item>[] } {
    const batch: Item[] = [];
    const lockedQueues: GroupQueue<Item>[] = [];
    let bytes = 0;
    while (batch.length < MAX_BATCH_ENTRIES && this.#readyQueues.length > 0) {
      const queue = this.#readyQueues.peekFront() as GroupQueue<Item>;
      const item = queue.items.peekFront() as Item & Batchable;
      if (batch.length > 0 && bytes + (item.bytes ?? 0) > MAX_MESSAGE_BYTES) break;
      queue.items.shift();
      batch.push(item);
      bytes += item.bytes ?? 0;
      if (queue.group !== undefined && !queue.isLocked) {
        queue.isLocked = true;
        lockedQueues.push(queue);
      }
      if (queue.items.length === 0) this.#readyQueues.shift();
    }
    this.#readyCount -= batch.length;
    const headQueue = this.#readyQueues.peekFront();
    if (headQueue?.isLocked) {
      this.#readyQueues.shift();
      this.#readyCount -= headQueue.items.length;
    }
    return { batch, bytes, lockedQueues };
  }

  #unlock(queue: GroupQueue<Item>): void {
    queue.isLocked = false;
    if (queue.items.length === 0) {
      this.#queues.delete(queue.group);
      return;
    }
    this.#readyQueues.push(queue);
    this.#readyCount += queue.items.length;
    this.#isOverdue = true;
  }
}
