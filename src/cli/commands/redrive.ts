import { Command } from "commander";
import { formatCount } from "../../util/format.js";
import { CommandError, formatError } from "../errors.js";
import { createSqs, formatExamples } from "../flags.js";
import { createTrackerOption, openOptionalTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { addSelectionFlags, reportCoverage, runRemoval, type SelectionFlags, validateScan } from "../selection.js";
import { printResult } from "../terminal/output.js";

interface Flags extends TrackerFlags, SelectionFlags {
  to?: string;
}

const command = new Command("redrive")
  .summary("move dead letters back")
  .description("Move all dead letters, or those that the filters select, back to their source queues.")
  .argument("<dead-letter-queue>", "its name, URL or ARN")
  .option("--to <queue>", "move them to this queue instead")
  .option("--dry-run", "count what would be moved, and leave it")
  .addOption(createTrackerOption())
  .addHelpText(
    ...formatExamples(
      "redrive videos-dead",
      "redrive videos-dead --to videos-slow",
      "redrive shared-dead --source videos",
      "redrive videos-dead --reason 'no codec' --dry-run",
    ),
  )
  .action(runRedrive);

export default addSelectionFlags(command, "move at most this many");

async function runRedrive(name: string, flags: Flags): Promise<void> {
  const sqs = createSqs(flags);
  await using tracker = await openOptionalTracker(flags, { sqs });
  const queue = sqs.queue(name, { format: "text" });
  const to = flags.to === undefined ? undefined : sqs.queue(flags.to);
  const { dryRun } = flags;
  await validateScan(queue, flags);
  const [{ visible }] = await Promise.all([queue.stats(), to?.url()]);
  const { moved, failed, ...coverage } = await runRemoval("Moved", queue.name, flags, visible, (options) =>
    queue.redrive({ ...options, to, tracker }),
  );

  const failures = failed.map(({ id, error }) => ({ id, error: formatError(error) }));
  const summary = `${dryRun ? "Would move" : "Moved"} ${formatCount(moved, "message")} from ${queue.name}${to ? ` to ${to.name}` : ""}.`;
  printResult(flags, { queue: queue.name, dryRun, moved, ...coverage, failed: failures }, summary);
  reportCoverage(flags, moved + failed.length, coverage, dryRun ? "" : "Redrive again later.");
  const [firstFailure] = failures;
  if (firstFailure)
    throw new CommandError(
      `${dryRun ? "Would be left" : "Left"} in ${queue.name}: ${formatCount(failed.length, "message")}. ${firstFailure.id}: ${firstFailure.error}`,
    );
}
