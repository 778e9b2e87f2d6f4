import type { JobSet } from "../../tracker/job-set.js";
import type { Tracker } from "../../tracker/tracker.js";
import type { JobSetStatus, RegisteredWorker, TrackedJob } from "../../tracker/view-types.js";
import type { Clock } from "../../util/clock.js";
import { truncateText } from "../../util/text.js";
import { CachedLoader } from "../cached-loader.js";
import { assertWritable, HttpError } from "../errors.js";
import type { Handlers } from "../protocol.js";
import type { JobSetView, OutcomeSample, RegisteredWorkerView, TrackedJobRow } from "./protocol.js";

type Method =
  "listJobSets" | "getJobSet" | "listJobs" | "getJob" | "cancelJobs" | "retryJobs" | "listRegisteredWorkers";

const PAGE_SIZE = 50;
const PREVIEW_LENGTH = 200;
const PREVIEW_FIELDS = ["error", "resultError", "result", "body"] as const;
const RUNNING_PREVIEW_FIELDS = ["note", "body"] as const;
const CACHE_TTL_MS = 1000;
const MIN_REFRESH_MS = 2000;
/** A search reads every key of its set, so it is repeated only after this many times its duration. */
const REFRESH_TO_DURATION_RATIO = 20;

/** None of these receives a message, and only `retryJobs` and a completed set send any. */
export function createJobSetHandlers(
  tracker: Tracker | undefined,
  clock: Clock,
  isReadOnly: boolean,
): Pick<Handlers, Method> {
  const setLoader = new CachedLoader(clock, async () => (await tracker?.listJobSets()) ?? []);
  const workerLoader = new CachedLoader(clock, async () => (await tracker?.listWorkers({ includeGone: true })) ?? []);
  const getJobSet = (name: string): JobSet => requireTracker(tracker).getJobSet(name);
  const getWritableJobSet = (name: string): JobSet => {
    assertWritable(isReadOnly, name);
    return getJobSet(name);
  };

  return {
    listJobSets: async () => (await setLoader.get(CACHE_TTL_MS)).map(toJobSetView).reverse(),

    async getJobSet({ name }) {
      const status = await getJobSet(name).getStatus();
      return { ...toJobSetView(status), history: getHistory(status, clock.epochMs()) };
    },

    async listJobs({ name, status, search, afterIndex }) {
      const startMs = clock.monotonicMs();
      const query = { status, keyContains: search || undefined, afterIndex, limit: PAGE_SIZE + 1 };
      const jobs = await Array.fromAsync(getJobSet(name).listJobs(query));
      return {
        rows: jobs.slice(0, PAGE_SIZE).map(toJobRow),
        nextIndex: jobs.length > PAGE_SIZE ? jobs[PAGE_SIZE - 1]?.index : undefined,
        refreshMs: Math.max(MIN_REFRESH_MS, REFRESH_TO_DURATION_RATIO * (clock.monotonicMs() - startMs)),
      };
    },

    async getJob({ name, key }) {
      const job = await getJobSet(name).getJob(key);
      if (!job) throw new HttpError(404, `The job set ${name} has no key ${key}.`);
      const { body, result, checkpoint, startedAt, ...fields } = job;
      const texts = { body: toText(body), result: toText(result), checkpoint: toText(checkpoint) };
      return { ...fields, ...texts, startedAtMs: startedAt?.getTime() };
    },

    cancelJobs: async ({ name, keys }) => ({ count: (await getWritableJobSet(name).cancel(keys)).cancelled }),
    retryJobs: async ({ name, keys }) => ({ count: (await getWritableJobSet(name).retry(keys)).sent }),

    async listRegisteredWorkers() {
      return (await workerLoader.get(CACHE_TTL_MS)).map((worker) => toWorkerView(worker, clock.epochMs()));
    },
  };
}

export function requireTracker(tracker: Tracker | undefined): Tracker {
  if (!tracker) throw new HttpError(404, "Job sets need a tracker. Start sqs-crew ui with --tracker.");
  return tracker;
}

function toJobSetView(status: JobSetStatus): JobSetView {
  const { name, state, counts, queues, perSecond, secondsLeft, createdAt, completedAt } = status;
  const times = { createdAtMs: createdAt.getTime(), completedAtMs: completedAt?.getTime() };
  return { name, state, counts, queues, perSecond, secondsLeft, ...times };
}

/** Ends with the current counts, because the tracker stores no sample while they are constant. */
function getHistory({ history, counts, completedAt }: JobSetStatus, nowMs: number): OutcomeSample[] {
  const samples = history.map(({ time, ...outcomes }) => ({ epochMs: time.getTime(), ...outcomes }));
  const isCurrent = completedAt !== undefined || nowMs <= (samples.at(-1)?.epochMs ?? 0);
  return isCurrent ? samples : [...samples, { epochMs: nowMs, ...counts }];
}

function toJobRow(job: TrackedJob): TrackedJobRow {
  const { key, status, attemptCount, durationMs, progress } = job;
  const field = (status === "running" ? RUNNING_PREVIEW_FIELDS : PREVIEW_FIELDS).find(
    (name) => job[name] !== undefined,
  );
  const preview = field && { field, text: truncateText(toText(job[field]) ?? "", PREVIEW_LENGTH).replace(/\s+/g, " ") };
  return { key, status, attemptCount, durationMs, progress, preview };
}

function toText(value: unknown): string | undefined {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function toWorkerView(
  { startedAt: _, seenAt, jobs, ...fields }: RegisteredWorker,
  nowMs: number,
): RegisteredWorkerView {
  return {
    ...fields,
    seenAtMs: seenAt.getTime(),
    jobs: jobs.map(({ startedAt, ...job }) => ({ ...job, runningMs: Math.max(0, nowMs - startedAt.getTime()) })),
  };
}
