import { Command } from "commander";
import { formatExamples, type SharedFlags } from "../flags.js";
import { openFlagTracker } from "../job-sets/tracker.js";
import { printResult } from "../terminal/output.js";

export default new Command("create-tracker")
  .summary("create the DynamoDB table for job sets")
  .description("Create a tracker's table, with its indexes and its TTL. It succeeds if the table exists.")
  .argument("<url>", "dynamodb:TABLE; a SQLite file needs no set-up")
  .addHelpText(...formatExamples("create-tracker dynamodb:video-jobs"))
  .action(createTracker);

async function createTracker(url: string, flags: SharedFlags): Promise<void> {
  await using tracker = await openFlagTracker({ ...flags, tracker: url }, { create: true });
  // Lists by an index, which an existing table of another layout lacks.
  await tracker.listWorkers();
  printResult(flags, { tracker: url }, `The tracker ${url} is ready.`);
}
