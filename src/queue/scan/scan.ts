import type { RawMessage } from "../../client/api.js";
import type { QueueDescription } from "../../client/description.js";
import { isAccessDenied, type SqsError } from "../../client/errors.js";
import { MAX_MESSAGE_BYTES } from "../../client/limits.js";
import type { QueueClient } from "../../client/queue-client.js";
import type { MessageCodec } from "../../message/codec.js";
import type { Message } from "../../message/message.js";
import { getState } from "../../message/state.js";
import { LeaseManager } from "../../receive/lease-manager.js";
import { computePollSize, type Delivery, estimateMessageBytes, Poller } from "../../receive/poller.js";
import { QueueAttributeCache } from "../../receive/queue-attribute-cache.js";
import type { RequestKind, RequestPolicy } from "../../receive/request-policy.js";
import { invokeSafely } from "../../util/callbacks.js";
import type { Clock } from "../../util/clock.js";
import { sumBy } from "../../util/collections.js";
import { formatCount } from "../../util/format.js";
import { Notifier } from "../../util/notifier.js";
import { createOptionError } from "../../util/options.js";
import { yieldToEventLoop } from "../../util/timers.js";
import { formatRedrivePolicy, getSourceQueueName } from "../dead-letters.js";
import { Requeuer } from "../send/requeuer.js";
import { MAX_RETAINED_MESSAGES } from "./limits.js";
import { groupByOrder, MessageSelector, type ScannedMessage } from "./message-selector.js";
import { RetainedMessages } from "./retained-messages.js";
import type { Selection } from "./selection.js";
import { SourceCounter } from "./sources.js";

const VISIBILITY_SECONDS = 60;
/** An empty response can be false. A pass ends after this many consecutive ones, over at least `MIN_IDLE_MS`. */
const EMPTY_POLLS_TO_END = 8;
const MIN_IDLE_MS = 1000;
/** If capacity allows only one or two concurrent polls, a pass ends after this idle time. */
const MAX_IDLE_MS = 4500;
/** The idle time after which extra polls are opened to confirm that the queue is empty. */
const CONFIRM_AFTER_MS = 250;
const MAX_IN_PROGRESS = 2000;
/** Limits received, unprocessed messages, including open polls. */
const MAX_IN_PROGRESS_BYTES = 10 * MAX_MESSAGE_BYTES;
/**
 * Open polls may return larger messages than estimated. Above this limit, they are returned to the queue once, and the
 * scan continues with polls that are small enough for them.
 */
const OVERFLOW_BYTES = 3 * MAX_IN_PROGRESS_BYTES;

/** The part of `Queue` that a scan uses. */
export interface ScanSource<T> {
  readonly queueClient: QueueClient;
  readonly codec: Pick<MessageCodec<T>, "decoder" | "format" | "envelope">;
  /** Called at the end of every scan, even one that fails. By default, the warnings are logged. */
  readonly onScanEnd?: ((report: ReturnReport) => void) | undefined;
}

/** The problems that a scan had in returning messages to the queue. */
export interface ReturnReport {
  warnings: string[];
  /** By job ID, the remaining receives of each message that needed a requeue and was released instead. */
  remainingReceives: ReadonlyMap<string, number>;
}

export interface ScanPlan<T> {
  selection: Selection<T>;
  /** Default: every message is in scope. */
  isInScope?(message: Message<T>): Promise<boolean>;
  /** Processes the selected messages of one poll, and resolves to those that it completed. */
  visit(selected: ScannedMessage<T>[]): Promise<ScannedMessage<T>[]>;
  /** Whether completed messages are deleted. */
  shouldDelete: boolean;
  /** Set if `visit` copies the messages, so that a failed delete leaves a duplicate. */
  copies?: { getUnconfirmedIds(): string[] };
  onProgress?(completedCount: number, scannedCount: number): unknown;
  signal?: AbortSignal | undefined;
}

/**
 * Receives each visible message once, for `peek`, `flush` and `redrive`. A message that is not deleted stays leased
 * until `close`, so its receive count increases by only 1.
 */
export class Scan<T> implements RequestPolicy {
  readonly changes = new Notifier();
  readonly selector: MessageSelector<T>;
  readonly retained: RetainedMessages;
  readonly sourceCounter = new SourceCounter();
  /** The completed messages whose delete failed. */
  readonly undeletedIds: string[] = [];
  completedCount = 0;
  unreleasedCount = 0;
  /** The number of polls that SQS may have served without the response arriving. */
  lostResponseCount = 0;
  readonly #clock: Clock;
  readonly #leases: LeaseManager;
  readonly #attributes: QueueAttributeCache;
  readonly #poller: Poller;
  readonly #stopController = new AbortController();
  /** Aborted by `stop` or by `plan.signal`. */
  readonly stopSignal: AbortSignal;
  readonly #visibilityErrors = new WeakSet<SqsError>();
  #releaseError: SqsError | undefined;
  #failure: { error: unknown } | undefined;
  #isFailing = false;
  #inProgressCount = 0;
  #inProgressBytes = 0;
  /** The part of `#inProgressBytes` that `plan.visit` has. A redrive uploads it over the link that the polls use. */
  #visitingBytes = 0;
  #visitingCount = 0;
  #visitedCount = 0;
  /** The job IDs of the messages that exceeded `OVERFLOW_BYTES`, until they are received again. */
  readonly #overflowedIds = new Set<string>();
  #overflowMessageBytes = 0;
  /** The polls since the last new message. */
  #idle = { sinceMs: 0, pollCount: 0, emptyCount: 0 };

  constructor(
    private readonly source: ScanSource<T>,
    private readonly plan: ScanPlan<T>,
  ) {
    this.#clock = source.queueClient.client.clock;
    this.stopSignal = AbortSignal.any([this.#stopController.signal, ...(plan.signal ? [plan.signal] : [])]);
    this.#leases = new LeaseManager(source.queueClient, this);
    this.#poller = new Poller(source.queueClient, this.#leases, this);
    this.#leases.flushImmediately();
    this.#attributes = new QueueAttributeCache(source.queueClient);
    const isCorrupt = (raw: RawMessage): boolean => source.codec.decoder.isCorrupt(raw);
    this.retained = new RetainedMessages(this.#leases, new Requeuer(source.queueClient, this.#attributes, isCorrupt));
    this.selector = new MessageSelector(plan.selection, source.queueClient.isFifo);
  }

  get retainCapacity(): number {
    return MAX_RETAINED_MESSAGES - this.retained.count;
  }

  shouldRetry(error: SqsError, attempts: number): boolean {
    const { client, isFifo } = this.source.queueClient;
    const canRetry = error.retryable && attempts < client.retry.maxAttempts;
    // Only a release gets here with such an error. On a standard queue, one that may have been applied is not retried.
    if (this.#visibilityErrors.has(error) && (!canRetry || (error.maybeApplied && !isFifo))) {
      this.unreleasedCount++;
      this.#releaseError = error;
    }
    return canRetry;
  }

  recordResult(kind: RequestKind, error: SqsError | undefined): void {
    if (kind === "changeVisibility" && error) this.#visibilityErrors.add(error);
    if (kind !== "receive") return;
    this.#isFailing = error !== undefined;
    if (error?.maybeApplied) this.lostResponseCount++;
  }

  /** Call before the first pass. `description` is undefined if access to it is denied. */
  start(description: QueueDescription | undefined): void {
    this.#attributes.description = description;
    const { name, isFifo } = this.source.queueClient;
    const { selection, shouldDelete } = this.plan;
    if (!isFifo || !description?.redrivePolicy || selection.force || (shouldDelete && !selection.filter)) return;
    const policy = formatRedrivePolicy(name, description.redrivePolicy);
    const rule = `must be true for this scan, which uses a receive of each message: ${policy}, and a FIFO message cannot be requeued`;
    throw createOptionError({ option: "force", rule });
  }

  /** Stops polling and processing. Pending deletes still complete. With `failure`, `runPass` rejects with its error. */
  stop(failure?: { error: unknown }): void {
    this.#failure ??= failure;
    this.#stopController.abort();
    this.changes.notify();
  }

  /** Polls until the queue is empty or `plan.signal` aborts. It can be called again. */
  async runPass(): Promise<void> {
    this.#resetIdle();
    while (!this.#isStopped() && !this.#isDone()) {
      this.#openPolls();
      const cancel = this.#clock.after(CONFIRM_AFTER_MS, this.changes.notify);
      await this.changes.waitForNotification();
      cancel();
    }
    await this.changes.waitUntil(() => this.#poller.openPollCount + this.#inProgressCount === 0);
    if (this.#failure) throw this.#failure.error;
  }

  /** Returns the retained messages to the queue. A failed release only delays its message. */
  async close(): Promise<void> {
    await this.retained.returnAll();
    await this.changes.waitUntil(() => this.#leases.size === 0);
    this.#leases.close();
    const warnings = this.retained.formatWarnings();
    if (this.#releaseError)
      warnings.push(
        `Could not release ${formatCount(this.unreleasedCount, "message")}, which may stay invisible for a minute or more. ${this.#releaseError.message}`,
      );
    if (this.source.onScanEnd) this.source.onScanEnd({ warnings, remainingReceives: this.retained.remainingReceives });
    else for (const warning of warnings) this.source.queueClient.client.log.write("warn", warning);
  }

  readonly #isStopped = (): boolean => this.stopSignal.aborted;

  #isDone(): boolean {
    const { sinceMs, emptyCount } = this.#idle;
    const idleMs = this.#clock.monotonicMs() - sinceMs;
    const isEmpty =
      emptyCount >= EMPTY_POLLS_TO_END
        ? idleMs >= MIN_IDLE_MS
        : emptyCount >= EMPTY_POLLS_TO_END / 2 && idleMs >= MAX_IDLE_MS;
    return this.#inProgressCount === 0 && (isEmpty || this.selector.remainingCount === 0 || this.retainCapacity <= 0);
  }

  #openPolls(): void {
    for (let maxMessages = this.#computePollSize(); maxMessages > 0; maxMessages = this.#computePollSize()) {
      const idle = this.#idle;
      idle.pollCount++;
      const retrySignal = this.stopSignal;
      const request = { maxMessages, visibilitySeconds: VISIBILITY_SECONDS, maxWaitSeconds: 1, retrySignal };
      void this.#poller.poll(request, async ({ deliveries, error, hasResponse, isExhausted }) => {
        if (hasResponse && !(await this.#processDeliveries(deliveries))) idle.emptyCount++;
        if (!hasResponse) idle.pollCount--;
        if (isExhausted) this.stop({ error });
        this.changes.notify();
      });
    }
  }

  #computePollSize(): number {
    const poller = this.#poller;
    if ((this.#isFailing && poller.openPollCount > 0) || this.#inProgressBytes > MAX_IN_PROGRESS_BYTES) return 0;
    const { sinceMs, pollCount, emptyCount } = this.#idle;
    const limit =
      Math.min(this.selector.receiveLimit, this.retainCapacity) - this.#inProgressCount - poller.requestedCount;
    const isIdle = this.#inProgressCount === 0 && this.#clock.monotonicMs() - sinceMs >= CONFIRM_AFTER_MS;
    // A poll for 1 message is enough to detect that the queue is not empty.
    if (isIdle && pollCount < EMPTY_POLLS_TO_END && poller.openPollCount + emptyCount > 0) return Math.min(1, limit);
    // More polls would only delay the end.
    if (isIdle && pollCount >= EMPTY_POLLS_TO_END && emptyCount < pollCount) return 0;
    const overflowBytes = this.#overflowedIds.size > 0 ? this.#overflowMessageBytes : 0;
    const messageBytes = Math.max(poller.concurrency.messageBytes, overflowBytes);
    const countWithinBytes = Math.max(1, Math.floor(MAX_IN_PROGRESS_BYTES / messageBytes));
    const reservedCount = this.#inProgressCount + poller.requestedCount;
    const capacity = Math.min(limit, Math.min(MAX_IN_PROGRESS, countWithinBytes) - reservedCount);
    return capacity < 1 ? 0 : computePollSize(poller.getSnapshot(), capacity);
  }

  /** Resolves to whether any delivery was new and in scope. Never rejects. */
  async #processDeliveries(deliveries: Delivery[]): Promise<boolean> {
    const wasOverflowed =
      this.#overflowedIds.size > 0 &&
      deliveries.filter(({ raw }) => this.#overflowedIds.delete(getState(raw).id)).length > 0;
    if (deliveries.length > 0 && this.#inProgressBytes > OVERFLOW_BYTES && !wasOverflowed) {
      await Promise.all(deliveries.map((delivery) => this.#returnOverflow(delivery)));
      return true;
    }
    const bytes = sumBy(deliveries, ({ raw }) => estimateMessageBytes(raw));
    this.#inProgressCount += deliveries.length;
    this.#inProgressBytes += bytes;
    let scanned: ScannedMessage<T>[] = [];
    try {
      scanned = await this.#decodeNew(deliveries);
      const selected = await this.selector.select(scanned, this.#isStopped);
      if (selected.length > 0) await this.#visit(selected);
    } catch (error) {
      this.stop({ error });
    }
    for (const { lease, message } of scanned) if (lease.state === "held") this.selector.recordRetained(message);
    await Promise.all(deliveries.map((delivery) => delivery.lease.state === "held" && this.retained.add(delivery)));
    this.#inProgressCount -= deliveries.length;
    this.#inProgressBytes -= bytes;
    if (scanned.length === 0) return false;
    // Reset after processing: a slow `visit` is not idle time, and a FIFO group is unblocked only by its deletes.
    this.#resetIdle();
    invokeSafely(
      "onProgress",
      () => this.plan.onProgress?.(this.completedCount, this.selector.scannedCount),
      this.source.queueClient.client.log,
    );
    return true;
  }

  #returnOverflow(delivery: Delivery): Promise<void> {
    this.#overflowedIds.add(getState(delivery.raw).id);
    this.#overflowMessageBytes = Math.max(this.#overflowMessageBytes, estimateMessageBytes(delivery.raw));
    return this.retained.returnNow(delivery);
  }

  async #decodeNew(deliveries: Delivery[]): Promise<ScannedMessage<T>[]> {
    const unseen = deliveries.filter(({ raw }) => !this.retained.has(raw));
    const messages = await Promise.all(unseen.map(({ raw }) => this.source.codec.decoder.decode(raw)));
    const scanned: ScannedMessage<T>[] = [];
    for (const [index, { raw, lease }] of unseen.entries()) {
      const message = messages[index] as Message<T>;
      if ((await this.plan.isInScope?.(message)) ?? true) scanned.push({ raw, lease, message, isBlocked: false });
    }
    return scanned;
  }

  async #visit(selected: ScannedMessage<T>[]): Promise<void> {
    // Many polls can arrive here together, and each must see whether an earlier one has failed.
    await yieldToEventLoop();
    const groups = groupByOrder(selected, this.source.queueClient.isFifo);
    while (groups.length > 0 && !this.#isStopped()) {
      const capacity = this.#visitCapacity;
      await (capacity > 0 ? this.#visitBatch(groups.splice(0, capacity).flat()) : this.changes.waitForNotification());
    }
  }

  /** Each copy becomes a duplicate if its delete is denied, so their limit starts at 1 and doubles with each round. */
  get #visitCapacity(): number {
    if (this.#visitingBytes > MAX_IN_PROGRESS_BYTES / 2) return 0;
    const isLimited = this.plan.copies && this.plan.shouldDelete;
    return isLimited ? Math.max(1, this.#visitedCount) - this.#visitingCount : Number.POSITIVE_INFINITY;
  }

  async #visitBatch(selected: ScannedMessage<T>[]): Promise<void> {
    const bytes = sumBy(selected, ({ raw }) => estimateMessageBytes(raw));
    this.#visitingBytes += bytes;
    this.#visitingCount += selected.length;
    try {
      await Promise.all((await this.plan.visit(selected)).map((completed) => this.#complete(completed)));
    } catch (error) {
      this.stop({ error });
    }
    this.#visitingBytes -= bytes;
    this.#visitingCount -= selected.length;
    this.#visitedCount += selected.length;
    this.changes.notify();
  }

  async #complete({ lease, message }: ScannedMessage<T>): Promise<void> {
    const error = this.plan.shouldDelete && (await new Promise((resolve) => this.#leases.delete(lease, resolve)));
    if (error) {
      this.undeletedIds.push(message.id);
      // The failed delete has ended the lease, and the message would stay invisible to the flush that removes it.
      if (isAccessDenied(error)) this.#leases.release(this.#leases.acquire(lease.receipt, lease.timing));
      return this.stop({ error });
    }
    this.completedCount++;
    this.sourceCounter.add(getSourceQueueName(message));
  }

  #resetIdle(): void {
    this.#idle = { sinceMs: this.#clock.monotonicMs(), pollCount: 0, emptyCount: 0 };
  }
}
