import { Command } from "commander";
import { SqsError } from "../../client/errors.js";
import { type DepthEstimate, DepthRateEstimator } from "../../queue/stats/depth-rate-estimator.js";
import {
  fetchQueueSnapshot,
  fetchQueueSnapshots,
  getDeadLetterCount,
  getDepth,
  type QueueSnapshot,
} from "../../queue/stats/queue-stats.js";
import { sleep, systemClock } from "../../util/clock.js";
import { formatNumber, formatRate, formatRemainingTime, formatTimeOfDay } from "../../util/format.js";
import { validateNumber } from "../../util/options.js";
import { onStopSignals } from "../../util/signals.js";
import { logWarning } from "../../util/text.js";
import { createSqs, formatExamples, parseNumber, QUEUE_HELP, type SharedFlags } from "../flags.js";
import { outputClosedSignal, printResult, printStderr, printStdout } from "../terminal/output.js";
import { formatBar } from "../terminal/progress.js";

interface Flags extends SharedFlags {
  watch?: boolean;
  intervalSeconds: number;
}

const HEADINGS = ["VISIBLE", "IN FLIGHT", "DELAYED", "DEAD"];

export default new Command("stats")
  .summary("show how many messages the queues hold")
  .description("Show how many messages a queue and its dead-letter queue hold. SQS's counts can lag by a minute.")
  .argument("[queue]", `${QUEUE_HELP}; all queues without it`)
  .option("--watch", "repeat, with the rate and the remaining time")
  .option("--interval-seconds <n>", "with --watch, the interval between samples", parseNumber, 2)
  .addHelpText(...formatExamples("stats", "stats videos --watch"))
  .action(runStats);

async function runStats(name: string | undefined, flags: Flags): Promise<void> {
  const intervalMs = validateNumber("intervalSeconds", flags.intervalSeconds, 0.1, 3600) * 1000;
  const sqs = createSqs(flags);
  const queues = (name === undefined ? (await sqs.listQueues()).sort() : [name]).map(
    (queue) => sqs.queue(queue).queueClient,
  );
  if (queues.length === 0) return printStderr("There are no queues in this region.");
  const fetchSnapshots = async (): Promise<QueueSnapshot[]> =>
    name === undefined
      ? fetchQueueSnapshots(queues, logError)
      : Promise.all(queues.map((queue) => fetchQueueSnapshot(queue, logError)));
  const nameWidth = Math.max("QUEUE".length, ...queues.map((queue) => queue.name.length));
  if (flags.watch) return watchStats(fetchSnapshots, intervalMs, nameWidth, flags);

  const snapshots = await fetchSnapshots();
  if (!flags.json) printStdout(`${formatColumns("QUEUE", HEADINGS, nameWidth)}  DEAD-LETTER QUEUE`);
  const sourcesByTarget = Map.groupBy(snapshots, ({ deadLetter }) => deadLetter?.queue);
  for (const snapshot of snapshots) {
    const target = snapshot.deadLetter?.queue;
    const isShared = target !== undefined && sourcesByTarget.get(target)?.length !== 1;
    printResult(flags, snapshot, `${formatRow(snapshot, nameWidth)}  ${target ?? "-"}${isShared ? " (shared)" : ""}`);
  }
}

/** Appends lines without redrawing, so that a terminal keeps the history and a pipe gets the same output. */
async function watchStats(
  fetchSnapshots: () => Promise<QueueSnapshot[]>,
  intervalMs: number,
  nameWidth: number,
  flags: Flags,
): Promise<void> {
  const controller = new AbortController();
  const stop = (): void => controller.abort();
  outputClosedSignal.addEventListener("abort", stop);
  const estimators = new Map<string, DepthRateEstimator>();
  let snapshots = await fetchSnapshots();
  onStopSignals(stop, () => process.exit());
  if (!flags.json) printStdout(`TIME      ${formatColumns("QUEUE", HEADINGS, nameWidth)}  DEPTH`);
  while (true) {
    const time = new Date();
    for (const snapshot of snapshots) {
      const estimator = estimators.getOrInsertComputed(snapshot.queue, () => new DepthRateEstimator());
      const depth = getDepth(snapshot);
      const estimate = estimator.add(performance.now(), depth);
      const line = `${formatTimeOfDay(time)}  ${formatRow(snapshot, nameWidth)}  ${formatBar(depth, estimator.peak, 6)}${formatEstimate(estimate)}`;
      printResult(flags, { time, ...snapshot, ...estimate }, line);
    }
    await sleep(systemClock, intervalMs, controller.signal);
    if (controller.signal.aborted) return;
    snapshots = await fetchSnapshots().catch(ignoreRetryableError);
  }
}

function ignoreRetryableError(error: unknown): QueueSnapshot[] {
  if (!(error instanceof SqsError && error.retryable)) throw error;
  logError(error);
  return [];
}

function logError(error: SqsError): void {
  logWarning(error.message);
}

function formatRow(snapshot: QueueSnapshot, nameWidth: number): string {
  const { queue, visible, inFlight, delayed } = snapshot;
  const cells = [visible, inFlight, delayed, getDeadLetterCount(snapshot)].map((n) =>
    n === undefined ? "-" : formatNumber(n),
  );
  return formatColumns(queue, cells, nameWidth);
}

function formatColumns(name: string, cells: readonly string[], nameWidth: number): string {
  return [name.padEnd(nameWidth), ...cells.map((cell, column) => cell.padStart(column < 2 ? 9 : 7))].join(" ");
}

function formatEstimate({ perSecond, secondsLeft }: DepthEstimate): string {
  if (!perSecond) return "";
  return secondsLeft
    ? ` ${formatRate(perSecond)}, ${formatRemainingTime(secondsLeft * 1000)}`
    : ` +${formatRate(perSecond)}`;
}
