import { Command } from "commander";
import type { JobSet } from "../../tracker/job-set.js";
import { JOB_STATUSES } from "../../tracker/records.js";
import type { Tracker } from "../../tracker/tracker.js";
import type { JobSetStatus } from "../../tracker/view-types.js";
import { formatDuration } from "../../util/format.js";
import { escapeControlCharacters, truncateText } from "../../util/text.js";
import { UsageError } from "../errors.js";
import { formatExamples } from "../flags.js";
import { assertKnownJobKeys, formatCounts, formatSetProgress, formatTable } from "../job-sets/format.js";
import { createTrackerOption, JOB_SET_HELP, openFlagTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { printResult, printStderr, printStdout } from "../terminal/output.js";

interface Flags extends TrackerFlags {
  workers?: boolean;
}

const MAX_SHOWN_LENGTH = 2000;
const MAX_SHOWN_JOBS = 3;

export default new Command("status")
  .summary("show the job sets, one set, one job or the workers")
  .description("List the job sets. With a name, show that set's progress, and with a key, that job's record.")
  .argument("[name]", JOB_SET_HELP)
  .argument("[key]", "the key of a job")
  .option("--workers", "list the workers that use the tracker, and their running jobs")
  .addOption(createTrackerOption())
  .addHelpText(...formatExamples("status", "status launch", "status launch 4711", "status --workers"))
  .action(printStatus);

async function printStatus(name: string | undefined, key: string | undefined, flags: Flags): Promise<void> {
  if (flags.workers && name !== undefined) throw new UsageError("--workers takes no job set.");
  const tracker = await openFlagTracker(flags);
  if (name === undefined) return flags.workers ? printWorkers(tracker, flags) : printSets(tracker, flags);
  return key === undefined ? printSet(tracker.getJobSet(name), flags) : printJob(tracker.getJobSet(name), key, flags);
}

async function printSets(tracker: Tracker, flags: Flags): Promise<void> {
  const sets = await tracker.listJobSets();
  if (sets.length === 0) return printStderr(`The tracker ${tracker.url} has no job sets.`);
  const columns = ["total", ...JOB_STATUSES] as const;
  const rows = sets.map(({ name, state, counts }) => [
    escapeControlCharacters(name),
    state,
    ...columns.map((column) => counts[column]),
  ]);
  printRows(flags, sets.map(omitHistory), ["JOB SET", "STATE", ...columns.map((column) => column.toUpperCase())], rows);
}

async function printSet(jobSet: JobSet, flags: Flags): Promise<void> {
  const status = await jobSet.getStatus();
  const { name, state, counts, queues, createdAt, completedAt } = status;
  const description = {
    sending: "is being sent",
    interrupted: "cannot complete, because its last send did not finish: send it again",
    working: `was created ${formatAge(createdAt)}, and is in progress`,
    complete: `was completed ${formatAge(completedAt ?? createdAt)}`,
  }[state];
  const lines = [
    `${name}, on ${queues.join(" and ")}, ${description}.`,
    formatSetProgress(counts, status),
    formatCounts(counts),
  ];
  printResult(flags, omitHistory(status), ...lines.filter(Boolean));
}

async function printJob(jobSet: JobSet, key: string, flags: Flags): Promise<void> {
  const found = await jobSet.getJob(key);
  if (!found) return assertKnownJobKeys(jobSet.name, [key]);
  const { index, ...job } = found;
  const fields = {
    key: job.key,
    status: job.status,
    attempts: job.attemptCount,
    worker: job.worker,
    started: job.startedAt && `${job.startedAt.toISOString()}, ${formatAge(job.startedAt)}`,
    duration: job.durationMs === undefined ? undefined : formatDuration(job.durationMs),
    progress: job.progress === undefined ? undefined : `${Math.floor(job.progress * 100)}%`,
    note: job.note,
    checkpoint: JSON.stringify(job.checkpoint),
    result: JSON.stringify(job.result) ?? job.resultError,
    error: job.error,
    body: JSON.stringify(job.body),
  };
  const rows = Object.entries(fields).flatMap(([label, value]) =>
    value === undefined ? [] : [[label, truncateText(String(value), MAX_SHOWN_LENGTH)]],
  );
  printResult(flags, job, ...formatTable(rows));
}

async function printWorkers(tracker: Tracker, flags: Flags): Promise<void> {
  const workers = await tracker.listWorkers();
  if (workers.length === 0) return printStderr(`No running worker uses the tracker ${tracker.url}.`);
  const rows = workers.map(({ id, version, queues, runningCount, concurrency, startedAt, jobs }) => {
    const keys = jobs.slice(0, MAX_SHOWN_JOBS).map((job) => truncateText(job.key ?? job.id, 40));
    const suffix = runningCount > keys.length ? `, and ${runningCount - keys.length} more` : "";
    return [
      id,
      version,
      queues.join(),
      `${runningCount} of ${concurrency}`,
      formatAge(startedAt),
      keys.join(", ") + suffix,
    ];
  });
  printRows(flags, workers, ["WORKER", "VERSION", "QUEUES", "SLOTS", "STARTED", "JOBS"], rows);
}

function printRows(flags: Flags, items: readonly object[], heading: string[], rows: (string | number)[][]): void {
  const lines = flags.json ? items.map((item) => JSON.stringify(item)) : formatTable([heading, ...rows]);
  for (const line of lines) printStdout(line);
}

function omitHistory({ history, ...status }: JobSetStatus): object {
  return status;
}

function formatAge(time: Date): string {
  return `${formatDuration(Math.max(0, Date.now() - time.getTime()))} ago`;
}
