import type { Cancel, Clock } from "../../util/clock.js";
import { LinkedList } from "./linked-list.js";
import type { Delivery } from "./message.js";

export interface Poll {
  readonly maxMessages: number;
  readonly waitSeconds: number;
  readonly visibilitySeconds: number;
  readonly attemptId: string | undefined;
  readonly arrivedAtMs: number;
}

interface WaitingPoll {
  readonly poll: Poll;
  finish(deliveries: Delivery[]): void;
}

/** One queue's pending long polls. As on SQS, a poll continues after its client disconnects. */
export class LongPollManager {
  readonly #waitingPolls = new LinkedList<WaitingPoll>();
  readonly #falseEmptyPolls = new LinkedList<WaitingPoll>();
  readonly #byAttemptId = new Map<string, WaitingPoll>();
  #timer: { atMs: number; cancel: Cancel } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onTimer: () => void,
  ) {}

  /** If `isFalseEmpty`, the poll is never served, and resolves with no messages after its `waitSeconds`. */
  wait(poll: Poll, isFalseEmpty: boolean): Promise<Delivery[]> {
    const polls = isFalseEmpty ? this.#falseEmptyPolls : this.#waitingPolls;
    const attemptId = isFalseEmpty ? undefined : poll.attemptId;
    // A retry supersedes the original request, which would otherwise receive the retry's messages.
    if (attemptId) this.#byAttemptId.get(attemptId)?.finish([]);
    return new Promise((resolve) => {
      const finish = (deliveries: Delivery[]): void => {
        cancelWait();
        polls.remove(node);
        if (attemptId) this.#byAttemptId.delete(attemptId);
        if (!this.#waitingPolls.first) this.setTimer(Infinity);
        resolve(deliveries);
      };
      const node = polls.append({ poll, finish });
      if (attemptId) this.#byAttemptId.set(attemptId, node.value);
      const cancelWait = this.clock.after(poll.waitSeconds * 1000, () => finish([]));
    });
  }

  /** Completes the waiting polls in arrival order, until `dequeue` returns no messages. */
  serve(dequeue: (poll: Poll) => Delivery[]): void {
    for (let next = this.#waitingPolls.first; next; next = this.#waitingPolls.first) {
      const deliveries = dequeue(next.poll);
      if (deliveries.length === 0) return;
      next.finish(deliveries);
    }
  }

  /** Schedules `onTimer` for `requestedAtMs` if a poll is waiting. Replaces the previous timer; Infinity cancels it. */
  setTimer(requestedAtMs: number): void {
    const atMs = this.#waitingPolls.first ? requestedAtMs : Infinity;
    if (atMs === (this.#timer?.atMs ?? Infinity)) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    if (atMs === Infinity) return;
    const cancel = this.clock.after(Math.ceil(atMs - this.clock.monotonicMs()), () => {
      this.#timer = undefined;
      this.onTimer();
    });
    this.#timer = { atMs, cancel };
  }

  endAll(): void {
    while (this.#falseEmptyPolls.first) this.#falseEmptyPolls.first.finish([]);
    while (this.#waitingPolls.first) this.#waitingPolls.first.finish([]);
  }
}
