import { parseAddress } from "../../client/address.js";
import type { CallOptions } from "../../client/client.js";
import { describeQueue } from "../../client/description.js";
import type { QueueClient } from "../../client/queue-client.js";
import { resolveDeadLetterTarget } from "../../job/dead-letter-target.js";
import type { Message } from "../../message/message.js";
import { hasSource, mayBeShared } from "../../queue/dead-letters.js";
import { Queue } from "../../queue/queue.js";
import { DeadLetterCounter } from "../../queue/stats/dead-letter-counter.js";
import { createOptionError } from "../../util/options.js";

/** Counts the dead letters of some source queues in one dead-letter queue, which other queues may share. */
export class DeadLetterMonitor {
  /** Undefined while the queue has been empty. */
  mayBeShared: boolean | undefined;
  readonly #counter: DeadLetterCounter;
  /** The result of `scan`. A message with no source, or one that the scan could not receive, is not foreign. */
  #scanned: { ownCount: number; foreignCount: number; unreadCount: number } | undefined;

  /** Returns one monitor for each dead-letter queue of `sources`, and for `deadLetter`. False means none at all. */
  static async createAll(
    sources: QueueClient[],
    deadLetter: string | false | undefined,
    lagMs: number,
  ): Promise<DeadLetterMonitor[]> {
    const targetsByArn = new Map<string, QueueClient>();
    const sourceArns: string[] = [];
    for (const source of sources) {
      const { arn, redrivePolicy } = await describeQueue(source);
      sourceArns.push(arn);
      if (redrivePolicy && deadLetter !== false)
        targetsByArn.set(redrivePolicy.deadLetterArn, source.resolveRelatedQueue(redrivePolicy.deadLetterArn));
      const target = deadLetter && (await resolveDeadLetterTarget(source, deadLetter));
      if (target && (await target.isSameQueue(source)))
        throw createOptionError({ option: "deadLetter", rule: "must be another queue" });
      if (target) targetsByArn.set((await describeQueue(target)).arn, target);
    }
    return [...targetsByArn.values()].map((queue) => new DeadLetterMonitor(queue, sourceArns, lagMs));
  }

  private constructor(
    readonly queue: QueueClient,
    private readonly sourceArns: readonly string[],
    lagMs: number,
  ) {
    this.#counter = new DeadLetterCounter(queue, lagMs);
  }

  /** The dead letters, old ones included, that are not known to be another queue's. */
  get heldCount(): number {
    return this.#scanned?.ownCount ?? this.#counter.depth;
  }

  /** Undefined if the queue may be shared, and was not scanned. */
  get foreignCount(): number | undefined {
    return this.#scanned?.foreignCount ?? (this.mayBeShared ? undefined : 0);
  }

  /** The part of `heldCount` that may be another queue's, because its source was not read. */
  get unreadCount(): number {
    return this.#scanned?.unreadCount ?? (this.mayBeShared ? this.heldCount : 0);
  }

  /** The dead letters that arrived during the wait. */
  get newCount(): number {
    return this.foreignCount ? Math.min(this.#counter.count, this.heldCount) : this.#counter.count;
  }

  /** The part of `newCount` that count lag cannot explain. */
  get confirmedCount(): number {
    return this.#counter.confirmedCount;
  }

  /** Whether `newCount` may include other queues' dead letters. A move by SQS does not record its time. */
  get isUpperBound(): boolean {
    return this.foreignCount !== 0;
  }

  async update(options: CallOptions): Promise<void> {
    await this.#counter.update(options);
    if (this.#counter.depth > 0) this.mayBeShared ??= await mayBeShared(this.queue, this.sourceArns, options);
  }

  /** Peeks at the dead letters to read their sources, unless the queue is empty or not shared. */
  async scan(signal: AbortSignal): Promise<void> {
    if (!this.mayBeShared || this.#counter.depth === 0) return;
    const sources = this.sourceArns.map(parseAddress);
    let foreignCount = 0;
    const visit = (message: Message): void => {
      if (message.deadLetter?.source && !sources.some((source) => hasSource(message, source))) foreignCount++;
    };
    const queue = new Queue(this.queue, { format: "text", largeBodies: false });
    const { count, remaining } = await queue.peekEach(visit, { signal });
    this.#scanned = { ownCount: count + remaining - foreignCount, foreignCount, unreadCount: remaining };
  }
}
