import { Command } from "commander";
import { formatExamples } from "../flags.js";
import { formatCounts } from "../job-sets/format.js";
import { createTrackerOption, JOB_SET_HELP, openFlagTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { requireConfirmation } from "../terminal/confirm.js";
import { printResult } from "../terminal/output.js";

export default new Command("delete-job-set")
  .summary("delete a job set's records")
  .description(
    "Delete a job set's records, so that a later send runs every job. A job that is still in the queue is dead-lettered.",
  )
  .argument("<name>", JOB_SET_HELP)
  .option("-y, --yes", "skip the confirmation prompt")
  .addOption(createTrackerOption())
  .addHelpText(...formatExamples("delete-job-set launch"))
  .action(deleteJobSet);

async function deleteJobSet(name: string, flags: TrackerFlags & { yes?: boolean }): Promise<void> {
  await using tracker = await openFlagTracker(flags);
  const counts = await tracker.getJobSet(name).getCounts();
  if (!flags.yes)
    await requireConfirmation(`${name}: ${formatCounts(counts) || "no jobs"}.`, "Delete the job set and its records?");
  await tracker.deleteJobSet(name);
  printResult(flags, { jobSet: name }, `Deleted the job set ${name}.`);
}
