import type { Queue } from "../queue/queue.js";
import { takePages } from "../util/iterables.js";
import {
  assertKnownKeys,
  createOptionError,
  validateEnum,
  validateInteger,
  validateOptional,
} from "../util/options.js";
import { fetchCounts, tryCheckCompletion } from "./completion.js";
import { applySetCancellation, cancelJob } from "./job-transitions.js";
import {
  CANCELLABLE_STATUSES,
  JOB_STATUSES,
  type JobCounts,
  type JobRecord,
  type JobStatus,
  type SetRecord,
} from "./records.js";
import type { Repository } from "./repository.js";
import {
  type InternalSendOptions,
  JobSetSend,
  type JobSetSendOptions,
  type JobSetSendResult,
} from "./send/job-set-send.js";
import { type JobKey, validateName } from "./send/keys.js";
import { retryJobs } from "./send/retry.js";
import { SendPreview } from "./send/send-preview.js";
import { reopenSet } from "./set-state.js";
import { DEFAULT_PAGE_SIZE } from "./stores/store.js";
import type { JobSetStatus, TrackedJob } from "./view-types.js";
import { fetchSetStatus, toTrackedJob } from "./views.js";
import { type WaitOptions, waitUntilComplete } from "./wait.js";

export interface ListJobsOptions {
  status?: JobStatus | undefined;
  keyContains?: string | undefined;
  /** The `index` of the last job of an earlier listing. */
  afterIndex?: number | undefined;
  limit?: number | undefined;
}

export interface ReportOptions {
  status?: JobStatus | undefined;
  /** Default "csv". */
  format?: "csv" | "jsonl" | undefined;
}

/** A named set of jobs, from `tracker.getJobSet()`. The first send creates it. */
export class JobSet<Body = unknown, Result = unknown> {
  readonly name: string;
  readonly #repository: Repository;

  /** @internal */
  constructor(repository: Repository, name: string) {
    this.name = validateName("name", name);
    this.#repository = repository;
  }

  /** Enqueues the bodies whose keys are new, failed, cancelled, missing or unconfirmed, so it is safe to repeat. */
  sendAll<T extends Body, Completion = unknown>(
    // biome-ignore lint/suspicious/noExplicitAny: only the type that the queue sends matters
    queue: Queue<any, T>,
    bodies: Iterable<T> | AsyncIterable<T>,
    options: JobSetSendOptions<T, Completion> = {},
  ): Promise<JobSetSendResult> {
    return this.sendWith(queue, bodies, options, {});
  }

  /** @internal */
  async sendWith<T>(
    queue: Queue<unknown, T>,
    bodies: Iterable<T> | AsyncIterable<T>,
    options: JobSetSendOptions<T>,
    internal: InternalSendOptions,
  ): Promise<JobSetSendResult> {
    return new JobSetSend(this.#repository, this.name, queue, options, internal).run(bodies);
  }

  /** @internal Lets the command line reject a file before it sends anything. */
  createPreview(keySource: string, onWait: (seconds: number) => void): Promise<SendPreview> {
    return SendPreview.create(this.#repository, this.name, keySource, onWait);
  }

  async getCounts(): Promise<JobCounts> {
    return fetchCounts(this.#repository, await this.#getRecord());
  }

  async getStatus(): Promise<JobSetStatus> {
    return fetchSetStatus(this.#repository, await this.#getRecord());
  }

  /** Resolves to undefined if the set has no such key. */
  async getJob(key: JobKey): Promise<TrackedJob<Body, Result> | undefined> {
    const [job] = await this.#repository.getJobs((await this.#getRecord()).id, [validateName("key", key)]);
    return job && (toTrackedJob(job) as TrackedJob<Body, Result>);
  }

  /** Yields the jobs in the order of the input, in bounded memory. */
  async *listJobs(options: ListJobsOptions = {}): AsyncGenerator<TrackedJob<Body, Result>> {
    assertKnownKeys("listJobs option", options, ["status", "keyContains", "afterIndex", "limit"]);
    let remainingCount =
      validateOptional(validateInteger, "limit", options.limit, 1, Number.MAX_SAFE_INTEGER) ?? Infinity;
    for await (const page of this.#listPages(await this.#getRecord(), options)) {
      yield* page.slice(0, remainingCount).map(toTrackedJob) as TrackedJob<Body, Result>[];
      remainingCount -= page.length;
      if (remainingCount <= 0) return;
    }
  }

  /** Yields the text of a report with each job's input and outcome, in the order of the input. */
  async *createReport(options: ReportOptions = {}): AsyncGenerator<string> {
    const { status, format = "csv" } = assertKnownKeys("createReport option", options, ["status", "format"]);
    validateEnum("format", format, ["csv", "jsonl"]);
    const set = await this.#getRecord();
    const { formatCsvReport, formatJsonLinesReport } = await import("./report.js");
    const pages = this.#listPages(set, { status });
    yield* format === "csv" ? formatCsvReport(set.columns, pages) : formatJsonLinesReport(pages);
  }

  /** Resolves to the final counts when every job has ended, the send is over and `onComplete` has been sent. */
  waitUntilComplete(options: WaitOptions = {}): Promise<JobCounts> {
    return waitUntilComplete(this.#repository, this.name, options);
  }

  /** Cancels the unfinished and missing jobs among `keys`, or all of them. `unknownKeys` are not in the set. */
  async cancel(keys?: Iterable<JobKey>): Promise<{ cancelled: number; unknownKeys: string[] }> {
    const repository = this.#repository;
    const uniqueKeys = keys === undefined ? undefined : validateKeys(keys);
    let set = await this.#getRecord();
    if (!uniqueKeys) {
      // Workers read this mark, so they stop long before a million records have been written.
      const cancelledAt = repository.clock.epochMs();
      set = await repository.updateSet(set, (current) => ({
        ...current,
        cancelledSendNumber: current.sendCount,
        cancelledAt,
      }));
    }
    const result = { cancelled: 0, unknownKeys: [] as string[] };
    const cancelKey = async (key: string): Promise<void> => {
      let isChanged = false;
      const job = await repository.updateJob(set.id, key, (current) => {
        const next = uniqueKeys ? cancelJob(current) : applySetCancellation(current, set);
        isChanged = next !== current;
        return next;
      });
      if (!job) result.unknownKeys.push(key);
      else if (isChanged) result.cancelled++;
    };
    const pages = uniqueKeys ? takePages(uniqueKeys, DEFAULT_PAGE_SIZE) : this.#listCancellableKeys(set);
    for await (const page of pages) await Promise.all(page.map(cancelKey));
    await repository.store.flush();
    // The final counts of a complete set change only if it had missing jobs.
    set = await repository.updateSet(set, (current) =>
      current.finalCounts?.missing === 0 ? undefined : reopenSet(current),
    );
    await tryCheckCompletion(repository, set);
    return result;
  }

  /** Sends the stored inputs of the failed, cancelled and missing jobs among `keys` again. Default: all failed and missing jobs. */
  async retry(keys?: Iterable<JobKey>): Promise<{ sent: number; unknownKeys: string[] }> {
    return retryJobs(this.#repository, await this.#getRecord(), keys === undefined ? undefined : validateKeys(keys));
  }

  #getRecord(): Promise<SetRecord> {
    return this.#repository.getSet(this.name);
  }

  #listPages(set: SetRecord, { status, keyContains, afterIndex, limit }: ListJobsOptions): AsyncIterable<JobRecord[]> {
    const statuses = status === undefined ? undefined : [validateEnum("status", status, JOB_STATUSES)];
    const query = { statuses, keyContains, afterIndex, pageSize: Math.min(limit ?? Infinity, DEFAULT_PAGE_SIZE) };
    return this.#repository.listJobs(set.id, query);
  }

  async *#listCancellableKeys(set: SetRecord): AsyncGenerator<string[]> {
    for await (const page of this.#repository.listJobs(set.id, { statuses: CANCELLABLE_STATUSES }))
      yield page.map(({ key }) => key);
  }
}

function validateKeys(keys: Iterable<JobKey>): Set<string> {
  // A string is iterable too, and would name each of its characters.
  if (typeof keys !== "object" || keys === null || !(Symbol.iterator in keys))
    throw createOptionError({ option: "keys", rule: "must be an array of keys" }, TypeError);
  return new Set(Array.from(keys, (key) => validateName("key", key)));
}
