/** Enough messages wait in memory for this much of their group's work, so that its slots are refilled without a poll. */
const HORIZON_MS = 5000;
const MAX_WAITING_COUNT = 200;
const MAX_WAITING_BYTES = 16 * 2 ** 20;
/** The other messages return at random times up to this long, so that they neither arrive together nor leave the group idle. */
const MAX_DELAY_SECONDS = 20;
const MIN_DELAY_RANGE_SECONDS = 3;
/** A poll that finds only saturated groups costs up to 4 requests: the receive, a release, and a requeue's send and delete. */
const WASTED_POLL_INTERVAL_MS = 1250;
/** This many such polls are not delayed, so that another group is soon found behind a short backlog. */
const MAX_BURST_COUNT = 24;
/** The polls that refill a group must not delay the search for other groups indefinitely. */
const MAX_THROTTLE_MS = 5000;

interface Group<Item> {
  /** The messages that are running, or wait only for a slot. */
  readonly admitted: Set<Item>;
  readonly waiting: Set<Item>;
  readonly createdAtMs: number;
  lastDurationMs: number;
}

/** Applies `concurrencyPerGroup` to the messages of one standard queue. A message that waits here needs no slot. */
export class GroupLimiter<Item> {
  waitingCount = 0;
  readonly #groups = new Map<string, Group<Item>>();
  #nextPollAtMs = Number.NEGATIVE_INFINITY;
  #maxWaitingCount = MAX_WAITING_COUNT;
  #wasLastPollWasted = false;
  /** The group of the last message that went back to the queue. */
  #overflowGroupId = "";

  constructor(private readonly limit: number) {}

  /** Set while polls find only saturated groups: when the next poll may open. A group that runs low is refilled at once. */
  get throttledUntilMs(): number | undefined {
    if (!this.#wasLastPollWasted) return undefined;
    const group = this.#groups.get(this.#overflowGroupId);
    const isLow =
      !group ||
      (group.waiting.size < this.#computeUsefulCount(group) / 2 && this.waitingCount < this.#maxWaitingCount / 2);
    return isLow ? 0 : this.#nextPollAtMs;
  }

  /** "overflow" means that `item` must go back to the queue. `messageBytes` is the usual size of a message. */
  add(item: Item, groupId: string, messageBytes: number, nowMs: number): "admitted" | "waiting" | "overflow" {
    const group = this.#groups.getOrInsertComputed(groupId, () => createGroup(nowMs));
    if (group.admitted.has(item) || group.admitted.size < this.limit) {
      group.admitted.add(item);
      return "admitted";
    }
    this.#maxWaitingCount = Math.min(MAX_WAITING_COUNT, MAX_WAITING_BYTES / messageBytes);
    if (group.waiting.size >= this.#computeUsefulCount(group) || this.waitingCount >= this.#maxWaitingCount) {
      this.#overflowGroupId = groupId;
      return "overflow";
    }
    group.waiting.add(item);
    this.waitingCount++;
    return "waiting";
  }

  /** Returns the waiting message that is admitted instead of `item`, if any. */
  remove(item: Item, groupId: string): Item | undefined {
    const group = this.#groups.get(groupId);
    if (group?.waiting.delete(item)) this.waitingCount--;
    if (!group?.admitted.delete(item)) return undefined;
    const [next] = group.waiting;
    if (next === undefined) {
      if (group.admitted.size === 0) this.#groups.delete(groupId);
      return undefined;
    }
    group.waiting.delete(next);
    this.waitingCount--;
    group.admitted.add(next);
    return next;
  }

  getWaitingItems(): Item[] {
    return [...this.#groups.values()].flatMap(({ waiting }) => [...waiting]);
  }

  recordDuration(groupId: string, durationMs: number): void {
    const group = this.#groups.get(groupId);
    if (group) group.lastDurationMs = Math.max(1, durationMs);
  }

  /** A poll is wasted if it returned a message to the queue, and had none that needs a slot. */
  recordPoll(isWasted: boolean, nowMs: number): void {
    this.#wasLastPollWasted = isWasted;
    if (!isWasted) return;
    const burstMs = MAX_BURST_COUNT * WASTED_POLL_INTERVAL_MS;
    this.#nextPollAtMs = Math.min(
      Math.max(this.#nextPollAtMs, nowMs - burstMs) + WASTED_POLL_INTERVAL_MS,
      nowMs + MAX_THROTTLE_MS,
    );
  }

  /** The range grows with the group's age, so that a short backlog does not end with a long wait for its last jobs. */
  computeDelaySeconds(groupId: string, nowMs: number): number {
    const ageSeconds = (nowMs - (this.#groups.get(groupId)?.createdAtMs ?? nowMs)) / 1000;
    return Math.ceil(Math.random() * Math.min(MAX_DELAY_SECONDS, MIN_DELAY_RANGE_SECONDS + ageSeconds));
  }

  #computeUsefulCount({ lastDurationMs }: Group<Item>): number {
    return this.limit * Math.max(1, HORIZON_MS / lastDurationMs);
  }
}

function createGroup<Item>(createdAtMs: number): Group<Item> {
  return { createdAtMs, admitted: new Set(), waiting: new Set(), lastDurationMs: Number.POSITIVE_INFINITY };
}
