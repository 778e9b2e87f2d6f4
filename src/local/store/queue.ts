import { randomUUID } from "node:crypto";
import type { Clock } from "../../util/clock.js";
import type { ConsistencyModel } from "../consistency-model.js";
import type { FaultInjector } from "../fault-injector.js";
import type { Ledger, LedgerEntry } from "../ledger.js";
import { createValueError, ServiceError } from "../service-error.js";
import type { ChangeListener } from "./change-listener.js";
import { FifoOrder, StandardOrder } from "./delivery-order.js";
import { type Depth, DepthHistory } from "./depth-history.js";
import { LongPollManager, type Poll } from "./long-poll-manager.js";
import type { Content, Delivery, Payload, SendResult, StoredMessage } from "./message.js";
import { MessageStore } from "./message-store.js";
import type { MoveTask } from "./move-task.js";
import { ReceiptCodec } from "./receipt-codec.js";
import { ReceiveAttemptCache } from "./receive-attempt-cache.js";
import { formatSequenceNumber } from "./sequence.js";
import { MAX_VISIBILITY_SECONDS, type Settings } from "./settings.js";
import { TtlMap } from "./ttl-map.js";

const MAX_IN_FLIGHT = 120_000;
const DEDUPLICATION_WINDOW_MS = 300_000;
const PURGE_COOLDOWN_MS = 60_000;

export interface QueueContext {
  readonly clock: Clock;
  readonly ledger: Ledger;
  readonly faults: FaultInjector;
  readonly consistency: ConsistencyModel;
  /** Undefined without a data directory. */
  readonly listener: ChangeListener<LocalQueue> | undefined;
  findQueue(name: string): LocalQueue | undefined;
}

/** The SQS message lifecycle. Call `processDueEvents`, which applies timeouts, before and after each request. */
export class LocalQueue {
  readonly isFifo: boolean;
  readonly messages: MessageStore;
  readonly polls: LongPollManager;
  readonly receipts = new ReceiptCodec();
  /** The results of recent FIFO sends, by deduplication key. */
  readonly recentSends: TtlMap<SendResult>;
  createdEpochMs: number;
  modifiedEpochMs: number;
  lastSequence = 0;
  tags: ReadonlyMap<string, string> = new Map();
  /** The most recent move tasks with this queue as their source, newest first. */
  moveTasks: MoveTask[] = [];

  readonly #clock: Clock;
  readonly #history: DepthHistory | undefined;
  readonly #attempts = new ReceiveAttemptCache();
  #purgedAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    readonly name: string,
    public settings: Settings,
    private readonly context: QueueContext,
  ) {
    this.isFifo = name.endsWith(".fifo");
    this.#clock = context.clock;
    this.createdEpochMs = this.modifiedEpochMs = this.#clock.epochMs();
    this.messages = new MessageStore(this.isFifo ? new FifoOrder() : new StandardOrder(context.faults));
    this.polls = new LongPollManager(this.#clock, () => this.processDueEvents());
    this.#history = context.consistency.countLagMs > 0 ? new DepthHistory(context.consistency.countLagMs) : undefined;
    this.recentSends = new TtlMap(this.#clock, DEDUPLICATION_WINDOW_MS);
  }

  get depth(): Depth {
    return this.messages.depth;
  }

  /** The depth that GetQueueAttributes reports, which lags by up to `countLagSeconds`. */
  get approximateDepth(): Depth {
    if (!this.#history) return this.depth;
    return this.#history.getDepth(this.#clock.monotonicMs() - this.context.consistency.sampleCountLagMs());
  }

  /** Removes expired messages, makes due messages visible, and delivers them to waiting polls. */
  processDueEvents(): void {
    const nowMs = this.#clock.monotonicMs();
    for (let oldest = this.messages.oldest; oldest && this.#hasExpired(oldest, nowMs); oldest = this.messages.oldest) {
      this.#remove(oldest, "expired");
    }
    // Step through the deadlines, so that the history records each change at its due time instead of at `nowMs`.
    while (this.messages.nextVisibleAtMs <= nowMs) {
      const dueMs = this.messages.nextVisibleAtMs;
      this.messages.makeNextVisible();
      this.#history?.record(dueMs, this.depth);
    }
    this.polls.serve((poll) => this.#dequeue(poll));
    this.polls.setTimer(this.messages.nextVisibleAtMs);
    this.#history?.record(nowMs, this.depth);
  }

  send(payload: Payload, delaySeconds: number): SendResult {
    if (!this.isFifo) return this.#enqueue(payload, delaySeconds);
    const key = `${this.settings.deduplicatesPerGroup ? payload.groupId : ""} ${payload.deduplicationId}`;
    const originalResult = this.recentSends.get(key);
    if (originalResult) return originalResult;
    const { id, sequenceNumber } = this.#enqueue(payload, delaySeconds);
    const sendResult = { id, sequenceNumber };
    const expiresAtMs = this.recentSends.add(key, sendResult);
    this.context.listener?.onDeduplicationKey(this, key, sendResult, expiresAtMs);
    return sendResult;
  }

  receive(poll: Poll): Delivery[] | Promise<Delivery[]> {
    if (!this.isFifo && poll.waitSeconds === 0 && this.depth.inFlight >= MAX_IN_FLIGHT) {
      throw new ServiceError("OverLimit", `The queue has reached its limit of ${MAX_IN_FLIGHT} messages in flight.`);
    }
    const cachedResult = this.#attempts.find(poll);
    if (cachedResult) {
      for (const { message } of cachedResult) this.#setInFlight(message, poll.visibilitySeconds, "visibilityChanged");
      return cachedResult;
    }
    const isFalseEmpty = this.context.consistency.shouldReturnEmpty(poll.waitSeconds);
    const deliveries = isFalseEmpty ? [] : this.#dequeue(poll);
    return deliveries.length > 0 || poll.waitSeconds === 0 ? deliveries : this.polls.wait(poll, isFalseEmpty);
  }

  delete(receipt: string): void {
    const message = this.#findByReceipt(receipt);
    if (message) this.#remove(message, "deleted");
  }

  changeVisibility(receipt: string, seconds: number): void {
    const message = this.#findByReceipt(receipt);
    if (message?.receivedAtMs === undefined) {
      const reason = "Message does not exist or is not available for visibility timeout change";
      throw createValueError("ReceiptHandle", receipt, reason);
    }
    const elapsedSeconds = (this.#clock.monotonicMs() - message.receivedAtMs) / 1000;
    // `>=`, because `elapsedSeconds` is always positive on SQS, but can be 0 with a fake clock.
    if (seconds > 0 && elapsedSeconds + seconds >= MAX_VISIBILITY_SECONDS) {
      const reason = `Total VisibilityTimeout for the message is beyond the limit [${MAX_VISIBILITY_SECONDS} seconds]`;
      throw createValueError("VisibilityTimeout", seconds, reason);
    }
    this.#attempts.invalidate(message);
    this.#setInFlight(message, seconds, "visibilityChanged");
  }

  purge(): void {
    const nowMs = this.#clock.monotonicMs();
    if (nowMs < this.#purgedAtMs + PURGE_COOLDOWN_MS) {
      const message = `Only one PurgeQueue operation on ${this.name} is allowed every 60 seconds.`;
      throw new ServiceError("PurgeQueueInProgress", message);
    }
    this.#purgedAtMs = nowMs;
    this.#clear();
  }

  /** Synchronously removes all messages and transient state. Returns the number of messages removed. */
  reset(): number {
    // A poll whose client has disconnected would receive the next test's messages.
    this.polls.endAll();
    this.processDueEvents();
    const { visible, inFlight, delayed } = this.depth;
    this.#clear();
    this.#history?.clear();
    this.#purgedAtMs = Number.NEGATIVE_INFINITY;
    return visible + inFlight + delayed;
  }

  /** Sends a visible message to `target` as a new one, as a move task does. */
  move(message: StoredMessage, target: LocalQueue): void {
    const { id, body, bodyMd5, attributes, traceHeader, groupId } = message.content;
    const deduplicationId = target.isFifo ? id : undefined;
    target.#enqueue({ body, bodyMd5, attributes, traceHeader, groupId, deduplicationId }, target.settings.delaySeconds);
    this.#remove(message, "moved");
  }

  setTags(tags: ReadonlyMap<string, string>): void {
    this.tags = tags;
    this.context.listener?.onQueueChanged(this);
  }

  configure(settings: Settings): void {
    const hasFifoDelayChanged = this.isFifo && settings.delaySeconds !== this.settings.delaySeconds;
    this.settings = settings;
    this.modifiedEpochMs = this.#clock.epochMs();
    this.context.listener?.onQueueChanged(this);
    if (!hasFifoDelayChanged) return;
    for (const message of this.messages.values()) {
      if (message.receiveCount > 0) continue;
      this.#makeInvisible(message, "delayed", message.retentionStartMs + settings.delaySeconds * 1000);
    }
  }

  #clear(): void {
    this.context.listener?.onBeforeClear(this);
    this.recentSends.clear();
    for (const message of this.messages.values()) this.#remove(message, "purged");
  }

  #enqueue(payload: Payload, delaySeconds: number): Content {
    const nowMs = this.#clock.monotonicMs();
    const content: Content = {
      id: randomUUID(),
      ...payload,
      sentEpochMs: this.#clock.epochMs(),
      sequenceNumber: this.isFifo ? formatSequenceNumber(++this.lastSequence) : undefined,
      deadLetterSource: undefined,
    };
    const message = this.messages.add(content, nowMs);
    this.context.listener?.onMessageAdded(this, message);
    this.context.ledger.record("sent", this.name, message, delaySeconds);
    if (nowMs < this.#purgedAtMs + this.context.consistency.purgeWindowMs) this.#remove(message, "purged");
    else if (delaySeconds > 0) this.#makeInvisible(message, "delayed", nowMs + delaySeconds * 1000);
    return content;
  }

  #dequeue(poll: Poll): Delivery[] {
    const nowMs = this.#clock.monotonicMs();
    const deliveries: Delivery[] = [];
    const maxMessages = this.context.consistency.sampleResponseSize(poll.maxMessages, this.depth.visible);
    while (deliveries.length < maxMessages && this.depth.inFlight < MAX_IN_FLIGHT) {
      const message = this.messages.order.peekNext(deliveries.at(-1)?.message);
      if (!message) break;
      // A dead letter keeps its retention start, so it can expire before messages that arrived earlier.
      if (this.#hasExpired(message, nowMs)) this.#remove(message, "expired");
      else if (!this.#tryDeadLetter(message)) deliveries.push(this.#deliver(message, poll));
    }
    if (!this.isFifo) for (const { message } of deliveries) this.#injectDuplicate(message);
    this.#attempts.add(poll, deliveries, nowMs + DEDUPLICATION_WINDOW_MS);
    return deliveries;
  }

  #deliver(message: StoredMessage, poll: Poll): Delivery {
    const receiveCount = ++message.receiveCount;
    message.firstReceivedEpochMs ??= this.#clock.epochMs();
    message.receivedAtMs = poll.arrivedAtMs;
    this.#attempts.invalidate(message);
    this.#setInFlight(message, poll.visibilitySeconds, "received");
    return { message, receipt: this.receipts.encode(message.serial, receiveCount), receiveCount };
  }

  /** Duplicates a message at most once, so that the queue drains at any `duplicate` rate. */
  #injectDuplicate(message: StoredMessage): void {
    if (message.receiveCount > 1 || message.isDuplicate || !this.context.faults.shouldInject("duplicate")) return;
    const duplicate = this.messages.add(message.content, message.retentionStartMs);
    duplicate.isDuplicate = true;
    this.context.listener?.onMessageAdded(this, duplicate);
  }

  /** Moves `message` to the dead-letter queue if it has reached `maxReceiveCount`. Returns whether it was moved. */
  #tryDeadLetter(message: StoredMessage): boolean {
    const { redrive } = this.settings;
    if (!redrive || message.receiveCount < redrive.maxReceiveCount) return false;
    // Deliver at least once per queue, or two queues that redrive to each other would move it in an infinite loop.
    if (message.receivedAtMs === undefined) return false;
    const target = this.context.findQueue(redrive.target);
    if (!target) return false;
    // Add before removing, so that both records are on one journal line and are persisted atomically.
    target.#addDeadLetter(message, this.name);
    this.#remove(message, "deadLettered");
    return true;
  }

  #addDeadLetter(original: StoredMessage, deadLetterSource: string): void {
    const content = { ...original.content, deadLetterSource };
    if (this.isFifo) {
      content.deduplicationId = content.id;
      content.sequenceNumber = formatSequenceNumber(++this.lastSequence);
    }
    const message = this.messages.add(content, this.isFifo ? this.#clock.monotonicMs() : original.retentionStartMs);
    message.receiveCount = original.receiveCount;
    message.firstReceivedEpochMs = original.firstReceivedEpochMs;
    this.context.listener?.onMessageAdded(this, message);
    // Deferred to a microtask, because the source queue is still processing a receive.
    void Promise.resolve().then(() => this.processDueEvents());
  }

  /** A standard queue accepts any receipt handle that it issued; a FIFO queue accepts only the current one. */
  #findByReceipt(receipt: string): StoredMessage | undefined {
    const { serial, receiveCount } = this.receipts.decode(receipt);
    const message = this.messages.find(serial);
    if (this.isFifo && message && (message.state !== "inFlight" || message.receiveCount !== receiveCount)) {
      throw createValueError("ReceiptHandle", receipt, "The receipt handle has expired", "ReceiptHandleIsInvalid");
    }
    return message;
  }

  #hasExpired(message: StoredMessage, nowMs: number): boolean {
    return message.retentionStartMs + this.settings.retentionMs <= nowMs;
  }

  #setInFlight(message: StoredMessage, seconds: number, event: LedgerEntry["event"]): void {
    this.#makeInvisible(message, "inFlight", this.#clock.monotonicMs() + seconds * 1000);
    this.context.ledger.record(event, this.name, message, seconds);
  }

  #makeInvisible(message: StoredMessage, state: "delayed" | "inFlight", visibleAtMs: number): void {
    this.messages.makeInvisible(message, state, visibleAtMs);
    this.context.listener?.onVisibilityChanged(this, message);
  }

  #remove(message: StoredMessage, event: LedgerEntry["event"]): void {
    this.#attempts.invalidate(message);
    this.messages.remove(message);
    this.context.listener?.onMessageRemoved(this, message);
    this.context.ledger.record(event, this.name, message);
  }
}
