import type { SessionOptions, TrackerOption, TrackerSession } from "../job/tracking.js";
import type { JobSetReference } from "../message/state.js";
import type { MessageMove, ScanTracker } from "../queue/scan/scan-tracker.js";
import { JobSet } from "./job-set.js";
import type { SetRecord, WorkerRecord } from "./records.js";
import type { Repository } from "./repository.js";
import { recordFlush, recordMove } from "./scans.js";
import { validateName } from "./send/keys.js";
import { getJobCollection, SETS, WORKERS } from "./stores/store.js";
import type { JobSetStatus, RegisteredWorker } from "./view-types.js";
import { fetchSetStatus, toRegisteredWorker } from "./views.js";
import { Session } from "./worker/session.js";

/** The record of job sets and workers, from `openTracker`. One per process is enough. */
export class Tracker implements TrackerOption, ScanTracker, AsyncDisposable {
  readonly url: string;
  readonly #repository: Repository;

  /** @internal */
  constructor(repository: Repository) {
    this.url = repository.settings.url;
    this.#repository = repository;
  }

  /** Returns the set with this name, without making a request. */
  getJobSet<Body = unknown, Result = unknown>(name: string): JobSet<Body, Result> {
    return new JobSet(this.#repository, name);
  }

  /** Resolves to the status of every set, the oldest first. */
  async listJobSets(): Promise<JobSetStatus[]> {
    const statuses: JobSetStatus[] = [];
    for await (const page of this.#repository.store.list<SetRecord>(SETS))
      statuses.push(...(await Promise.all(page.map((set) => fetchSetStatus(this.#repository, set)))));
    return statuses;
  }

  /** Resolves to the active workers, the oldest first. `includeGone` adds those that stopped or crashed in the last hour. */
  async listWorkers({ includeGone = false }: { includeGone?: boolean | undefined } = {}): Promise<RegisteredWorker[]> {
    const { store, clock } = this.#repository;
    const records = (await Array.fromAsync(store.list<WorkerRecord>(WORKERS))).flat();
    const nowMs = clock.epochMs();
    const workers = records
      .filter(({ expiresAt }) => expiresAt > nowMs)
      .map((record) => toRegisteredWorker(record, nowMs));
    return workers.filter(({ status }) => includeGone || status === "active");
  }

  /** Deletes a set and its records, and resolves to whether it existed. A job of the set that arrives later is dead-lettered. */
  async deleteJobSet(name: string): Promise<boolean> {
    const { store } = this.#repository;
    const set = await this.#repository.findSet(validateName("name", name));
    if (!set) return false;
    // Without it, the set would look complete, and send it, once its unfinished records are gone.
    await this.#repository.updateSet(set, (current) => ({ ...current, onComplete: undefined }));
    await store.deleteCollection(getJobCollection(set.id));
    await store.deleteRecord(SETS, set.key);
    return true;
  }

  /** @internal */
  openSession(options: SessionOptions): TrackerSession {
    return new Session(this.#repository, options);
  }

  /** @internal */
  recordFlush(reference: JobSetReference): Promise<void> {
    return recordFlush(this.#repository, reference);
  }

  /** @internal */
  recordMove(reference: JobSetReference, move: MessageMove): Promise<boolean> {
    return recordMove(this.#repository, reference, move);
  }

  /** Waits for pending writes, and closes the store. Stop workers first. */
  close(): Promise<void> {
    return this.#repository.store.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
