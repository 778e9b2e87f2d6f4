import { Command, Option } from "commander";
import { JOB_STATUSES, type JobStatus } from "../../tracker/records.js";
import { OutputWriter } from "../../util/output-writer.js";
import { escapeControlCharacters } from "../../util/text.js";
import { formatExamples } from "../flags.js";
import { createTrackerOption, JOB_SET_HELP, openFlagTracker, type TrackerFlags } from "../job-sets/tracker.js";
import { outputClosedSignal } from "../terminal/output.js";

export default new Command("report")
  .summary("write a CSV of a job set's inputs and outcomes")
  .description(
    "Write each job's input and outcome to standard output, in the order of the input: as CSV, or as JSON Lines with --json.",
  )
  .argument("<name>", JOB_SET_HELP)
  .addOption(new Option("--status <status>", "only the jobs with this status").choices(JOB_STATUSES))
  .addOption(createTrackerOption())
  .addHelpText(...formatExamples("report launch > launch.csv", "report launch --status failed"))
  .action(writeReport);

async function writeReport(name: string, flags: TrackerFlags & { status?: JobStatus }): Promise<void> {
  const jobSet = (await openFlagTracker(flags)).getJobSet(name);
  const writer = OutputWriter.getInstance(process.stdout);
  for await (const text of jobSet.createReport({ status: flags.status, format: flags.json ? "jsonl" : "csv" })) {
    // A file gets the exact text, but a terminal would interpret its control characters.
    const output = process.stdout.isTTY ? text.split("\n").map(escapeControlCharacters).join("\n") : text;
    await new Promise<void>((resolve) => writer.write(output, () => resolve()));
    if (outputClosedSignal.aborted) return;
  }
}
