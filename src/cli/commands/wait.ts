import { Command, Option } from "commander";
import type { CallOptions } from "../../client/client.js";
import { SqsError } from "../../client/errors.js";
import { DEFAULT_QUIET_SECONDS, type DrainedProgress, waitUntilDrained } from "../../queue/stats/drained.js";
import { getDepth } from "../../queue/stats/queue-stats.js";
import { sumBy } from "../../util/collections.js";
import { formatCount, formatDuration, formatNumber, formatRate, formatRemainingTime } from "../../util/format.js";
import { isOptionError, validateInteger } from "../../util/options.js";
import { CommandError, formatError, UsageError } from "../errors.js";
import { createSqs, formatExamples, parseList, parseNumber, QUEUE_HELP } from "../flags.js";
import { createTrackerOption, type TrackerFlags } from "../job-sets/tracker.js";
import { waitForJobSet } from "../job-sets/wait.js";
import { printResult, printStderr } from "../terminal/output.js";
import { formatBarWithCount, printAboveProgress } from "../terminal/progress.js";
import { DeadLetterMonitor } from "../wait/dead-letter-monitor.js";
import { StatusLog, type WaitInterruption, waitForTimeoutOrSignal } from "../waiting.js";

interface Flags extends TrackerFlags {
  jobSet?: string;
  quietSeconds: number;
  intervalSeconds?: number;
  timeoutSeconds?: number;
  deadLetter?: string | false;
  maxDead: number;
}

/** Lagging counts can drop to 0 briefly, so the status line ignores a depth of 0 for this long. */
const DEBOUNCE_SECONDS = 5;

export default new Command("wait")
  .summary("wait until queues are drained, or a job set is complete")
  .description(
    "Wait until nothing is visible, in flight or delayed. The exit code is 1 if there are dead letters. With --job-set, wait until every job of the set has ended, and exit with 1 unless all succeeded.",
  )
  .argument("[queues]", `${QUEUE_HELP}, or several with commas between them`)
  .option("--quiet-seconds <n>", "how long SQS's lagging counts must stay at 0", parseNumber, DEFAULT_QUIET_SECONDS)
  .option("--timeout-seconds <n>", "time out after this long, with exit code 1", parseNumber)
  .option("--interval-seconds <n>", "the interval between samples (default: 1)", parseNumber)
  .option("--dead-letter <queue>", "count dead letters here, as well as where the redrive policy puts them")
  .option("--max-dead <n>", "the most dead letters for an exit code of 0, old ones included", parseNumber, 0)
  .option("--no-dead-letter", "do not count dead letters")
  .addOption(
    new Option("--job-set <name>", "wait for this job set instead of for queues").conflicts([
      "intervalSeconds",
      "deadLetter",
      "maxDead",
    ]),
  )
  .addOption(createTrackerOption())
  .addHelpText(
    ...formatExamples(
      "wait videos",
      "wait --job-set launch",
      "wait paid,bulk --timeout-seconds 7200 --dead-letter failed",
    ),
  )
  .action(runWait);

async function runWait(names: string | undefined, flags: Flags): Promise<void> {
  const interruption = waitForTimeoutOrSignal(flags.timeoutSeconds);
  if (flags.jobSet !== undefined && names !== undefined) throw new UsageError("--job-set takes no queue.");
  if (flags.jobSet !== undefined) return waitForJobSet(flags.jobSet, flags, interruption);
  if (names === undefined) throw new UsageError("Name a queue, or a job set with --job-set.");
  return waitForQueues(names, flags, interruption);
}

async function waitForQueues(names: string, flags: Flags, interruption: Promise<WaitInterruption>): Promise<void> {
  const { quietSeconds, intervalSeconds } = flags;
  const maxDead = validateInteger("maxDead", flags.maxDead, 0, Number.MAX_SAFE_INTEGER);
  const sqs = createSqs(flags);
  const queues = [...new Set(parseList(names))].map((name) => sqs.queue(name).queueClient);
  let monitors: DeadLetterMonitor[] = [];
  const log = new StatusLog(flags);
  const display = new WaitDisplay(flags, log, () => monitors);

  const waitForDrain = async (): Promise<"drained"> => {
    monitors = await DeadLetterMonitor.createAll(queues, flags.deadLetter, quietSeconds * 1000);
    const onProgress = (progress: DrainedProgress): void => display.update(progress);
    await waitUntilDrained(queues, { quietSeconds, intervalSeconds, onProgress, onError: log.onError }, (options) =>
      updateMonitors(monitors, options),
    );
    return "drained";
  };
  const startMs = performance.now();
  const outcome = await log.showWhile(async () => {
    const outcome = await Promise.race([waitForDrain(), interruption]);
    if (outcome === "drained") await scanDeadLetters(monitors, interruption);
    return outcome;
  });
  const waitedMs = performance.now() - startMs;

  const { remainingCount } = display;
  const deadCount = sumCounts(monitors, "newCount");
  const queueNames = queues.map(({ name }) => name);
  const deadLetters = monitors.map(({ queue, newCount, heldCount, foreignCount }) => ({
    queue: queue.name,
    died: newCount,
    holds: heldCount,
    foreign: foreignCount,
  }));
  const seconds = Math.round(waitedMs / 1000);
  const result = { event: outcome, queues: queueNames, seconds, left: remainingCount, died: deadCount, deadLetters };
  const subject = `${queueNames.join(", ")} ${queues.length === 1 ? "is" : "are"}`;
  const state = remainingCount
    ? `with about ${formatCount(remainingCount, "job")} left`
    : "before the queue was known to be empty";
  const summary = {
    drained: `${subject} empty, after ${formatDuration(waitedMs)}.`,
    timedOut: `Timed out after ${formatDuration(waitedMs)}, ${state}.`,
    interrupted: `Interrupted after ${formatDuration(waitedMs)}, ${state}.`,
  }[outcome];
  printResult(flags, result, `${summary} ${formatDeadLetters(monitors)}`);
  // Old ones count, because jobs may have been dead-lettered before the first sample.
  const deadLetterCount = sumBy(monitors, ({ heldCount, newCount }) => Math.max(heldCount, newCount));
  if (outcome === "drained" && deadLetterCount > maxDead && !deadCount && !flags.json) {
    const scope = monitors.some(({ mayBeShared }) => mayBeShared)
      ? ", with --source to exclude those of other queues"
      : "";
    printStderr(
      `These may have failed before the wait began. Flush old dead letters first${scope}, or allow them with --max-dead ${deadLetterCount}.`,
    );
  }
  if (outcome !== "drained" || deadLetterCount > maxDead) process.exitCode = 1;
}

async function updateMonitors(monitors: DeadLetterMonitor[], options: CallOptions): Promise<void> {
  await Promise.all(monitors.map((monitor) => monitor.update(options))).catch((cause) => {
    // `waitUntilDrained` retries after a retryable error.
    if (cause instanceof SqsError && cause.retryable) throw cause;
    const advice = "To wait without counting dead letters, add --no-dead-letter.";
    throw new CommandError(`${formatError(cause)} ${advice}`, { cause });
  });
}

/** An interruption aborts the scans, which release their messages first. Without its scan, a queue counts in full. */
async function scanDeadLetters(monitors: DeadLetterMonitor[], interruption: Promise<WaitInterruption>): Promise<void> {
  const controller = new AbortController();
  void interruption.then(() => controller.abort(new CommandError("The scan was interrupted.")));
  const scans = monitors.map((monitor) =>
    monitor.scan(controller.signal).catch((error) => {
      const cause = isOptionError(error) ? "It is a FIFO queue with a redrive policy." : formatError(error);
      printAboveProgress(`Cannot read the sources in ${monitor.queue.name}, so all its messages count. ${cause}`);
    }),
  );
  await Promise.all(scans);
}

function sumCounts(monitors: DeadLetterMonitor[], field: "newCount" | "confirmedCount"): number | undefined {
  return monitors.length > 0 ? sumBy(monitors, (monitor) => monitor[field]) : undefined;
}

function isUpperBound(monitors: DeadLetterMonitor[]): boolean {
  return monitors.some((monitor) => monitor.isUpperBound && monitor.newCount > 0);
}

function formatDeadLetters(monitors: DeadLetterMonitor[]): string {
  const deadCount = sumCounts(monitors, "newCount");
  if (deadCount === undefined) return "No dead-letter queue was watched.";
  const depths = monitors
    .filter(({ heldCount, foreignCount = 0 }) => heldCount + foreignCount > 0)
    .map(({ queue, heldCount, foreignCount, unreadCount }) => {
      const unread = unreadCount > 0 ? ` (${formatNumber(unreadCount)} unread, which may be from other queues)` : "";
      const suffix = foreignCount ? `, apart from ${formatNumber(foreignCount)} of other queues` : "";
      return `${queue.name} holds ${formatNumber(heldCount)}${unread}${suffix}`;
    });
  const subject =
    deadCount > 0 ? `${isUpperBound(monitors) ? "Up to " : ""}${formatCount(deadCount, "job")}` : "No job";
  return `${[`${subject} ${deadCount > 1 ? "were" : "was"} dead-lettered meanwhile`, ...depths].join("; ")}.`;
}

/** Formats the samples of the queues for the status log. */
class WaitDisplay {
  remainingCount: number | undefined;
  #peakDepth = 0;

  constructor(
    private readonly flags: Flags,
    private readonly log: StatusLog,
    private readonly getMonitors: () => DeadLetterMonitor[],
  ) {}

  update(progress: DrainedProgress): void {
    const { perSecond = 0, secondsLeft, quietForSeconds } = progress;
    const { quietSeconds } = this.flags;
    const depth = getDepth(progress);
    if (depth === 0 && this.remainingCount && quietForSeconds < Math.min(DEBOUNCE_SECONDS, quietSeconds)) return;
    // Show a full bar only after half of `quietSeconds`, when the queue is probably empty.
    if (depth > 0 || !this.remainingCount || quietForSeconds >= quietSeconds / 2) this.remainingCount = depth;
    this.#peakDepth = Math.max(this.#peakDepth, depth);

    const monitors = this.getMonitors();
    const deadCount = sumCounts(monitors, "confirmedCount");
    const parts = ["Waiting"];
    if (this.#peakDepth > 0)
      parts[0] += ` ${formatBarWithCount(this.#peakDepth - this.remainingCount, this.#peakDepth)}`;
    if (secondsLeft) parts.push(formatRate(-perSecond), formatRemainingTime(secondsLeft * 1000));
    if (depth === 0) parts.push(`empty for ${formatNumber(quietForSeconds)} of ${formatNumber(quietSeconds)} s`);
    if (deadCount) parts.push(`${isUpperBound(monitors) ? "up to " : ""}${formatNumber(deadCount)} dead-lettered`);
    this.log.update(parts.join("  "), { ...progress, died: deadCount });
  }
}
