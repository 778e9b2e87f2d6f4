// Sends 10,000 video jobs as a job set to a local server with SQS's weak consistency, and processes them with a fleet
// of workers. Some attempts fail, and one worker is killed half-way. It ends with the set's report.
import type { ChildProcess } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import logUpdate from "log-update";
import { startLocalSqs } from "sqs-crew/local";
import { type JobCounts, openTracker } from "sqs-crew/tracker";
import { getJobCount } from "./arguments.ts";
import { Fleet } from "./fleet.ts";
import type { Video } from "./worker.ts";

const JOB_COUNT = getJobCount(10_000);
const WORKER_COUNT = 4;
const TIMEOUT_MS = 120_000;
const BAR_WIDTH = 24;
const SHOWN_ROW_COUNT = 5;

const interruptController = new AbortController();
process.once("SIGINT", () => interruptController.abort());

const directory = await mkdtemp(join(tmpdir(), "sqs-crew-demo-"));
const tracker = await openTracker(`sqlite:${join(directory, "jobs.db")}`);
const local = await startLocalSqs({ realistic: true });
const queue = await local.sqs.createQueue<Video>("videos", { visibilitySeconds: 3 });
const jobSet = tracker.getJobSet<Video>("launch");
const videos = Array.from(
  { length: JOB_COUNT },
  (_, index): Video => ({ id: index + 1, file: `clip-${index + 1}.mov` }),
);
const { sent } = await jobSet.sendAll(queue, videos, { key: ({ id }) => id });
printLine(`Sent ${formatNumber(sent)} video jobs to a local SQS server. Starting ${WORKER_COUNT} worker processes.`);

let startCount = 0;
const onStart = (_id: number, worker: ChildProcess): void => {
  if (++startCount !== Math.ceil(JOB_COUNT / 2)) return;
  worker.kill("SIGKILL");
  printLine(`Half-way: killed process ${worker.pid} with SIGKILL. The other workers take over its jobs.`);
};
const fleet = new Fleet(new URL("./worker.ts", import.meta.url), [local.endpoint, tracker.url], onStart);
for (let index = 0; index < WORKER_COUNT; index++) fleet.add();

const signal = AbortSignal.any([interruptController.signal, AbortSignal.timeout(TIMEOUT_MS)]);
await jobSet
  .waitUntilComplete({ signal, onProgress: drawProgress })
  .catch((error) => signal.aborted || Promise.reject(error));
if (process.stdout.isTTY) logUpdate.done();
await fleet.stop();

const { total, succeeded } = await jobSet.getCounts();
const retriedJobs = (await Array.fromAsync(jobSet.listJobs())).filter(({ attemptCount }) => attemptCount > 1);
const rows = {
  "jobs sent": total,
  "jobs finished": succeeded,
  "jobs never finished": total - succeeded,
  "jobs that needed another attempt": retriedJobs.length,
  "messages deleted": local.counts().deleted,
};
console.log();
for (const [label, value] of Object.entries(rows)) console.log(`${formatNumber(value).padStart(8)}  ${label}`);
console.log(
  `\n${succeeded === JOB_COUNT ? "Every job ran" : "The run is incomplete"}: ${(performance.now() / 1000).toFixed(1)} s.`,
);

const report = (await Array.fromAsync(jobSet.createReport())).join("");
await Promise.all([local.close(), tracker.close()]);
await rm(join(directory, "jobs.db"));
await writeFile(join(directory, "report.csv"), report);
console.log(`\nThe report is in ${join(directory, "report.csv")}, and begins:\n`);
console.log(
  report
    .trim()
    .split("\n", 1 + SHOWN_ROW_COUNT)
    .join("\n"),
);
process.exitCode = succeeded === JOB_COUNT ? 0 : 1;

function drawProgress({ succeeded, running }: JobCounts): void {
  if (!process.stdout.isTTY) return;
  const bar = "█".repeat(Math.floor((succeeded / JOB_COUNT) * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
  logUpdate(
    `${bar} ${formatNumber(succeeded)} of ${formatNumber(JOB_COUNT)}, ${running} running, ${fleet.size} workers`,
  );
}

/** Prints a line above the progress bar. */
function printLine(line: string): void {
  if (process.stdout.isTTY) logUpdate.clear();
  console.log(line);
}

function formatNumber(value: number): string {
  return value.toLocaleString("en-US");
}
