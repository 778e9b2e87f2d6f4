import { Command, Option } from "commander";
import type { Queue } from "../../queue/queue.js";
import { formatInterruptedPurge } from "../../queue/scan/coverage.js";
import type { FlushResult } from "../../queue/scan/flush.js";
import { formatCount, formatNumber, formatRemainingTime } from "../../util/format.js";
import { CommandError, UsageError } from "../errors.js";
import { createSqs, formatExamples, QUEUE_HELP } from "../flags.js";
import { createTrackerOption, openOptionalTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { SaveFile } from "../jobs/save-file.js";
import { toSavedMessage } from "../jobs/saved-message.js";
import { addSelectionFlags, reportCoverage, runRemoval, type SelectionFlags, validateScan } from "../selection.js";
import { confirmDeletion } from "../terminal/confirm.js";
import { createInterruptSignal } from "../terminal/interrupt.js";
import { printResult, printStderr } from "../terminal/output.js";
import { showStatusLine } from "../terminal/progress.js";

interface Flags extends TrackerFlags, SelectionFlags {
  yes?: boolean;
  purge?: boolean;
}

const PURGE_CONFLICTS = ["save", "dryRun", "reason", "match", "source", "id", "max"];

/** A move keeps SentTimestamp, and the queue's attributes do not show whether it is a dead-letter queue. */
const MOVED_MESSAGES_WARNING =
  "If it is a dead-letter queue, older jobs that SQS moves there during the flush are deleted too, " +
  "from every source queue unless --source names one.";

const command = new Command("flush")
  .summary("empty a queue")
  .description("Delete all messages sent before now, or those that the filters select. Sending afterwards is safe.")
  .argument("<queue>", QUEUE_HELP)
  .option("-y, --yes", "do not ask first")
  .option("--save <file>", "write each message to this new file before deleting it; send restores it")
  .addOption(new Option("--dry-run", "count what would be deleted, and leave it").conflicts("save"))
  .addOption(
    new Option("--purge", "also delete messages in flight and delayed; takes a minute").conflicts(PURGE_CONFLICTS),
  )
  .addOption(createTrackerOption())
  .addHelpText(
    ...formatExamples(
      "flush videos",
      "flush videos --yes --save videos.saved.jsonl",
      "flush videos-dead --reason 'no such file'",
    ),
  )
  .action(runFlush);

export default addSelectionFlags(command, "delete at most this many");

async function runFlush(name: string, flags: Flags): Promise<void> {
  const sqs = createSqs(flags);
  await using tracker = await openOptionalTracker(flags, { sqs });
  const queue = sqs.queue(name, { format: "text", largeBodies: false });
  const { dryRun } = flags;
  const selection = await validateScan(queue, flags);
  const description = await queue.describe();
  const file = flags.save === undefined ? undefined : await createSaveFile(flags.save);
  try {
    const sourceClause = flags.source === undefined ? "" : ` from ${flags.source}`;
    const noun = selection.filter ? `those${sourceClause} that the filters select` : "them";
    const target = flags.max === undefined ? noun : `up to ${formatNumber(flags.max)} of ${noun}`;
    const prompt = file ? `Save ${target} to ${file.path} and delete them?` : `Delete ${target}?`;
    if (!flags.yes && !dryRun)
      await confirmDeletion(queue.name, description, prompt, flags.purge ? "" : MOVED_MESSAGES_WARNING);
    const result = flags.purge
      ? await purgeQueue(queue)
      : await runRemoval("Deleted", queue.name, flags, description.stats.visible, (options) =>
          queue.flush({
            ...options,
            tracker,
            // The start of the process, which excludes messages sent during start-up or the confirmation prompt.
            sentBefore: new Date(Date.now() - performance.now()),
            beforeDelete: file && ((messages) => file.append([messages.map(toSavedMessage)])),
          }),
        );

    const { deleted } = result;
    const savedTo = deleted > 0 ? file?.path : undefined;
    const verb = dryRun ? "Would delete" : flags.purge ? "Purged about" : "Deleted";
    const outcome = `${verb} ${formatCount(deleted, "message")} from ${queue.name}${savedTo ? `, saved in ${savedTo}` : ""}.`;
    printResult(flags, { queue: queue.name, dryRun, ...result, savedTo }, outcome);
    reportCoverage(flags, deleted, result, selection.filter || dryRun ? "" : "Flush again later, or add --purge.");
  } finally {
    await file?.close();
  }
}

async function createSaveFile(path: string): Promise<SaveFile> {
  const file = await SaveFile.create(path);
  if (!file) throw new UsageError(`${path} exists already. --save must name a new file.`);
  return file;
}

async function purgeQueue(queue: Queue<string>): Promise<FlushResult> {
  const signal = createInterruptSignal();
  printStderr("Purging. SQS may also delete messages sent in the next 60 s, so this waits until sending is safe.");
  try {
    let statusLine = "Purging";
    const onProgress = ({ secondsLeft = 0 }: { secondsLeft?: number }): void => {
      statusLine = `Purging  ${formatRemainingTime(secondsLeft * 1000)}`;
    };
    return await showStatusLine(
      () => statusLine,
      () => queue.flush({ purge: true, signal, onProgress }),
    );
  } catch (error) {
    if (!signal.aborted) throw error;
    throw new CommandError(`Interrupted. ${formatInterruptedPurge(queue.name)}`);
  }
}
