import { Client, type SqsOptions } from "../client/client.js";
import type { QueueClient } from "../client/queue-client.js";
import type { BodyOptions } from "../message/codec.js";
import type { EnvelopeKind, S3Change } from "../message/envelope.js";
import { Queue, type QueueOptions } from "./queue.js";
import { QueueClientCache } from "./queue-client-cache.js";
import type { QueueSettings } from "./settings.js";

type CreateOptions<Out, In> = QueueSettings & QueueOptions<Out, In>;
type PlainOptions = { schema?: undefined; envelope?: undefined };
type EnvelopeOptions<Out> = BodyOptions<Out, unknown> & { envelope: EnvelopeKind };
type TextEnvelopeOptions = EnvelopeOptions<string> & { format: "text"; schema?: undefined };
type S3EventOptions = EnvelopeOptions<S3Change[]> & { envelope: "s3"; format?: "json"; schema?: undefined };

/** The entry point. One per process is enough. It connects lazily and never keeps the event loop alive. */
export class Sqs {
  /** @internal */
  readonly client: Client;
  readonly #queueClients: QueueClientCache;

  constructor(options: SqsOptions = {}) {
    this.client = new Client(options);
    this.#queueClients = new QueueClientCache(this.client);
  }

  /** Returns the queue with this name, URL or ARN, without making a request. */
  queue(queue: string, options: QueueOptions<string> & PlainOptions & { format: "text" }): Queue<string>;
  queue<T = unknown>(queue: string, options?: QueueOptions<T> & PlainOptions): Queue<T>;
  queue(queue: string, options: S3EventOptions): Queue<S3Change[], never>;
  queue(queue: string, options: TextEnvelopeOptions): Queue<string, never>;
  queue<Out = unknown>(queue: string, options: EnvelopeOptions<Out>): Queue<Out, never>;
  queue<Out = unknown, In = Out>(queue: string, options?: QueueOptions<Out, In>): Queue<Out, In>;
  queue<Out, In>(queue: string, options?: QueueOptions<Out, In>): Queue<Out, In> {
    return new Queue(this.#queueClients.get(queue), options);
  }

  /** Creates a queue. Succeeds if it already exists with the same settings. */
  createQueue<T = unknown>(name: string, options?: CreateOptions<T, T> & PlainOptions): Promise<Queue<T>>;
  createQueue(name: string, options: QueueSettings & S3EventOptions): Promise<Queue<S3Change[], never>>;
  createQueue<Out = unknown>(name: string, options: QueueSettings & EnvelopeOptions<Out>): Promise<Queue<Out, never>>;
  createQueue<Out = unknown, In = Out>(name: string, options?: CreateOptions<Out, In>): Promise<Queue<Out, In>>;
  async createQueue<Out, In>(name: string, options: CreateOptions<Out, In> = {}): Promise<Queue<Out, In>> {
    const { format, schema, envelope, largeBodies, beforeSend, afterSend, ...settings } = options;
    const queueOptions = { format, schema, envelope, largeBodies, beforeSend, afterSend };
    // Validates `queueOptions` before anything is created.
    this.queue(name, queueOptions);
    const { createQueue } = await import("./create.js");
    const queueClient = await createQueue(this.client, name, settings);
    this.#queueClients.evict(name);
    return new Queue(queueClient, queueOptions);
  }

  /** Changes the given settings of a queue, and adds its `tags`. SQS can take a minute to apply a change. */
  async updateQueue(queue: string | Queue, settings: QueueSettings): Promise<void> {
    const { updateQueue } = await import("./create.js");
    await updateQueue(this.#getQueueClient(queue), settings);
  }

  /** Resolves to the URLs of all queues, or of those whose names start with `prefix`. */
  async listQueues(prefix?: string): Promise<string[]> {
    const target = { route: await this.client.endpointResolver.resolveRoute() };
    const urls: string[] = [];
    let NextToken: string | undefined;
    do {
      // Without MaxResults, SQS returns at most 1,000 URLs and no NextToken.
      const input = { QueueNamePrefix: prefix, MaxResults: 1000, NextToken };
      const page = await this.client.call(target, "ListQueues", input);
      urls.push(...(page.QueueUrls ?? []));
      NextToken = page.NextToken;
    } while (NextToken);
    return urls;
  }

  async deleteQueue(queue: string | Queue): Promise<void> {
    const queueClient = this.#getQueueClient(queue);
    await queueClient.call("DeleteQueue", {});
    this.#queueClients.evict(queueClient.name);
  }

  /** Waits for pending sends, deletes and visibility changes, then closes the connections. Stop workers first. */
  async close(): Promise<void> {
    await this.client.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #getQueueClient(queue: string | Queue): QueueClient {
    return typeof queue === "string" ? this.#queueClients.get(queue) : queue.queueClient;
  }
}
