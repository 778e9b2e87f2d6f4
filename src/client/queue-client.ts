import { randomUUID } from "node:crypto";
import { type Address, isFifoName, parseAddress } from "./address.js";
import type { Action, BatchAction, Batches, Entry, Input, Output } from "./api.js";
import type { CallOptions, Client } from "./client.js";
import type { Target } from "./config/endpoint-resolver.js";
import { isAccessDenied, SqsError, toSqsError } from "./errors.js";

export type EntryOutcome<A extends BatchAction> = Batches[A]["result"] | SqsError;

export interface QueueTarget extends Target {
  readonly queueUrl: string;
}

// biome-ignore format: one list
const SYSTEM_ATTRIBUTES = ["ApproximateReceiveCount", "SentTimestamp", "MessageGroupId", "AWSTraceHeader", "DeadLetterQueueSourceArn"];

/** A `Client` bound to one queue. */
export class QueueClient {
  readonly name: string;
  readonly isFifo: boolean;
  #target: QueueTarget | undefined;
  #targetPromise: Promise<QueueTarget> | undefined;
  readonly #attributes = new Map<string, { value: Promise<string | undefined>; version: number }>();

  constructor(
    readonly client: Client,
    private readonly address: Address,
  ) {
    this.name = address.name;
    this.isFifo = isFifoName(address.name);
  }

  /** Undefined until the queue has been resolved, unless it was specified by URL. */
  get knownUrl(): string | undefined {
    return this.#target?.queueUrl ?? this.address.url;
  }

  /** The client's polls, of any queue at this endpoint, that wait for a connection. */
  get waitingPollCount(): number {
    return this.#target?.route.dispatcher.waitingPollCount ?? 0;
  }

  /** Resolves the queue on first use. Only a plain name requires a request. */
  resolveTarget(): QueueTarget | Promise<QueueTarget> {
    if (this.#target) return this.#target;
    this.#targetPromise ??= this.#lookUpTarget("call").finally(() => {
      this.#targetPromise = undefined;
    });
    return this.#targetPromise;
  }

  /** Like `resolveTarget`, without retries. */
  async resolveTargetOnce(options?: CallOptions): Promise<QueueTarget> {
    return this.#target ?? this.#lookUpTarget("attempt", options);
  }

  /** Returns the client for a `queue` named in this queue's attributes or messages. The host in `queue` is ignored. */
  resolveRelatedQueue(queue: string): QueueClient {
    const { name, account, region = this.address.region } = parseAddress(queue);
    return new QueueClient(this.client, { name, account, region, origin: this.address.origin });
  }

  async isSameQueue(other: QueueClient): Promise<boolean> {
    const identities = [this, other].map(async (queueClient) => {
      const { route, queueUrl } = await queueClient.resolveTarget();
      return [route.origin, route.region, parseAddress(queueUrl).account, queueClient.name].join();
    });
    return new Set(await Promise.all(identities)).size === 1;
  }

  async call<A extends Action>(action: A, input: Input<A>, options?: CallOptions): Promise<Output<A>> {
    return this.client.call(await this.resolveTarget(), action, input, options);
  }

  async attempt<A extends Action>(action: A, input: Input<A>, options?: CallOptions): Promise<Output<A>> {
    return this.client.attempt(await this.resolveTarget(), action, input, options);
  }

  /** Reads a queue attribute once. Resolves to undefined if that is denied: a producer may have only sqs:SendMessage. */
  getAttribute(name: string): Promise<string | undefined> {
    const version = this.client.attributesVersion;
    const cached = this.#attributes.get(name);
    if (cached?.version === version) return cached.value;
    const value = this.call("GetQueueAttributes", { AttributeNames: [name] }).then(
      ({ Attributes }) => Attributes?.[name],
      (error) => {
        if (isAccessDenied(error)) return undefined;
        this.#attributes.delete(name);
        throw error;
      },
    );
    this.#attributes.set(name, { value, version });
    return value;
  }

  /** Returns the input and timeout of one poll. On FIFO, a retry with the same input recovers a lost response. */
  createReceiveRequest(
    maxMessages: number,
    waitSeconds: number,
    visibilitySeconds?: number,
  ): [Input<"ReceiveMessage">, number] {
    const input = {
      MaxNumberOfMessages: maxMessages,
      WaitTimeSeconds: waitSeconds,
      VisibilityTimeout: visibilitySeconds,
      MessageAttributeNames: ["All"],
      MessageSystemAttributeNames: SYSTEM_ATTRIBUTES,
      ReceiveRequestAttemptId: this.isFifo ? randomUUID() : undefined,
    };
    return [input, waitSeconds * 1000 + this.client.timeoutMs];
  }

  /** Sends a batch once, and resolves to each entry's outcome, in order. It never rejects. */
  async attemptBatch<A extends BatchAction>(
    action: A,
    entries: readonly Batches[A]["entry"][],
    options?: CallOptions,
  ): Promise<EntryOutcome<A>[]> {
    try {
      const target = this.#target ?? (await this.resolveTarget());
      // Indexes serve as IDs, because a batch can contain the same message twice.
      entries.forEach((entry, index) => {
        entry.Id = String(index);
      });
      const input = { Entries: entries };
      const { Successful, Failed } = await this.client.attempt(target, action as BatchAction, input, options);
      return entries.map(
        ({ Id }, index) =>
          findEntry(Successful, Id, index) ??
          this.client.createEntryError(target, action, findEntry(Failed, Id, index)),
      ) as EntryOutcome<A>[];
    } catch (thrown) {
      const error = toSqsError(thrown);
      return entries.map(() => error);
    }
  }

  /**
   * Sends a batch, and retries only the entries that failed with a retryable error. It never rejects.
   * `canRetry` can prevent an entry's retry, based on its index and the current outcomes. `signal` ends the retries.
   */
  async callBatch<A extends BatchAction>(
    action: A,
    entries: readonly Batches[A]["entry"][],
    canRetry?: (index: number, outcomes: readonly EntryOutcome<A>[]) => boolean,
    signal?: AbortSignal,
  ): Promise<EntryOutcome<A>[]> {
    const outcomes = await this.attemptBatch(action, entries);
    // If `#target` is unset, the queue lookup failed, and it has already been retried.
    for (let attempts = 1; this.#target && outcomes.some((outcome) => outcome instanceof SqsError); attempts++) {
      const retryIndexes = [...outcomes.keys()].filter((index) => {
        const outcome = outcomes[index];
        return outcome instanceof SqsError && outcome.retryable && (canRetry?.(index, outcomes) ?? true);
      });
      const [firstIndex] = retryIndexes;
      if (firstIndex === undefined) break;
      if (!(await this.client.retry.waitForRetry(outcomes[firstIndex] as SqsError, attempts, signal))) break;
      const retryEntries = retryIndexes.map((index) => entries[index] as Batches[A]["entry"]);
      const retryOutcomes = await this.attemptBatch(action, retryEntries);
      for (const [position, index] of retryIndexes.entries()) {
        const outcome = retryOutcomes[position] as EntryOutcome<A>;
        if (outcome instanceof SqsError) {
          outcome.attempts = attempts + 1;
          outcome.maybeApplied ||= (outcomes[index] as SqsError).maybeApplied;
        }
        outcomes[index] = outcome;
      }
    }
    return outcomes;
  }

  async #lookUpTarget(method: "call" | "attempt", options?: CallOptions): Promise<QueueTarget> {
    const { name: queueName, account, url } = this.address;
    const route = await this.client.endpointResolver.resolveRoute(this.address);
    const lookUp = () => this.client[method]({ route, queueName }, "GetQueueUrl", { QueueName: queueName }, options);
    const queueUrl = url ?? (account ? `${route.origin}/${account}/${queueName}` : (await lookUp()).QueueUrl);
    if (!queueUrl) throw new SqsError(`${route.origin} returned no URL for ${queueName}.`, { code: "InvalidResponse" });
    this.#target = { route, queueName, queueUrl };
    return this.#target;
  }
}

/** Results may be in any order, but are usually in request order. */
function findEntry<T extends Entry>(results: T[] | undefined, id: string | undefined, index: number): T | undefined {
  return results?.[index]?.Id === id ? results?.[index] : results?.find((result) => result.Id === id);
}
