import Deque from "denque";
import { sumBy } from "../util/collections.js";
import { IndexedSet } from "../util/indexed-set.js";
import type { Delivery } from "./poller.js";

export interface BufferItem extends Delivery {
  /** Undefined while the message is being decoded. */
  readonly decoded: unknown;
  /** The message joins no batch. */
  readonly isAlone: boolean;
  /** Set by `add` if the buffer has an earlier message of the same FIFO group. */
  wasBlocked: boolean;
  readyAtMs: number;
  setIndex: number;
}

export interface BufferOwner<Item> {
  getTimeMs(): number;
  /** Whether the lease of `item` has enough time remaining to start a job. */
  canStart(item: Item, nowMs: number): boolean;
  /** Returns `item` to the queue without running it. It must call `remove`. */
  release(item: Item): void;
}

/**
 * Holds the messages that wait for a slot, and enforces FIFO order. Only the first message of a group can start. The
 * next one is unblocked when the first one's delete is confirmed, because a failed delete would redeliver the first
 * after it. If the first message is settled in any other way, the rest of its group is released.
 */
export class ReceiveBuffer<Item extends BufferItem> {
  readonly #waiting = new IndexedSet<Item>();
  /** Entries that are no longer in `#waiting` are removed lazily. */
  readonly #ready = new Deque<Item>();
  /** The unsettled messages of each FIFO group, running ones included, in receive order. */
  readonly #groups = new Map<string | undefined, Item[]>();
  /** The FIFO groups whose first message cannot proceed for now, as when its delete keeps failing. */
  readonly #suspendedGroups = new Set<Item[]>();
  #groupedCount = 0;

  constructor(
    readonly isFifo: boolean,
    private readonly owner: BufferOwner<Item>,
  ) {}

  get size(): number {
    return this.#waiting.size;
  }

  get groupCount(): number {
    return this.#groups.size;
  }

  /** The messages of the suspended groups. */
  get suspendedCount(): number {
    return sumBy([...this.#suspendedGroups], ({ length }) => length);
  }

  /** Returns the counts without the suspended groups, which need no slot. */
  getActiveCounts(): { waitingCount: number; groupCount: number; blockedCount: number } {
    let [waitingCount, groupedCount] = [this.size, this.#groupedCount];
    for (const group of this.#suspendedGroups) {
      waitingCount -= group.filter((item) => this.#waiting.has(item)).length;
      groupedCount -= group.length;
    }
    const groupCount = this.#groups.size - this.#suspendedGroups.size;
    return { waitingCount, groupCount, blockedCount: groupedCount - groupCount };
  }

  get firstReadyAtMs(): number {
    while (!this.#ready.isEmpty() && !this.#waiting.has(this.#ready.peekFront() as Item)) this.#ready.shift();
    return this.#ready.peekFront()?.readyAtMs ?? Number.MAX_VALUE;
  }

  add(item: Item): void {
    this.#waiting.add(item);
    // On a standard queue, a group ID names a tenant and implies no order.
    if (!this.isFifo) return;
    const group = this.#groups.getOrInsert(getGroupId(item), []);
    // After a lost lease, the group can still contain an earlier delivery of `item`.
    item.wasBlocked = group.length > 0 && group.every(({ raw }) => raw.MessageId !== item.raw.MessageId);
    group.push(item);
    this.#groupedCount++;
  }

  /** Suspends the FIFO group of `item` until `item` is restored or removed. */
  suspend(item: Item): void {
    const group = this.#groups.get(getGroupId(item));
    if (group?.[0] === item) this.#suspendedGroups.add(group);
  }

  /** Makes a message that was taken wait again, at its position in its group. */
  restore(item: Item): void {
    this.#resume(item);
    item.readyAtMs = Number.POSITIVE_INFINITY;
    this.#waiting.add(item);
  }

  has(item: Item): boolean {
    return this.#waiting.has(item);
  }

  /** Returns the next message of the FIFO group of `item`, if it is waiting. */
  getSuccessor(item: Item): Item | undefined {
    const [successor] = this.#getSuccessors(item);
    return successor && this.#waiting.has(successor) ? successor : undefined;
  }

  /** Makes `item` available to `take`, if it is decoded and first in its group. */
  markReady(item: Item): void {
    const isFirst = !this.isFifo || this.#groups.get(getGroupId(item))?.[0] === item;
    if (!item.decoded || !isFirst || !this.#waiting.has(item)) return;
    item.readyAtMs = this.owner.getTimeMs();
    this.#ready.push(item);
  }

  /** Removes and returns the next message that can start. With `joinsBatch`, it stops at one that must run alone. */
  take(nowMs: number, joinsBatch = false): Item | undefined {
    for (let item = this.#ready.peekFront(); item; item = this.#ready.peekFront()) {
      const isWaiting = this.#waiting.has(item);
      if (isWaiting && joinsBatch && item.isAlone) return undefined;
      const canStart = isWaiting && this.owner.canStart(item, nowMs);
      if (isWaiting && !canStart && item.lease.isHeld(nowMs)) return undefined;
      this.#ready.shift();
      if (canStart && this.#waiting.delete(item)) return item;
      this.#release(item);
    }
    return undefined;
  }

  /** Whether `takeMany` can return `count` messages, or one that must run alone. */
  hasReady(count: number): boolean {
    if (this.#ready.peekFront()?.isAlone) return true;
    if (this.size < count) return false;
    let readyCount = 0;
    for (let index = 0; index < this.#ready.length && readyCount < count; index++) {
      const first = this.#ready.peekAt(index) as Item;
      if (this.#waiting.has(first)) readyCount += 1 + this.#getDecodedSuccessors(first).length;
    }
    return readyCount >= count;
  }

  /** Takes messages until `completesBatch` returns true for one. The result can hold several of one group, in order. */
  takeMany(nowMs: number, completesBatch: (item: Item) => boolean): Item[] {
    const items: Item[] = [];
    for (let first = this.take(nowMs); first; first = this.take(nowMs, true)) {
      for (const item of [first, ...this.#getDecodedSuccessors(first)]) {
        if (item !== first && (item.isAlone || !this.owner.canStart(item, nowMs))) break;
        this.#waiting.delete(item);
        items.push(item);
        if (item.isAlone || completesBatch(item)) return items;
      }
    }
    return items;
  }

  /** Removes a message from the buffer and its group. Unless `isDeleted`, its successors are released. */
  remove(item: Item, isDeleted: boolean): void {
    this.#waiting.delete(item);
    const group = this.#groups.get(getGroupId(item));
    const index = group?.indexOf(item) ?? -1;
    if (!group || index < 0) return;
    this.#resume(item);
    // After a lost lease, the successor can be the redelivery of `item`, and a release would waste that receive.
    if (!isDeleted && group[index + 1]?.raw.MessageId !== item.raw.MessageId) this.#releaseSuccessors(item);
    group.splice(index, 1);
    this.#groupedCount--;
    if (!group[0]) this.#groups.delete(getGroupId(item));
    else if (index === 0) this.markReady(group[0]);
  }

  /** Releases the waiting messages that match `predicate`, and returns whether there were any. */
  releaseWaiting(predicate: (item: Item) => boolean): boolean {
    const initialSize = this.size;
    for (const item of this.#waiting.values()) if (predicate(item)) this.#release(item);
    return this.size < initialSize;
  }

  /** `item` will be redelivered, so its successors are released to preserve the order. */
  onLeaseLost(item: Item): void {
    if (this.#waiting.has(item)) this.#release(item);
    else this.#releaseSuccessors(item);
  }

  #resume(item: Item): void {
    const group = this.#groups.get(getGroupId(item));
    if (group?.[0] === item) this.#suspendedGroups.delete(group);
  }

  #release(item: Item): void {
    if (this.#waiting.delete(item)) this.owner.release(item);
  }

  /** Runs in reverse order, so that each has no successor. Successors that run in the same batch are settled with it. */
  #releaseSuccessors(item: Item): void {
    for (const successor of this.#getSuccessors(item).reverse()) this.#release(successor);
  }

  #getSuccessors(item: Item): Item[] {
    const group = this.#groups.get(getGroupId(item));
    return group?.includes(item) ? group.slice(group.indexOf(item) + 1) : [];
  }

  #getDecodedSuccessors(item: Item): Item[] {
    const successors = this.#getSuccessors(item);
    const endIndex = successors.findIndex(({ decoded }) => !decoded);
    return endIndex < 0 ? successors : successors.slice(0, endIndex);
  }
}

function getGroupId({ raw }: Delivery): string | undefined {
  return raw.Attributes?.MessageGroupId;
}
