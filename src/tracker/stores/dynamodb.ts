import { randomInt, randomUUID } from "node:crypto";
import { DeleteItemCommand, PutItemCommand, UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { sleep, systemClock } from "../../util/clock.js";
import { sumBy } from "../../util/collections.js";
import { mergeSorted, takePages } from "../../util/iterables.js";
import { setTimeout } from "../../util/timers.js";
import { createStoreError } from "../errors.js";
import { type AwsSettings, createDynamoClient, type DynamoClient, TableClient } from "./dynamodb-client.js";
import {
  COUNTER_COUNT,
  formatPosition,
  getCounterKey,
  getIndexedStatus,
  getItemKey,
  getPartition,
  type Item,
  POSITION_INDEX,
  parseItem,
  SHARD_COUNT,
  STATUS_INDEX,
  toItem,
  toTtl,
} from "./dynamodb-table.js";
import {
  CountChanges,
  DEFAULT_PAGE_SIZE,
  isJobCollection,
  type ListQuery,
  type RecordChange,
  type StatusCounts,
  type StoredRecord,
  type TrackerStore,
} from "./store.js";

const FLUSH_INTERVAL_MS = 1000;
const MAX_CONFLICT_COUNT = 30;
const SHARD_INDEXES = Array.from({ length: SHARD_COUNT }, (_, index) => index);

export interface DynamoOptions {
  readonly client: DynamoClient | undefined;
  readonly aws: AwsSettings | undefined;
  readonly canCreate: boolean;
}

/**
 * Stores records in a DynamoDB table, for a fleet. An update is a consistent read and one conditional write. The counts
 * are added to counter items about once a second, because a transaction for each job would double its cost.
 */
export class DynamoStore implements TrackerStore {
  readonly #countChanges = new CountChanges();
  /** By item, the last update of this process, so that its updates of one item do not conflict with each other. */
  readonly #lastUpdates = new Map<string, Promise<unknown>>();
  #flushTimer: NodeJS.Timeout | undefined;
  #lastFlush: Promise<unknown> = Promise.resolve();
  #counterExpiresAt = 0;

  private constructor(
    private readonly client: TableClient,
    private readonly url: string,
    private readonly destroyClient: () => void,
  ) {}

  static async open(url: string, table: string, options: DynamoOptions): Promise<DynamoStore> {
    const ownClient = options.client ? undefined : createDynamoClient(table, options.aws);
    const client = new TableClient((options.client ?? ownClient) as DynamoClient, table, url);
    if (options.canCreate) await client.createTable();
    return new DynamoStore(client, url, () => ownClient?.destroy());
  }

  get<R>(collection: string, keys: readonly string[]): Promise<(R | undefined)[]> {
    return Promise.all(keys.map((key) => this.client.getItem(getItemKey(collection, key)).then(parseItem<R>)));
  }

  update<R extends StoredRecord>(collection: string, key: string, change: RecordChange<R>): Promise<R | undefined> {
    const id = `${collection}#${key}`;
    const apply = (): Promise<R | undefined> => this.#applyChange(collection, key, change);
    const update = (this.#lastUpdates.get(id) ?? Promise.resolve()).then(apply);
    this.#lastUpdates.set(id, update);
    return update.finally(() => this.#lastUpdates.get(id) === update && this.#lastUpdates.delete(id));
  }

  async *list<R extends StoredRecord>(collection: string, query: ListQuery = {}): AsyncGenerator<R[]> {
    const { statuses, pageSize = DEFAULT_PAGE_SIZE } = query;
    const sources = [...new Set(statuses?.map(getIndexedStatus) ?? [undefined])].flatMap((status) =>
      SHARD_INDEXES.map((shardIndex) => this.#listIndex(collection, shardIndex, status, query)),
    );
    const entries = mergeSorted(sources, (entry) => (entry.statusPos ?? entry.pos)?.S?.split("#").at(-1) as string);
    for await (const page of takePages(entries, pageSize)) {
      const records = await this.get<R>(
        collection,
        page.map(({ sk }) => sk?.S as string),
      );
      const matches = records.filter((record) => record && (statuses?.includes(record.status) ?? true)) as R[];
      if (matches.length > 0) yield matches;
    }
  }

  /** While many jobs remain, the first shard answers. */
  async hasUnfinished(collection: string): Promise<boolean> {
    const hasEntry = async (shardIndex: number): Promise<boolean> =>
      !(await this.#listIndex(collection, shardIndex, "pending", { pageSize: 1 }).next()).done;
    return (await hasEntry(randomInt(SHARD_COUNT))) || (await Promise.all(SHARD_INDEXES.map(hasEntry))).includes(true);
  }

  async estimateCounts(collection: string): Promise<StatusCounts> {
    await this.flush();
    const counts: StatusCounts = {};
    const items = await Promise.all(getCounterKeys(collection).map((key) => this.client.getItem(key)));
    for (const { pk, sk, expiresAt, ...counters } of items.filter((item) => item !== undefined))
      for (const [status, { N }] of Object.entries(counters)) counts[status] = (counts[status] ?? 0) + Number(N);
    return counts;
  }

  async countRecords(collection: string): Promise<StatusCounts> {
    const counts: StatusCounts = {};
    let totalCount = 0;
    const countShard = async (shardIndex: number): Promise<void> => {
      const input = {
        KeyConditionExpression: "pk = :pk",
        ExpressionAttributeValues: { ":pk": getPartition(collection, shardIndex) },
      };
      for await (const { Count = 0 } of this.client.queryPages({
        ...input,
        IndexName: POSITION_INDEX,
        Select: "COUNT",
      }))
        totalCount += Count;
      for await (const { Items = [] } of this.client.queryPages({ ...input, IndexName: STATUS_INDEX })) {
        for (const status of Items.map(({ statusPos }) => statusPos?.S?.split("#")[0] as string))
          counts[status] = (counts[status] ?? 0) + 1;
      }
    };
    await Promise.all(SHARD_INDEXES.map(countShard));
    return { ...counts, succeeded: totalCount - sumBy(Object.values(counts), (count) => count) };
  }

  deleteRecord(collection: string, key: string): Promise<void> {
    return this.#deleteItems([getItemKey(collection, key)]);
  }

  async deleteCollection(collection: string): Promise<void> {
    const deleteShard = async (shardIndex: number): Promise<void> => {
      for await (const page of takePages(this.#listIndex(collection, shardIndex), DEFAULT_PAGE_SIZE))
        await this.#deleteItems(page.map(({ sk }) => getItemKey(collection, sk?.S as string)));
    };
    await Promise.all([this.flush(), ...SHARD_INDEXES.map(deleteShard)]);
    await this.#deleteItems(getCounterKeys(collection));
  }

  /** The table's TTL deletes them. */
  async deleteExpired(): Promise<void> {}

  /** Never rejects: changes that could not be written are kept for the next flush. */
  async flush(): Promise<void> {
    this.#flushTimer?.close();
    this.#flushTimer = undefined;
    const writes = this.#countChanges
      .takeAll()
      .entries()
      .map(([collection, counts]) => this.#addToCounter(collection, counts));
    this.#lastFlush = Promise.all([this.#lastFlush, ...writes]).then(() => {});
    await this.#lastFlush;
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#lastUpdates.values());
    await this.flush();
    this.destroyClient();
  }

  async #applyChange<R extends StoredRecord>(
    collection: string,
    key: string,
    change: RecordChange<R>,
  ): Promise<R | undefined> {
    for (let conflictCount = 0; conflictCount < MAX_CONFLICT_COUNT; conflictCount++) {
      const item = await this.client.getItem(getItemKey(collection, key));
      const current = parseItem<R>(item);
      const next = change(current);
      if (!next || next === current) return current;
      if (await this.#tryPut(toItem(collection, next, randomUUID()), item)) {
        this.#recordWrite(collection, current, next);
        return next;
      }
      await sleep(systemClock, Math.random() * 10 * conflictCount);
    }
    throw createStoreError(
      this.url,
      `the record ${JSON.stringify(key)} was changed during each of ${MAX_CONFLICT_COUNT} updates`,
    );
  }

  /** Resolves to false if the stored item is no longer `previous`. */
  #tryPut(item: Item, previous: Item | undefined): Promise<boolean> {
    const command = new PutItemCommand({
      TableName: this.client.table,
      Item: item,
      // The SDK repeats a write whose response was lost, which must not look like a conflict.
      ConditionExpression: `writeId = :next OR ${previous ? "writeId = :previous" : "attribute_not_exists(pk)"}`,
      ExpressionAttributeValues: { ":next": item.writeId, ...(previous && { ":previous": previous.writeId }) } as Item,
    });
    return this.client.send((client, options) =>
      client.send(command, options).then(
        () => true,
        (error) => (error.name === "ConditionalCheckFailedException" ? false : Promise.reject(error)),
      ),
    );
  }

  #recordWrite(collection: string, previous: StoredRecord | undefined, next: StoredRecord): void {
    if (!isJobCollection(collection)) return;
    this.#countChanges.recordWrite(collection, previous, next);
    this.#counterExpiresAt = Math.max(this.#counterExpiresAt, next.expiresAt);
    this.#flushTimer ??= setTimeout(() => void this.flush(), FLUSH_INTERVAL_MS).unref();
  }

  async #addToCounter(collection: string, counts: StatusCounts): Promise<void> {
    const changes = Object.entries(counts).filter(([, amount]) => amount !== 0);
    if (changes.length === 0) return;
    const command = new UpdateItemCommand({
      TableName: this.client.table,
      Key: getCounterKey(collection, randomInt(COUNTER_COUNT)),
      UpdateExpression: `SET expiresAt = :expiresAt ADD ${changes.map(([status]) => `#${status} :${status}`).join(", ")}`,
      ExpressionAttributeNames: Object.fromEntries(changes.map(([status]) => [`#${status}`, status])),
      ExpressionAttributeValues: {
        ":expiresAt": toTtl(this.#counterExpiresAt),
        ...Object.fromEntries(changes.map(([status, amount]) => [`:${status}`, { N: String(amount) }])),
      },
    });
    await this.client
      .send((client, options) => client.send(command, options))
      .catch(() => {
        for (const [status, amount] of changes) this.#countChanges.add(collection, status, amount);
      });
  }

  /** Yields the index entries of one shard, which have only keys. `status` is from `getIndexedStatus`. */
  async *#listIndex(
    collection: string,
    shardIndex: number,
    status?: string,
    query: ListQuery = {},
  ): AsyncGenerator<Item> {
    const { afterIndex = -1, keyContains = "", pageSize = DEFAULT_PAGE_SIZE } = query;
    const prefix = status ? `${status}#` : "";
    const pages = this.client.queryPages({
      IndexName: status ? STATUS_INDEX : POSITION_INDEX,
      KeyConditionExpression: `pk = :pk AND ${status ? "statusPos" : "pos"} BETWEEN :first AND :last`,
      ExpressionAttributeValues: {
        ":pk": getPartition(collection, shardIndex),
        ":first": { S: prefix + formatPosition(afterIndex + 1) },
        ":last": { S: prefix + formatPosition(Number.MAX_SAFE_INTEGER) },
      },
      // A page needs about a sixteenth of its entries from each shard. A search reads on until it has a match.
      Limit: keyContains ? undefined : Math.ceil(pageSize / 4),
    });
    for await (const { Items = [] } of pages) yield* Items.filter(({ sk }) => sk?.S?.includes(keyContains));
  }

  async #deleteItems(keys: readonly Item[]): Promise<void> {
    const TableName = this.client.table;
    await Promise.all(
      keys.map((Key) =>
        this.client.send((client, options) => client.send(new DeleteItemCommand({ TableName, Key }), options)),
      ),
    );
  }
}

function getCounterKeys(collection: string): Item[] {
  return Array.from({ length: COUNTER_COUNT }, (_, index) => getCounterKey(collection, index));
}
