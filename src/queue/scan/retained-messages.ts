import type { RawMessage } from "../../client/api.js";
import { isAccessDenied, type SqsError } from "../../client/errors.js";
import { getReceiveCount, getState } from "../../message/state.js";
import type { Lease } from "../../receive/lease.js";
import type { LeaseManager } from "../../receive/lease-manager.js";
import { type Delivery, estimateMessageBytes } from "../../receive/poller.js";
import { formatCount } from "../../util/format.js";
import type { Requeuer } from "../send/requeuer.js";

/** Limits the bodies that are kept in memory for a requeue at the end of the scan. */
const MAX_RETAINED_BYTES = 32 * 2 ** 20;
/** Above that limit a message is requeued immediately, with this delay so that the scan rarely receives the copy. */
const EARLY_REQUEUE_DELAY_SECONDS = 30;

/**
 * The messages that a scan has received and leaves in the queue. Each stays leased until `returnAll`, so that it is
 * received once. One that has used half of its receives is then requeued, so that scanning never dead-letters it.
 */
export class RetainedMessages {
  /** By job ID, the remaining receives of each message that needed a requeue and was released instead. */
  readonly remainingReceives = new Map<string, number>();
  /** By message ID. `raw` is kept only for a requeue. */
  readonly #entries = new Map<string, { lease: Lease; raw: RawMessage | undefined }>();
  /** The lineages of the messages that were requeued early. */
  readonly #requeuedLineages = new Set<string>();
  #firstRequeue: Promise<SqsError | undefined> | undefined;
  #retainedBytes = 0;
  #requeueError: SqsError | undefined;
  #duplicates: { count: number; error: SqsError } | undefined;

  constructor(
    private readonly leases: LeaseManager,
    private readonly requeuer: Requeuer,
  ) {}

  get count(): number {
    return this.#entries.size + this.#requeuedLineages.size;
  }

  /** The number of released messages that SQS will dead-letter at their next receive. */
  get exhaustedCount(): number {
    return [...this.remainingReceives.values()].filter((count) => count === 0).length;
  }

  has(raw: RawMessage): boolean {
    return this.#entries.has(raw.MessageId) || this.#wasRequeued(raw);
  }

  /** Resolves when the body of `delivery` is no longer needed, or is accounted for by `MAX_RETAINED_BYTES`. */
  add(delivery: Delivery): Promise<void> | undefined {
    const { raw, lease } = delivery;
    const previous = this.#entries.get(raw.MessageId);
    if (previous) this.leases.release(previous.lease);
    this.#entries.delete(raw.MessageId);
    const isAtRisk = this.requeuer.isAtRisk(raw);
    const bytes = isAtRisk ? estimateMessageBytes(raw) : 0;
    if (this.#retainedBytes + bytes > MAX_RETAINED_BYTES) return this.#requeueEarly(delivery);
    this.#retainedBytes += bytes;
    if (this.#wasRequeued(raw)) this.#requeuedLineages.delete(getState(raw).lineage);
    this.#entries.set(raw.MessageId, { lease, raw: isAtRisk ? raw : undefined });
    return undefined;
  }

  /** Makes a message available again immediately. */
  async returnNow({ raw, lease }: { raw: RawMessage | undefined; lease: Lease }): Promise<void> {
    if (!raw || !this.requeuer.isAtRisk(raw) || !(await this.#requeue({ raw, lease }, 0))) this.leases.release(lease);
  }

  async returnAll(): Promise<void> {
    await Promise.all(this.#entries.values().map((entry) => this.returnNow(entry)));
  }

  /** Describes the requeues that failed. */
  formatWarnings(): string[] {
    const { exhaustedCount } = this;
    const atRiskCount = exhaustedCount || this.remainingReceives.size;
    const subject = `${atRiskCount > 1 ? "each of " : ""}${formatCount(atRiskCount, "scanned message")}`;
    return [
      this.#duplicates &&
        `Requeued but not deleted: ${formatCount(this.#duplicates.count, "job")}, which may run twice. ${this.#duplicates.error.message}`,
      this.#requeueError && this.requeuer.formatRisk(subject, exhaustedCount > 0, this.#requeueError),
    ].filter((warning) => warning !== undefined);
  }

  #wasRequeued(raw: RawMessage): boolean {
    return this.#requeuedLineages.size > 0 && this.#requeuedLineages.has(getState(raw).lineage);
  }

  async #requeueEarly(delivery: Delivery): Promise<void> {
    const { raw, lease } = delivery;
    const { lineage } = getState(raw);
    this.#requeuedLineages.add(lineage);
    if (await this.#requeue(delivery, EARLY_REQUEUE_DELAY_SECONDS)) return;
    this.#requeuedLineages.delete(lineage);
    this.#entries.set(raw.MessageId, { lease, raw: undefined });
  }

  /** Resolves to whether the message was replaced by a copy. If its delete fails, the job may run twice. */
  async #requeue({ raw, lease }: Delivery, delaySeconds: number): Promise<boolean> {
    // After a lost lease, another consumer may have the message.
    if (!this.leases.isHeld(lease)) return false;
    // The first requeue goes alone: if deletes are denied, each further copy would be a duplicate.
    const firstError = this.#firstRequeue && (await this.#firstRequeue);
    const requeue = isAccessDenied(firstError) ? undefined : this.#replace({ raw, lease }, delaySeconds);
    this.#firstRequeue ??= requeue;
    const error = requeue ? await requeue : firstError;
    if (!error || lease.state !== "held") return true;
    this.#requeueError ??= error;
    this.remainingReceives.set(getState(raw).id, this.requeuer.attributes.getRemainingReceives(getReceiveCount(raw)));
    return false;
  }

  /** Sends the copy and deletes the original. Resolves to the error of either. */
  async #replace({ raw, lease }: Delivery, delaySeconds: number): Promise<SqsError | undefined> {
    const sendError = await this.requeuer.requeue(raw, { cause: "release", delaySeconds });
    if (sendError) return sendError;
    const error = await new Promise<SqsError | undefined>((resolve) => this.leases.delete(lease, resolve));
    if (error) this.#duplicates = { count: (this.#duplicates?.count ?? 0) + 1, error };
    return error;
  }
}
