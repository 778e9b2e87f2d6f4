// Runs a job set of 100,000 jobs on 4 processes and the realistic server, with faults in 10% of requests and a SIGKILL every 3 s.
// One process is never killed, so that its memory growth can be measured. Run it with: npm run soak
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "csv-parse/sync";
import { SendAllError } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";
import { openTracker } from "sqs-crew/tracker";
import { credentials, Fleet } from "../../examples/demo/fleet.ts";

const JOB_COUNT = 100_000;
const FAULT_RATE = 0.1;
const KILL_INTERVAL_MS = 3000;
const TIMEOUT_MS = 600_000;
/** Measured over the last two thirds of the run. A leak of 100 bytes per job would exceed `live`. */
const MAX_GROWTH_MB = { live: 1.5, resident: 25 };

const local = await startLocalSqs({ realistic: true, faults: FAULT_RATE, seed: Date.now(), credentials, ledger: true });
const queue = await local.sqs.createQueue("soak", { visibilitySeconds: 5, deadLetter: true });
const doneQueue = await local.sqs.createQueue("done");
const directory = mkdtempSync(join(tmpdir(), "sqs-crew-soak-"));
process.on("exit", () => rmSync(directory, { recursive: true }));
await using tracker = await openTracker(`sqlite:${join(directory, "jobs.db")}`);
const jobSet = tracker.getJobSet("soak");
const jobs = Array.from({ length: JOB_COUNT }, (_, job) => job);

const successReports = [];
const failedJobs = new Set();
const memorySamples = [];
const fleet = new Fleet(new URL("./worker.ts", import.meta.url), [local.endpoint, tracker.url], (report) => {
  if (report.memory) memorySamples.push(report.memory);
  else if (report.hasFailed) failedJobs.add(report.job);
  else successReports.push(report);
});
const longLivedWorker = fleet.add("--expose-gc");
const killableWorkers = [fleet.add(), fleet.add(), fleet.add()];
let killCount = 0;
const killTimer = setInterval(() => {
  if (killableWorkers.shift().kill("SIGKILL")) killCount++;
  killableWorkers.push(fleet.add());
}, KILL_INTERVAL_MS);

let remainingCount = JOB_COUNT;
let isStillRunning = false;
try {
  await sendEveryJob();
  await jobSet.cancel(jobs.filter((job) => job % 100 === 99));
  await jobSet.waitUntilComplete({ signal: AbortSignal.timeout(TIMEOUT_MS), onError: () => {} });
  remainingCount = await waitUntilEmpty();
  isStillRunning = longLivedWorker.exitCode === null && longLivedWorker.signalCode === null;
} finally {
  clearInterval(killTimer);
  await fleet.stop();
  await local.close();
}

const succeededJobs = new Set(successReports.map(({ job }) => job));
const deadLetters = local.ledger.filter(
  ({ event, queue }) => event === "deadLettered" || (event === "sent" && queue === "soak-dead"),
);
const deadJobs = new Set(deadLetters.map(({ body }) => Number(body)));
const healthyDeadJobs = [...deadJobs].filter((job) => !failedJobs.has(job));
const reportRows = parse((await Array.fromAsync(jobSet.createReport())).join(""), { columns: true, bom: true });
const isCancelled = (job) => reportRows[job]?.status === "cancelled";
const lostJobs = jobs.filter((job) => !succeededJobs.has(job) && !deadJobs.has(job) && !isCancelled(job));
const { requests, faults, sent } = local.counts();
const longLivedJobCount = memorySamples.at(-1)?.jobCount ?? 0;

console.log(`${JOB_COUNT} jobs in ${Math.round(performance.now() / 1000)} s, with ${killCount} workers killed`);
console.log(`${Object.values(requests).reduce((sum, count) => sum + count)} requests, ${faults} faults of all kinds`);
console.log(
  `${sent - JOB_COUNT} messages requeued or sent twice, ${successReports.length - succeededJobs.size} repeats of a finished job`,
);
reportCheck(lostJobs.length === 0, `${lostJobs.length} jobs lost`);
reportCheck(
  healthyDeadJobs.length === 0,
  `${healthyDeadJobs.length} jobs dead-lettered without a failure, of ${deadJobs.size} dead letters`,
);
const mismatches = findMismatches();
const counts = await jobSet.getCounts();
reportCheck(
  mismatches.length === 0 && reportRows.length === JOB_COUNT,
  `${mismatches.length} of the report's ${reportRows.length} rows differ from the ledger (keys: [${mismatches.slice(0, 5)}]): ${JSON.stringify(counts)}`,
);
const completions = local.ledger.filter(({ event, queue }) => event === "sent" && queue === "done");
const lastEndMs = reportRows.reduce(
  (endMs, row) =>
    Math.max(endMs, row.status === "cancelled" ? 0 : Date.parse(row.started_at) + Number(row.duration_ms)),
  0,
);
const completionDelayMs = Math.round(Date.now() - performance.now() + completions[0]?.atMs - lastEndMs);
reportCheck(
  completionDelayMs >= 0,
  `onComplete was sent ${completions.length} times, first ${completionDelayMs} ms after the last job`,
);
const requeuedCount = successReports.filter(({ wasRequeued }) => wasRequeued).length;
reportCheck(requeuedCount > 0, `${requeuedCount} jobs succeeded after a requeue`);
reportCheck(remainingCount === 0, `${remainingCount} messages left in the queue`);
reportCheck(isStillRunning, `the long-lived worker must not exit: it ran ${longLivedJobCount} jobs`);
for (const [kind, limitMb] of Object.entries(MAX_GROWTH_MB)) {
  // Skip the first third, during which JIT compilation and heap sizing still increase memory.
  const [baselineMb, finalMb] = [getMedianMb(kind, 0.3, 0.4), getMedianMb(kind, 0.9, 1)];
  reportCheck(
    finalMb - baselineMb <= limitMb,
    `its ${kind} memory went from ${baselineMb.toFixed(1)} to ${finalMb.toFixed(1)} MB`,
  );
}

/** Compares each row of the set's report with the server's ledger and with what the handlers reported. */
function findMismatches() {
  const entriesByJob = Map.groupBy(
    local.ledger.filter(({ queue }) => queue === "soak"),
    ({ body }) => Number(body),
  );
  const reportsByJob = Map.groupBy(successReports, ({ job }) => job);
  return jobs.filter((job) => {
    const { body, status, attempts, result } = reportRows[job] ?? {};
    const entries = entriesByJob.get(job) ?? [];
    const countEvents = (name) => entries.filter(({ event }) => event === name).length;
    // By ID, because a duplicate that the server injects has the ID of its original, and no "sent" entry.
    const hasEnded = ({ id }) =>
      entries.some((entry) => entry.id === id && ["deleted", "deadLettered"].includes(entry.event));
    const isSettled = countEvents("sent") > 0 && entries.every(hasEnded);
    const isReportedResult = ({ messageId }) => messageId === result && entries.some((entry) => entry.id === result);
    const isConfirmed = {
      // The result is the ID of the message whose attempt succeeded.
      succeeded: reportsByJob.get(job)?.some(isReportedResult),
      failed: deadJobs.has(job) && failedJobs.has(job),
      cancelled: job % 100 === 99,
      missing: deadJobs.has(job),
    }[status];
    return !(body === String(job) && isSettled && isConfirmed && Number(attempts) <= countEvents("received"));
  });
}

/** Sends the set again if injected faults exhausted the retries of some jobs. */
async function sendEveryJob() {
  const options = { key: (job) => job, onComplete: { queue: doneQueue, body: "done" } };
  for (;;) {
    try {
      return await jobSet.sendAll(queue, jobs, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS / 4) });
    } catch (error) {
      if (!(error instanceof SendAllError) || performance.now() > TIMEOUT_MS / 2) throw error;
      console.log(`Sending again after: ${error.message}`);
    }
  }
}

/** Resolves to the remaining message count, which is above 0 only after `TIMEOUT_MS`. */
async function waitUntilEmpty() {
  for (; ; await sleep(1000)) {
    const { visible, inFlight, delayed } = local.depth("soak");
    const depth = visible + inFlight + delayed;
    if (depth === 0 || performance.now() > TIMEOUT_MS) return depth;
  }
}

/**
 * The median of `kind` between two fractions of the long-lived worker's jobs. NaN, which fails the check, if there are
 * no samples.
 */
function getMedianMb(kind, startRatio, endRatio) {
  const samples = memorySamples.filter(
    ({ jobCount }) => jobCount >= startRatio * longLivedJobCount && jobCount <= endRatio * longLivedJobCount,
  );
  const sorted = samples.map((sample) => sample[kind]).sort((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)] / 2 ** 20;
}

function reportCheck(isMet, description) {
  console.log(`${isMet ? "ok    " : "FAILED"} ${description}`);
  if (!isMet) process.exitCode = 1;
}
