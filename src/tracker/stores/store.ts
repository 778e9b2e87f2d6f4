// The interface of a tracker's storage. A store knows collections of JSON records, and nothing of jobs or queues.

/** Stored with the data. A release rejects a store of a later version. */
export const FORMAT_VERSION = 1;

/** The fields that a store reads. A record's other fields are opaque JSON. */
export interface StoredRecord {
  readonly key: string;
  readonly status: string;
  /** The record's position in its collection. It never changes. */
  readonly index: number;
  /** The epoch time in ms after which the store may delete the record. */
  readonly expiresAt: number;
}

/** Returns the next version of a record, or `current` or undefined for no write. A store can call it several times. */
export type RecordChange<R> = (current: R | undefined) => R | undefined;

export interface ListQuery {
  /** It can have "succeeded" only alone. */
  readonly statuses?: readonly string[] | undefined;
  readonly afterIndex?: number | undefined;
  readonly keyContains?: string | undefined;
  readonly pageSize?: number | undefined;
}

export type StatusCounts = Record<string, number>;

export interface TrackerStore {
  /** Resolves to the latest version of each record, in the order of `keys`, which are unique. */
  get<R extends StoredRecord>(collection: string, keys: readonly string[]): Promise<(R | undefined)[]>;
  /** Applies `change` atomically, and resolves to the resulting record. */
  update<R extends StoredRecord>(collection: string, key: string, change: RecordChange<R>): Promise<R | undefined>;
  /** Yields non-empty pages, ordered by `index`. */
  list<R extends StoredRecord>(collection: string, query?: ListQuery): AsyncIterable<R[]>;
  /** Whether a record has a status of `UNFINISHED`. It is exact, and its cost does not grow with the collection. */
  hasUnfinished(collection: string): Promise<boolean>;
  /** Counts the records of a job collection at a constant cost. The result can lag, or miss a crashed process's last second. */
  estimateCounts(collection: string): Promise<StatusCounts>;
  /** Counts the records of a job collection exactly. All unfinished ones may be counted as "pending". */
  countRecords(collection: string): Promise<StatusCounts>;
  deleteRecord(collection: string, key: string): Promise<void>;
  deleteCollection(collection: string): Promise<void>;
  /** Deletes expired records, unless the database does so itself. A set's jobs expire with it. */
  deleteExpired(epochMs: number): Promise<void>;
  /** Writes the counts that are still buffered. */
  flush(): Promise<void>;
  close(): Promise<void>;
}

export const UNFINISHED = ["pending", "running"] as const;
export const DEFAULT_PAGE_SIZE = 500;

export const SETS = "sets";
export const WORKERS = "workers";
export const LEASES = "leases";
export const METADATA = "metadata";
const JOBS_PREFIX = "jobs/";

export function getJobCollection(setId: string): string {
  return JOBS_PREFIX + setId;
}

export function isJobCollection(collection: string): boolean {
  return collection.startsWith(JOBS_PREFIX);
}

/** Accumulates the changes of each job collection's counts, so that many writes share one update of a counter. */
export class CountChanges {
  #byCollection = new Map<string, StatusCounts>();

  recordWrite(collection: string, previous: StoredRecord | undefined, next: StoredRecord): void {
    if (previous?.status === next.status || !isJobCollection(collection)) return;
    if (previous) this.add(collection, previous.status, -1);
    this.add(collection, next.status, 1);
  }

  add(collection: string, status: string, amount: number): void {
    const counts = this.#byCollection.getOrInsertComputed(collection, () => ({}));
    counts[status] = (counts[status] ?? 0) + amount;
  }

  takeAll(): Map<string, StatusCounts> {
    const changes = this.#byCollection;
    this.#byCollection = new Map();
    return changes;
  }
}
