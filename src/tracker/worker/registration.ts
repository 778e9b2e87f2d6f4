import { hostname } from "node:os";
import manifest from "../../../package.json" with { type: "json" };
import type { WorkerDescription } from "../../job/tracking.js";
import type { WorkerRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { WORKERS } from "../stores/store.js";

const HEARTBEAT_INTERVAL_MS = 5000;
/** A worker that has not renewed its record for this long has crashed. */
export const WORKER_TIMEOUT_MS = 20_000;
/** How long the record of a stopped or dead worker stays. */
const RETENTION_MS = 3_600_000;
const MAX_LISTED_JOBS = 50;

/** Keeps a worker's record in the tracker. */
export class Registration {
  readonly #startedAt: number;
  readonly #index: number;
  #last: WorkerRecord | undefined;

  constructor(
    private readonly repository: Repository,
    private readonly workerId: string,
    private readonly queues: readonly string[],
    private readonly describeWorker: () => WorkerDescription,
  ) {
    this.#startedAt = repository.clock.epochMs();
    this.#index = repository.createIndex();
  }

  /** Writes the record if the running jobs have changed, or a heartbeat is due. */
  async renew(): Promise<void> {
    const record = this.#createRecord("active");
    const formatState = ({ concurrency, runningCount, jobs }: WorkerRecord): string =>
      String([concurrency, runningCount, jobs.map(({ id }) => id)]);
    const last = this.#last;
    if (last && formatState(last) === formatState(record) && record.seenAt - last.seenAt < HEARTBEAT_INTERVAL_MS)
      return;
    await this.#write(record);
  }

  stop(): Promise<void> {
    return this.#write(this.#createRecord("stopped"));
  }

  async #write(record: WorkerRecord): Promise<void> {
    await this.repository.store.update(WORKERS, record.key, () => record);
    this.#last = record;
  }

  #createRecord(status: WorkerRecord["status"]): WorkerRecord {
    const { concurrency, jobs } = this.describeWorker();
    const seenAt = this.repository.clock.epochMs();
    return {
      key: this.workerId,
      status,
      index: this.#index,
      expiresAt: seenAt + RETENTION_MS,
      host: hostname(),
      pid: process.pid,
      version: manifest.version,
      queues: this.queues,
      concurrency,
      runningCount: jobs.length,
      jobs: jobs
        .slice(0, MAX_LISTED_JOBS)
        .map(({ id, queue, jobSet, key, startedAt }) => ({ id, queue, jobSet, key, startedAt: startedAt.getTime() })),
      startedAt: this.#startedAt,
      seenAt,
    };
  }
}
