import { Command } from "commander";
import { SendAllError } from "../../queue/send/send-all.js";
import { formatCount } from "../../util/format.js";
import { CommandError, formatError } from "../errors.js";
import { formatExamples } from "../flags.js";
import { assertKnownJobKeys } from "../job-sets/format.js";
import { createTrackerOption, JOB_SET_HELP, openFlagTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { printResult } from "../terminal/output.js";

export default new Command("retry")
  .summary("send a job set's failed jobs again")
  .description(
    "Send the failed and missing jobs again, from their stored inputs. A cancelled job is sent only if its key is given.",
  )
  .argument("<name>", JOB_SET_HELP)
  .argument("[keys...]", "the keys of the jobs; all failed and missing jobs without it")
  .addOption(createTrackerOption())
  .addHelpText(...formatExamples("retry launch", "retry launch 4711"))
  .action(retryJobs);

async function retryJobs(name: string, keys: string[], flags: TrackerFlags): Promise<void> {
  await using tracker = await openFlagTracker(flags);
  const result = await tracker
    .getJobSet(name)
    .retry(keys.length > 0 ? keys : undefined)
    .catch((error) => {
      if (!(error instanceof SendAllError)) throw error;
      throw new CommandError(`${formatError(error.cause)} Sent ${formatCount(error.sent, "job")}.`, { cause: error });
    });
  printResult(flags, { jobSet: name, ...result }, `Sent ${formatCount(result.sent, "job")} of ${name} again.`);
  assertKnownJobKeys(name, result.unknownKeys);
}
