import { describeQueue, type QueueDescription, type QueueStats } from "../client/description.js";
import type { SqsError } from "../client/errors.js";
import { MAX_BATCH_ENTRIES, MAX_VISIBILITY_SECONDS, MAX_WAIT_SECONDS } from "../client/limits.js";
import type { QueueClient } from "../client/queue-client.js";
import { type BodyOptions, MessageCodec } from "../message/codec.js";
import type { SendHooks, SendOptions } from "../message/encode.js";
import type { Message } from "../message/message.js";
import { assertKnownKeys, validateInteger } from "../util/options.js";
import type { FlushOptions, FlushResult } from "./scan/flush.js";
import type { PeekEachOptions, PeekOptions, PeekResult, PeekSummary } from "./scan/peek.js";
import type { BaseRedriveOptions, RedriveResult } from "./scan/redrive.js";
import type { ReturnReport } from "./scan/scan.js";
import { BulkSend, type SendAllOptions } from "./send/send-all.js";
import { SendPipeline } from "./send/send-pipeline.js";
import { SendRecorder } from "./send/send-recorder.js";
import { Sender } from "./send/sender.js";
import { createSharedBatch, type SharedBatch } from "./shared-batch.js";
import type { DrainedOptions } from "./stats/drained.js";

export interface QueueOptions<Out, In = Out> extends BodyOptions<Out, In>, SendHooks<In> {}

export interface ReceiveOptions {
  /** 1 to 10. Default 1. */
  max?: number;
  /** 0 to 20. Default 20: at 0, SQS may return an empty response although messages are visible. */
  waitSeconds?: number;
  /** Default: the queue's visibility timeout. */
  visibilitySeconds?: number;
  /** SQS still serves an aborted receive, so its messages are invisible until their visibility timeout expires. */
  signal?: AbortSignal;
}

export interface RedriveOptions<T = unknown, Sent = T> extends BaseRedriveOptions<T, Sent> {
  /** Default: each message's source queue. With `edit`, it can be this queue. */
  to?: Queue | undefined;
}

const QUEUE_OPTION_KEYS = ["format", "schema", "envelope", "largeBodies", "beforeSend", "afterSend"] as const;

type Receipt = { readonly receipt: string };

interface Batchers {
  readonly sender: Sender;
  readonly sendPipeline: SendPipeline;
  readonly delete: SharedBatch<"DeleteMessageBatch">;
  readonly changeVisibility: SharedBatch<"ChangeMessageVisibilityBatch">;
}

/** The `Queue` objects of one queue share batch requests and FIFO order, whatever their options. */
const batchersByClient = new WeakMap<QueueClient, Batchers>();

/** One queue, from `sqs.queue()`. Bodies are sent as `In` and received as `Out`: its schema's input and output. */
export class Queue<Out = unknown, In = Out> {
  readonly name: string;
  readonly isFifo: boolean;
  /** @internal */
  readonly queueClient: QueueClient;
  /** @internal */
  readonly codec: MessageCodec<Out, In>;
  /** @internal */
  onScanEnd: ((report: ReturnReport) => void) | undefined;
  readonly #batchers: Batchers;

  /** @internal */
  constructor(queueClient: QueueClient, options: QueueOptions<Out, In> = {}) {
    assertKnownKeys("queue option", options, QUEUE_OPTION_KEYS);
    this.codec = new MessageCodec(queueClient, options);
    this.name = queueClient.name;
    this.isFifo = queueClient.isFifo;
    this.queueClient = queueClient;
    this.#batchers = batchersByClient.getOrInsertComputed(queueClient, createBatchers);
  }

  /** Sends one message. Concurrent calls share a batch request, and a single call is not delayed. */
  async send(body: In, options?: SendOptions): Promise<{ id: string }> {
    const encoded = this.codec.encoder.encode(body, options);
    try {
      const id = await this.#batchers.sendPipeline.send(encoded);
      this.codec.encoder.runAfterSendHook(encoded, id);
      return { id };
    } catch (error) {
      this.codec.encoder.runAfterSendHook(encoded, error as SqsError);
      throw error;
    }
  }

  /** Sends every item of `bodies`, in bounded memory. Throws a `SendAllError` unless SQS accepted all. */
  sendAll(bodies: Iterable<In> | AsyncIterable<In>, options: SendAllOptions<In> = {}): Promise<{ sent: number }> {
    return this.queueClient.client.inFlightOperations.track(() =>
      new BulkSend(this.codec.encoder, this.#batchers.sender, options).run(bodies),
    );
  }

  async receive(options: ReceiveOptions = {}): Promise<Message<Out>[]> {
    assertKnownKeys("receive option", options, ["max", "waitSeconds", "visibilitySeconds", "signal"]);
    const { max = 1, waitSeconds = MAX_WAIT_SECONDS, visibilitySeconds, signal } = options;
    validateInteger("max", max, 1, MAX_BATCH_ENTRIES);
    validateInteger("waitSeconds", waitSeconds, 0, MAX_WAIT_SECONDS);
    validateInteger("visibilitySeconds", visibilitySeconds ?? 0, 0, MAX_VISIBILITY_SECONDS);
    const [input, timeoutMs] = this.queueClient.createReceiveRequest(max, waitSeconds, visibilitySeconds);
    const { Messages } = await this.queueClient.call("ReceiveMessage", input, { timeoutMs, signal });
    return Promise.all((Messages ?? []).map((raw) => this.codec.decoder.decode(raw, { signal })));
  }

  async delete(message: Receipt): Promise<void> {
    await this.#batchers.delete({ ReceiptHandle: getReceipt(message) });
  }

  /** Sets the message's visibility timeout to `seconds` from now. 0 makes it visible immediately. */
  async changeVisibility(message: Receipt, seconds: number): Promise<void> {
    const VisibilityTimeout = validateInteger("seconds", seconds, 0, MAX_VISIBILITY_SECONDS);
    await this.#batchers.changeVisibility({ ReceiptHandle: getReceipt(message), VisibilityTimeout });
  }

  /** Returns messages and leaves them in the queue, which increments their receive counts. */
  async peek(options: PeekOptions<Out> = {}): Promise<Message<Out>[]> {
    return (await (await import("./scan/peek.js")).peekMessages(this, options)).messages;
  }

  /** Like `peek`, for any number of messages. Calls `visit` for one at a time, and awaits each call. */
  async peekEach(visit: (message: Message<Out>) => unknown, options: PeekEachOptions<Out> = {}): Promise<PeekResult> {
    return (await import("./scan/peek.js")).peekEach(this, visit, options);
  }

  /** Counts the dead letters by reason, which increments their receive counts. */
  async peekSummary(options: PeekEachOptions<Out> = {}): Promise<PeekSummary> {
    return (await import("./scan/peek.js")).peekSummary(this, options);
  }

  /** Calls PurgeQueue, which is allowed once in 60 s and may delete messages sent in the next 60 s. See `flush`. */
  async purge(): Promise<void> {
    await this.queueClient.call("PurgeQueue", {});
  }

  /** Deletes the messages sent before the call, or before `sentBefore`. Repeating it or sending afterwards is safe. */
  flush(options: FlushOptions<Out> = {}): Promise<FlushResult> {
    return SendRecorder.recordDuring(this.queueClient, async (laterSends) =>
      (await import("./scan/flush.js")).flushQueue(this, options, laterSends),
    );
  }

  /** Moves this queue's dead letters to their source queues, or to `to`. */
  redrive(options: RedriveOptions<Out, In> = {}): Promise<RedriveResult> {
    return SendRecorder.recordDuring(this.queueClient, async (laterSends) => {
      const { Redrive } = await import("./scan/redrive.js");
      return new Redrive(this, options, laterSends).run();
    });
  }

  /** Resolves when nothing has been visible, in flight or delayed for `quietSeconds`. It receives no messages. */
  async drained(options: DrainedOptions = {}): Promise<void> {
    return (await import("./stats/drained.js")).waitUntilDrained(this.queueClient, options);
  }

  async stats(): Promise<QueueStats> {
    return (await this.describe()).stats;
  }

  describe(): Promise<QueueDescription> {
    return describeQueue(this.queueClient);
  }

  async url(): Promise<string> {
    return (await this.queueClient.resolveTarget()).queueUrl;
  }
}

function createBatchers(queueClient: QueueClient): Batchers {
  const sender = new Sender(queueClient);
  return {
    sender,
    sendPipeline: new SendPipeline(sender),
    delete: createSharedBatch(queueClient, "DeleteMessageBatch"),
    changeVisibility: createSharedBatch(queueClient, "ChangeMessageVisibilityBatch"),
  };
}

/** A missing receipt handle would fail the whole batch request. */
function getReceipt(message: Receipt): string {
  if (typeof message?.receipt === "string" && message.receipt !== "") return message.receipt;
  throw new TypeError("message.receipt must be a non-empty string, as on a message from receive()");
}
