import type { ReceiveBuffer } from "../receive/receive-buffer.js";
import { GroupLimiter } from "./capacity/group-limiter.js";
import type { InFlightMessage } from "./in-flight-message.js";
import type { Lifecycle } from "./shutdown/lifecycle.js";

/** Moves messages between a consumer's buffer and its `GroupLimiter`, so that only admitted ones compete for slots. */
export class GroupGate<T> {
  readonly limiter: GroupLimiter<InFlightMessage<T>>;
  #overflowCount = 0;

  constructor(
    concurrencyPerGroup: number,
    private readonly buffer: ReceiveBuffer<InFlightMessage<T>>,
    private readonly lifecycle: Lifecycle,
    private readonly release: (message: InFlightMessage<T>, delaySeconds: number) => void,
  ) {
    this.limiter = new GroupLimiter(concurrencyPerGroup);
  }

  /** Returns whether `message` stays in the buffer. `messageBytes` is the usual size of a message. */
  admit(message: InFlightMessage<T>, messageBytes: number): boolean {
    const groupId = message.raw.Attributes?.MessageGroupId;
    if (groupId === undefined) return true;
    const nowMs = this.lifecycle.clock.monotonicMs();
    const result = this.limiter.add(message, groupId, messageBytes, nowMs);
    if (result === "admitted") return true;
    this.buffer.remove(message, true);
    message.readyAtMs = nowMs;
    if (result === "waiting") return false;
    this.#overflowCount++;
    this.release(message, this.limiter.computeDelaySeconds(groupId, nowMs));
    return false;
  }

  /** Call when `message` no longer runs or waits. The next message of its group then returns to the buffer. */
  remove(message: InFlightMessage<T>): void {
    const next = this.limiter.remove(message, message.raw.Attributes?.MessageGroupId ?? "");
    if (!next) return;
    this.buffer.restore(next);
    this.buffer.markReady(next);
    this.lifecycle.changes.notify();
  }

  /** Call after the messages of a poll have passed `admit`, of which `admittedCount` need a slot. */
  recordPoll(admittedCount: number): void {
    this.limiter.recordPoll(admittedCount === 0 && this.#overflowCount > 0, this.lifecycle.clock.monotonicMs());
    this.#overflowCount = 0;
  }

  releaseWaiting(predicate: (message: InFlightMessage<T>) => boolean): void {
    for (const message of this.limiter.getWaitingItems().filter(predicate)) {
      this.remove(message);
      this.release(message, 0);
    }
  }
}
