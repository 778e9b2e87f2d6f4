import { randomInt } from "node:crypto";
import { parseAddress } from "../client/address.js";
import { Client } from "../client/client.js";
import { QueueClient } from "../client/queue-client.js";
import type { JobSetReference } from "../message/state.js";
import type { Clock } from "../util/clock.js";
import { STDERR_LOG } from "../util/log.js";
import { TrackerError } from "./errors.js";
import type { JobRecord, SetRecord } from "./records.js";
import { reopenSet } from "./set-state.js";
import { getJobCollection, type ListQuery, SETS, type TrackerStore } from "./stores/store.js";

export interface RepositorySettings {
  readonly url: string;
  readonly trackerId: string;
  readonly clock: Clock;
  readonly retentionMs: number;
  /** For a queue that this process has neither sent to nor polled. */
  readonly sqsClient: Client | undefined;
}

/** Typed access to the sets and jobs of a store, and to the queues that they name. */
export class Repository {
  readonly clock: Clock;
  readonly #queueClients = new Map<string, QueueClient>();
  /** The writes of `reopenForRevival` that have not yet read their set. */
  readonly #pendingReopens = new Map<string, Promise<unknown>>();
  #sqsClient: Client | undefined;

  constructor(
    readonly store: TrackerStore,
    readonly settings: RepositorySettings,
  ) {
    this.clock = settings.clock;
    this.#sqsClient = settings.sqsClient;
  }

  async findSet(name: string): Promise<SetRecord | undefined> {
    return (await this.store.get<SetRecord>(SETS, [name]))[0];
  }

  async getSet(name: string): Promise<SetRecord> {
    const set = await this.findSet(name);
    if (set) return set;
    throw new TrackerError(
      "JobSetNotFound",
      `The tracker ${this.settings.url} has no job set ${JSON.stringify(name)}.`,
    );
  }

  /** Changes the latest version of `set`, unless it has been deleted. Resolves to the result, or else to `set`. */
  async updateSet(set: SetRecord, change: (current: SetRecord) => SetRecord | undefined): Promise<SetRecord> {
    const updated = await this.store.update<SetRecord>(SETS, set.key, (current) =>
      current?.id === set.id ? this.#extendRetention(current, change(current)) : undefined,
    );
    return updated?.id === set.id ? updated : set;
  }

  /** Call it after a job of the set has been revived. Concurrent calls share a write, so that a redrive makes few. */
  reopenForRevival({ name, setId }: JobSetReference, queueUrl?: string): Promise<unknown> {
    const id = `${setId} ${queueUrl}`;
    const reopen = (set: SetRecord | undefined): SetRecord | undefined => {
      this.#pendingReopens.delete(id);
      if (set?.id !== setId) return undefined;
      const queueUrls = [...new Set([...set.queueUrls, ...(queueUrl ? [queueUrl] : [])])];
      return this.#extendRetention(set, { ...reopenSet(set), queueUrls, isNotified: false });
    };
    return this.#pendingReopens.getOrInsertComputed(id, () =>
      this.store.update(SETS, name, reopen).catch((error) => {
        this.#pendingReopens.delete(id);
        throw error;
      }),
    );
  }

  getJobs(setId: string, keys: readonly string[]): Promise<(JobRecord | undefined)[]> {
    return this.store.get(getJobCollection(setId), keys);
  }

  listJobs(setId: string, query?: ListQuery): AsyncIterable<JobRecord[]> {
    return this.store.list(getJobCollection(setId), query);
  }

  /** Changes the record of `key`, if there is one. */
  updateJob(
    setId: string,
    key: string,
    change: (job: JobRecord) => JobRecord | undefined,
  ): Promise<JobRecord | undefined> {
    return this.store.update<JobRecord>(
      getJobCollection(setId),
      key,
      (job) => job && this.#extendRetention(job, change(job)),
    );
  }

  /** `dueAtMs` is a later time from which the retention counts. */
  computeExpiry(dueAtMs = 0): number {
    return Math.max(this.clock.epochMs(), dueAtMs) + this.settings.retentionMs;
  }

  /** Returns the `index` of a new set or worker, which orders it by time. */
  createIndex(): number {
    return Math.floor(this.clock.epochMs()) * 1000 + randomInt(1000);
  }

  /** Remembers the application's client, which has the endpoint and the credentials for this queue. */
  registerQueue(queueClient: QueueClient, queueUrl?: string): void {
    this.#sqsClient ??= queueClient.client;
    if (queueUrl) this.#queueClients.set(queueUrl, queueClient);
  }

  getQueueClient(queueUrl: string): QueueClient {
    return this.#queueClients.getOrInsertComputed(queueUrl, () => {
      this.#sqsClient ??= new Client({});
      return new QueueClient(this.#sqsClient, parseAddress(queueUrl));
    });
  }

  logError(err: Error): void {
    (this.#sqsClient?.log ?? STDERR_LOG).write("error", err.message, { err });
  }

  #extendRetention<R extends JobRecord | SetRecord>(current: R, next: R | undefined): R | undefined {
    if (!next || next === current) return undefined;
    // `next` is a new object, so it need not be copied again.
    (next as { expiresAt: number }).expiresAt = Math.max(next.expiresAt, this.computeExpiry());
    return next;
  }
}
