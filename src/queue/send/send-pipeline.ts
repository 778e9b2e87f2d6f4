import type { RawMessage, SendEntry } from "../../client/api.js";
import { Batcher } from "../../client/batcher.js";
import { hasCode, SqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { type CopyOptions, createCopyEntry } from "../../message/copy.js";
import type { OutboundMessage } from "../../message/message.js";
import { InFlightCounter } from "../../util/in-flight-counter.js";
import { Sender } from "./sender.js";

/** An outbound message and its callbacks. */
export interface Submission extends OutboundMessage {
  /** Called just before the request. If it returns an error, the message fails without being sent. */
  getSkipReason?(): SqsError | undefined;
  /** Called with the message ID or the error. */
  settle(outcome: string | SqsError): void;
}

type PipelineOptions = { lingerMs?: number; afterBatch?(): void };

/** Awaits each message's validation and upload, preserves the order of each FIFO group, and sends in batches. */
export class SendPipeline {
  readonly queueClient: QueueClient;
  readonly #batcher: Batcher<Submission>;
  readonly #preparations = new InFlightCounter();
  /** For each FIFO group, its latest message that is not yet in the batcher. */
  readonly #lastPendingByGroup = new Map<string | undefined, Promise<unknown>>();

  constructor(
    private readonly sender: Sender,
    private readonly options: PipelineOptions = {},
  ) {
    this.queueClient = sender.queueClient;
    const { clock } = this.queueClient.client;
    this.#batcher = new Batcher((batch) => this.#sendBatch(batch), { clock, ...options });
  }

  /** The maximum number of batches in flight. */
  get maxConcurrency(): number {
    return this.#batcher.maxConcurrency;
  }

  submit(submission: Submission): void {
    const { validation, upload, group } = submission;
    const mustWait = validation || upload || (group !== undefined && this.#lastPendingByGroup.has(group));
    if (mustWait) void this.#preparations.track(() => this.#enqueueWhenReady(submission));
    else this.#enqueue(submission);
  }

  /** Resolves to the message's id. */
  send({ entry, bytes, group, validation, upload }: OutboundMessage): Promise<string> {
    const { inFlightOperations } = this.queueClient.client;
    inFlightOperations.increment();
    return new Promise((resolve, reject) => {
      const settle = (outcome: string | SqsError): void => {
        if (typeof outcome === "string") resolve(outcome);
        else reject(outcome);
        inFlightOperations.decrement();
      };
      this.submit({ entry, bytes, group, validation, upload, settle });
    });
  }

  /** Sends a copy of a received message. The caller deletes the original afterwards. */
  async sendCopy(raw: RawMessage, options: CopyOptions = {}): Promise<void> {
    try {
      await this.send(createCopyEntry(raw, this.queueClient.isFifo, options));
    } catch (error) {
      // `metadata` may push the message over the queue's MaximumMessageSize, so retry without it.
      if (!options.metadata || !hasCode(error, "InvalidParameterValueException")) throw error;
      await this.sendCopy(raw, { ...options, metadata: undefined });
    }
  }

  /** Call after the last `submit`, to send a partial batch without lingering. */
  async finish(): Promise<void> {
    await this.#preparations.waitUntilIdle();
    this.#batcher.flushImmediately();
  }

  /** The uploads of a FIFO group run concurrently. Only its messages are enqueued in order. */
  async #enqueueWhenReady(submission: Submission): Promise<void> {
    const { group, validation, upload } = submission;
    const ready = Promise.all([upload ? uploadIfValid(submission) : validation, this.#lastPendingByGroup.get(group)]);
    if (group !== undefined) this.#lastPendingByGroup.set(group, ready);
    const [error] = await ready;
    if (this.#lastPendingByGroup.get(group) === ready) this.#lastPendingByGroup.delete(group);
    if (error) submission.settle(submission.getSkipReason?.() ?? error);
    else this.#enqueue(submission);
  }

  #enqueue(submission: Submission): void {
    if (!settleIfUnsendable(submission)) this.#batcher.add(submission);
  }

  async #sendBatch(batch: Submission[]): Promise<void> {
    const sendable = batch.filter((submission) => !settleIfUnsendable(submission));
    if (sendable.length > 0) {
      const outcomes = await this.sender.send(sendable.map(({ entry }) => entry as SendEntry));
      for (const [index, submission] of sendable.entries()) submission.settle(outcomes[index] as string | SqsError);
    }
    this.options.afterBatch?.();
  }
}

export function createSendPipeline(queueClient: QueueClient, signal?: AbortSignal): SendPipeline {
  return new SendPipeline(new Sender(queueClient, signal));
}

async function uploadIfValid({ validation, getSkipReason, upload }: Submission): Promise<SqsError | undefined> {
  return (await validation) ?? getSkipReason?.() ?? upload?.start();
}

/** Returns true if `submission` must not be sent, after settling it with the error. */
function settleIfUnsendable(submission: Submission): boolean {
  const error = submission.entry instanceof SqsError ? submission.entry : submission.getSkipReason?.();
  if (error) submission.settle(error);
  return error !== undefined;
}
