import { parseAddress } from "../client/address.js";
import type { Client } from "../client/client.js";
import { QueueClient } from "../client/queue-client.js";

/** Limits both the memory, if a program uses many queues, and the age of a queue's URL and attributes. */
const MAX_AGE_MS = 300_000;

/** Reuses a queue's client, so that `sqs.queue(name)` in a loop looks the queue up once and shares its batches. */
export class QueueClientCache {
  /** By name, URL or ARN. The oldest entry is first. */
  readonly #entries = new Map<string, { queueClient: QueueClient; expiresAtMs: number }>();

  constructor(private readonly client: Client) {}

  get(queue: string): QueueClient {
    const nowMs = this.client.clock.monotonicMs();
    for (const [key, { expiresAtMs }] of this.#entries) {
      if (expiresAtMs > nowMs) break;
      this.#entries.delete(key);
    }
    return this.#entries.getOrInsertComputed(queue, () => ({
      queueClient: new QueueClient(this.client, parseAddress(queue)),
      expiresAtMs: nowMs + MAX_AGE_MS,
    })).queueClient;
  }

  evict(queueName: string): void {
    for (const [key, { queueClient }] of this.#entries) if (queueClient.name === queueName) this.#entries.delete(key);
  }
}
