import { existsSync } from "node:fs";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { sleep, systemClock } from "../../util/clock.js";
import { InFlightCounter } from "../../util/in-flight-counter.js";
import { yieldToEventLoop } from "../../util/timers.js";
import { createStoreError } from "../errors.js";
import {
  CountChanges,
  DEFAULT_PAGE_SIZE,
  getJobCollection,
  LEASES,
  type ListQuery,
  type RecordChange,
  SETS,
  type StatusCounts,
  type StoredRecord,
  type TrackerStore,
  UNFINISHED,
  WORKERS,
} from "./store.js";

/** "SQSC", which marks the file as a tracker's. */
const APPLICATION_ID = 0x53515343;
const SCHEMA = `
  CREATE TABLE records (
    collection TEXT NOT NULL, key TEXT NOT NULL, status TEXT NOT NULL, position INTEGER NOT NULL, data TEXT NOT NULL,
    UNIQUE (collection, key)
  ) STRICT;
  CREATE INDEX records_by_position ON records (collection, position, key);
  CREATE INDEX records_by_status ON records (collection, status, position);
  CREATE TABLE counts (
    collection TEXT NOT NULL, status TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (collection, status)
  ) STRICT, WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};`;
const SELECT_ROW = "SELECT rowid, data FROM records WHERE collection = ? AND key = ?";
const UPDATE_ROW = "UPDATE records SET status = ?, data = ? WHERE rowid = ? AND data = ?";
/** Bounds the time for which a transaction blocks the event loop and the other processes. */
const MAX_TRANSACTION_ROWS = 2000;
const MAX_CACHED_ROWS = 2000;
const LOCK_TIMEOUT_MS = 5000;
const MAX_LOCK_RETRY_MS = 20;
const SQLITE_BUSY = 5;

interface Row {
  readonly collection: string;
  readonly rowId: number;
  readonly data: string;
  readonly record: StoredRecord;
}

interface PendingUpdate {
  readonly collection: string;
  readonly key: string;
  readonly change: RecordChange<StoredRecord>;
  resolve(record: StoredRecord | undefined): void;
  reject(error: unknown): void;
}

/** Stores records in one file, for the processes of one machine. Concurrent updates share a transaction. */
export class SqliteStore implements TrackerStore {
  readonly #statements = new Map<string, StatementSync>();
  readonly #pendingUpdates: PendingUpdate[] = [];
  /** By key, the rows of the jobs that this process is running, whose next write then needs no read. */
  readonly #runningRows = new Map<string, Row>();
  readonly #writes = new InFlightCounter();
  #isWriting = false;

  private constructor(
    private readonly database: DatabaseSync,
    private readonly url: string,
  ) {}

  static async open(url: string, path: string, canCreate: boolean): Promise<SqliteStore> {
    if (!canCreate && !existsSync(path)) throw createStoreError(url, "the file does not exist");
    let store: SqliteStore;
    try {
      store = new SqliteStore(new DatabaseSync(path), url);
    } catch (cause) {
      throw createStoreError(url, cause, "Its directory must exist and be writable.");
    }
    await store.#initialize().catch((error) => {
      store.database.close();
      throw error;
    });
    return store;
  }

  get<R>(collection: string, keys: readonly string[]): Promise<(R | undefined)[]> {
    return this.#run(() => keys.map((key) => this.#select(collection, key)?.record as R | undefined));
  }

  update<R extends StoredRecord>(collection: string, key: string, change: RecordChange<R>): Promise<R | undefined> {
    return new Promise((resolve, reject) => {
      this.#pendingUpdates.push({ collection, key, change, resolve, reject } as unknown as PendingUpdate);
      if (!this.#isWriting) void this.#writes.track(() => this.#writePendingUpdates());
    });
  }

  /** Each page is a query of its own, because an open cursor would keep the write-ahead log from being truncated. */
  async *list<R extends StoredRecord>(collection: string, query: ListQuery = {}): AsyncGenerator<R[]> {
    const { statuses = [], keyContains = "", pageSize = DEFAULT_PAGE_SIZE } = query;
    const select = "SELECT position, data FROM records WHERE collection = ?1 AND position > ?2 AND instr(key, ?3)";
    // SQLite merges the ordered parts of a UNION ALL, whereas it would sort every match of an IN.
    const parts = statuses.map((_, index) => `${select} AND status = ?${index + 5}`);
    const sql = `${parts.join(" UNION ALL ") || select} ORDER BY position LIMIT ?4`;
    for (let afterIndex = query.afterIndex ?? -1; ; await yieldToEventLoop()) {
      const rows = await this.#run(() =>
        this.#prepare(sql).all(collection, afterIndex, keyContains, pageSize, ...statuses),
      );
      if (rows.length > 0) yield rows.map((row) => JSON.parse(row.data as string));
      if (rows.length < pageSize) return;
      afterIndex = rows.at(-1)?.position as number;
    }
  }

  async hasUnfinished(collection: string): Promise<boolean> {
    const counts = await this.countRecords(collection);
    return UNFINISHED.some((status) => counts[status]);
  }

  estimateCounts(collection: string): Promise<StatusCounts> {
    return this.countRecords(collection);
  }

  async countRecords(collection: string): Promise<StatusCounts> {
    const rows = await this.#query("SELECT status, count FROM counts WHERE collection = ?", collection);
    return Object.fromEntries(rows.map(({ status, count }) => [status, count]));
  }

  async deleteRecord(collection: string, key: string): Promise<void> {
    await this.#query("DELETE FROM records WHERE collection = ? AND key = ?", collection, key);
  }

  async deleteCollection(collection: string): Promise<void> {
    const sql = "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE collection = ? LIMIT ?)";
    while ((await this.#run(() => this.#prepare(sql).run(collection, MAX_TRANSACTION_ROWS))).changes > 0)
      await yieldToEventLoop();
    await this.#query("DELETE FROM counts WHERE collection = ?", collection);
  }

  async deleteExpired(epochMs: number): Promise<void> {
    const sql = `SELECT collection, key, data ->> 'id' AS id FROM records
      WHERE collection IN (?, ?, ?) AND data ->> 'expiresAt' <= ?`;
    for (const { collection, key, id } of await this.#query(sql, SETS, WORKERS, LEASES, epochMs)) {
      if (collection === SETS) await this.deleteCollection(getJobCollection(id as string));
      await this.deleteRecord(collection as string, key as string);
    }
  }

  /** The counts are written with their records. */
  async flush(): Promise<void> {}

  async close(): Promise<void> {
    await this.#writes.waitUntilIdle();
    if (this.database.isOpen) this.database.close();
  }

  async #initialize(): Promise<void> {
    const isTracker = (): boolean => this.#prepare("PRAGMA application_id").get()?.application_id === APPLICATION_ID;
    const createSchema = (): void => {
      if (isTracker()) return;
      if (this.#prepare("SELECT 1 FROM sqlite_schema").get()) throw new Error("the file is another program's database");
      this.database.exec(SCHEMA);
    };
    await this.#run(() => isTracker() || this.#runTransaction(createSchema));
    // A commit then survives a killed process without an fsync. A power failure can undo the last commits.
    await this.#run(() => this.database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"));
  }

  async #writePendingUpdates(): Promise<void> {
    this.#isWriting = true;
    do {
      await yieldToEventLoop();
      // The jobs that have just ended free their slots, so the next tick brings as many claims.
      if (this.#pendingUpdates.length > 1) await yieldToEventLoop();
      const updates = this.#pendingUpdates.splice(0, MAX_TRANSACTION_ROWS);
      try {
        const records = await this.#run(() => this.#runTransaction(() => this.#applyUpdates(updates)));
        for (const [index, { resolve }] of updates.entries()) resolve(records[index]);
      } catch (error) {
        for (const { reject } of updates) reject(error);
      }
    } while (this.#pendingUpdates.length > 0);
    this.#isWriting = false;
  }

  #applyUpdates(updates: readonly PendingUpdate[]): (StoredRecord | undefined)[] {
    const addCount = this.#prepare(
      "INSERT INTO counts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
    );
    const countChanges = new CountChanges();
    const records = updates.map((update) => this.#applyUpdate(update, countChanges));
    for (const [collection, counts] of countChanges.takeAll())
      for (const [status, amount] of Object.entries(counts)) if (amount !== 0) addCount.run(collection, status, amount);
    return records;
  }

  #applyUpdate(update: PendingUpdate, countChanges: CountChanges): StoredRecord | undefined {
    const { collection, key, change } = update;
    const cachedRow = this.#runningRows.get(key);
    this.#runningRows.delete(key);
    const row = cachedRow?.collection === collection ? cachedRow : this.#select(collection, key);
    const next = change(row?.record);
    if (next && next !== row?.record && this.#tryWrite(collection, row, next)) {
      countChanges.recordWrite(collection, row?.record, next);
      return next;
    }
    // A cached row can be out of date, which only a write detects.
    return row && row === cachedRow ? this.#applyUpdate(update, countChanges) : row?.record;
  }

  /** Returns false if `row` is no longer the stored version. */
  #tryWrite(collection: string, row: Row | undefined, record: StoredRecord): boolean {
    const { key, status, index } = record;
    const data = JSON.stringify(record);
    const { changes } = row
      ? this.#prepare(UPDATE_ROW).run(status, data, row.rowId, row.data)
      : this.#prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?)").run(collection, key, status, index, data);
    if (this.#runningRows.size >= MAX_CACHED_ROWS) this.#runningRows.clear();
    if (changes && row && status === "running")
      this.#runningRows.set(key, { collection, rowId: row.rowId, data, record });
    return changes > 0;
  }

  #runTransaction<T>(action: () => T): T {
    this.#prepare("BEGIN IMMEDIATE").run();
    try {
      const result = action();
      this.#prepare("COMMIT").run();
      return result;
    } finally {
      if (this.database.isTransaction) this.database.exec("ROLLBACK");
    }
  }

  /** Retries while another process holds the lock. SQLite's own busy timeout would block the event loop. */
  async #run<T>(action: () => T): Promise<T> {
    let deadlineMs: number | undefined;
    for (let attemptCount = 1; ; attemptCount++) {
      try {
        return action();
      } catch (cause) {
        deadlineMs ??= systemClock.monotonicMs() + LOCK_TIMEOUT_MS;
        const isBusy = ((cause as { errcode: number }).errcode & 0xff) === SQLITE_BUSY;
        if (!isBusy || systemClock.monotonicMs() > deadlineMs) throw createStoreError(this.url, cause);
      }
      await sleep(systemClock, Math.random() * Math.min(attemptCount, MAX_LOCK_RETRY_MS));
    }
  }

  #query(sql: string, ...parameters: SQLInputValue[]): Promise<Record<string, unknown>[]> {
    return this.#run(() => this.#prepare(sql).all(...parameters));
  }

  #select(collection: string, key: string): Row | undefined {
    const row = this.#prepare(SELECT_ROW).get(collection, key) as { rowid: number; data: string } | undefined;
    return row && { collection, rowId: row.rowid, data: row.data, record: JSON.parse(row.data) };
  }

  #prepare(sql: string): StatementSync {
    return this.#statements.getOrInsertComputed(sql, () => this.database.prepare(sql));
  }
}
