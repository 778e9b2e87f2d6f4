import { Command } from "commander";
import { formatCount } from "../../util/format.js";
import { formatExamples } from "../flags.js";
import { assertKnownJobKeys } from "../job-sets/format.js";
import { createTrackerOption, JOB_SET_HELP, openFlagTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { printResult } from "../terminal/output.js";

export default new Command("cancel")
  .summary("cancel a job set, or some of its jobs")
  .description(
    "Abort the running jobs, and have workers delete the waiting ones as they arrive. Sending a key again runs it.",
  )
  .argument("<name>", JOB_SET_HELP)
  .argument("[keys...]", "the keys of the jobs; all unfinished jobs without it")
  .addOption(createTrackerOption())
  .addHelpText(...formatExamples("cancel launch 4711 4712", "cancel launch"))
  .action(cancelJobs);

async function cancelJobs(name: string, keys: string[], flags: TrackerFlags): Promise<void> {
  await using tracker = await openFlagTracker(flags);
  const result = await tracker.getJobSet(name).cancel(keys.length > 0 ? keys : undefined);
  const endedCount = new Set(keys).size - result.cancelled - result.unknownKeys.length;
  const suffix = endedCount > 0 ? ` ${formatCount(endedCount, "job")} had already ended.` : "";
  printResult(
    flags,
    { jobSet: name, ...result },
    `Cancelled ${formatCount(result.cancelled, "job")} of ${name}.${suffix}`,
  );
  assertKnownJobKeys(name, result.unknownKeys);
}
