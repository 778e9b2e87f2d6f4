import { createReadStream } from "node:fs";
import { parse } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { parseTime, TIME_FORMAT_DESCRIPTION } from "../../message/run-at.js";
import { SendAllError } from "../../queue/send/send-all.js";
import { formatCount, formatNumber } from "../../util/format.js";
import { createOptionError, validateInteger } from "../../util/options.js";
import { truncateText } from "../../util/text.js";
import { CommandError, createSystemError, formatError } from "../errors.js";
import { addKeyValue, createSqs, formatExamples, parseList, parseNumber, QUEUE_HELP } from "../flags.js";
import type { JobSetFlags, JobSetSender } from "../job-sets/send.js";
import { createTrackerOption, openOptionalTracker } from "../job-sets/tracker.js";
import { formatNames, ParseError } from "../jobs/entry.js";
import { JobValidator, type MessageFlags, type ValidatedJob } from "../jobs/job-validator.js";
import { FORMAT_NAMES, type Format, type ParseOptions } from "../jobs/parse-options.js";
import { readJobFile } from "../jobs/read.js";
import { recordRestore, sendAllWithState } from "../jobs/restore.js";
import { sendSpool } from "../jobs/send-spool.js";
import { Spool } from "../jobs/spool.js";
import { saveUnsentJobs, type UnsentJobs } from "../jobs/unsent-jobs.js";
import { addLargeBodyFlags, createLargeBodies, type LargeBodyFlags } from "../large-bodies.js";
import { printResult, printStderr } from "../terminal/output.js";
import { Progress, printAboveProgress } from "../terminal/progress.js";

interface Flags extends MessageFlags, ParseOptions, LargeBodyFlags, Partial<JobSetFlags> {}

interface FileSummary {
  format: Format;
  columns: string[] | undefined;
  arrayFields: string[] | undefined;
  jobCount: number;
  /** Whether a saved message belongs to a job set. */
  hasTrackedJobs: boolean;
}

type ValidateFile = (onBatch: (jobs: ValidatedJob[]) => void) => Promise<FileSummary>;

/** Four times the default, because a large job otherwise waits for dozens of reads. */
const READ_BYTES = 256 * 1024;
const MAYBE_SENT_LABEL = "Possibly sent, so resending may create duplicates";

const command = new Command("send")
  .summary("send a file of jobs")
  .description("Send one job for each line, row or array element. The entire file is validated before sending.")
  .argument("<queue>", QUEUE_HELP)
  .argument("[file]", "the job file; omit it or pass - to read standard input")
  .addOption(new Option("--format <name>", "by default, from the file's extension").choices(Object.keys(FORMAT_NAMES)))
  .option("--dry-run", "validate the file and print its first job, without sending")
  .option("--delay-seconds <n>", "the delivery delay of each job, up to 900", parseNumber)
  .option("--run-at <time>", "start no job before this time, such as 2030-01-31T09:00+01:00", parseRunAt)
  .option("--attribute <name=value>", "set this attribute on each job; repeatable", addKeyValue)
  .option("--group-field <name>", "the field or column that contains each job's FIFO group")
  .addOption(new Option("--group-id <id>", "one FIFO group for all jobs").conflicts("groupField"))
  .option("--dedup-field <name>", "the field or column that contains each job's FIFO deduplication ID")
  .option("--items-field <name>", "JSON: the field whose array contains the jobs, such as data.items")
  .option("--header-line <n>", "CSV and TSV: the line number of the header, or 0 for none", parseHeaderLine)
  .option("--columns <names>", "CSV and TSV: names for a table with no header, such as bucket,key", parseColumns)
  .option("--delimiter <character>", 'CSV and TSV: the delimiter, such as ";" or tab', parseDelimiter)
  .option("--encoding <name>", "such as windows-1252 or utf-16le (default: utf-8)", parseEncoding)
  .option("--comment <prefix>", "skip lines with this prefix, such as '#'", parseCommentPrefix)
  .optionsGroup("Job sets:")
  .addOption(
    new Option("--job-set <name>", "record the jobs, and send only those that need to run").conflicts("dedupField"),
  )
  .option("--key-field <name>", "the field or column that identifies each job (default: a hash of the job)")
  .option("--on-complete <queue>", "send a message to this queue when every job has ended")
  .option("--on-complete-body <json>", 'the body of that message (default: {"jobSet":NAME})')
  .addOption(createTrackerOption());

export default addLargeBodyFlags(command, "upload jobs above the SQS size limit to this S3 bucket")
  .option(
    "--large-bodies-max-message-bytes <n>",
    "the queue's message size limit (default: its MaximumMessageSize)",
    parseNumber,
  )
  .optionsGroup("Options:")
  .addHelpText(
    ...formatExamples(
      "send videos jobs.csv",
      "send orders.fifo orders.jsonl --group-field customer --dedup-field id",
      "send videos manifest.csv --columns bucket,key",
      "send videos < names.txt",
      "send videos jobs.csv --job-set launch --key-field id --tracker sqlite:jobs.db",
    ),
  )
  .action(sendJobs);

async function sendJobs(name: string, file: string | undefined, flags: Flags, self: Command): Promise<void> {
  validateJobSetFlags(flags);
  const path = file === "-" ? undefined : file;
  const sqs = createSqs(flags);
  const queue = sqs.queue(name, { format: "text", largeBodies: await createLargeBodies(flags, sqs.queue(name)) });
  const validator = new JobValidator(queue, flags);
  const jobSets = flags.jobSet === undefined ? undefined : await import("../job-sets/send.js");
  const jobSetSender = await jobSets?.JobSetSender.open(sqs, flags as JobSetFlags);
  // Only a restore uses the flag without `--job-set`. A tracker from the environment is only a default.
  const needsTrackedJobs = !jobSetSender && self.getOptionValueSource("tracker") === "cli";
  const validate: ValidateFile = async (onBatch) => {
    const fileSummary = await validateFile(path, validator, flags, async (jobs) =>
      onBatch((await jobSetSender?.validate(jobs)) ?? jobs),
    );
    if (needsTrackedJobs && !fileSummary.hasTrackedJobs) throw createMissingJobSetError("tracker");
    return fileSummary;
  };
  if (flags.dryRun) return reportDryRun(validate, flags, jobSetSender);

  // Fail on a missing queue before reading a large file or consuming a pipe.
  await queue.url();
  const spool = await Spool.create();
  try {
    const fileSummary = await validate((jobs) => spool.add(jobs));
    let obsoleteCount: number | undefined;
    if (fileSummary.hasTrackedJobs && !jobSetSender) {
      await using tracker = await openOptionalTracker(flags, { create: false, sqs });
      if (tracker) obsoleteCount = await recordRestore(spool, queue, tracker);
    }
    const { columns, arrayFields } = fileSummary;
    const jobSetResult = await jobSetSender?.send(spool, queue, columns);
    const result =
      jobSetResult ?? (await sendSpool(spool, flags.runAt, (...parameters) => sendAllWithState(queue, ...parameters)));
    const lines = [`Sent ${formatCount(result.sent, "job")} to ${queue.name}, ${formatFileType(fileSummary)}.`];
    if (jobSetSender && jobSetResult) lines.push(jobSetSender.formatResult(jobSetResult));
    if (obsoleteCount)
      lines.push(
        `A worker will discard ${formatNumber(obsoleteCount)} of them, whose jobs have since run, been cancelled or been sent again. To run a failed or missing job, use retry.`,
      );
    printResult(
      flags,
      { queue: queue.name, jobSet: flags.jobSet, ...result, obsolete: obsoleteCount, columns, arrayFields },
      ...lines,
    );
  } catch (error) {
    if (!(error instanceof SendAllError)) throw error;
    const { unsent, maybeSent } = await saveUnsentJobs(spool, error, path ? parse(path).name : queue.name);
    printResult(flags, { queue: queue.name, sent: error.sent, unsent, maybeSent });
    const summary = `Sent ${formatNumber(error.sent)} of ${formatCount(spool.jobCount, "job")}.`;
    const details = formatUnsentJobs(unsent, "Not sent") + formatUnsentJobs(maybeSent, MAYBE_SENT_LABEL);
    throw new CommandError(`${formatError(error.cause)} ${summary}${details}`, { cause: error });
  } finally {
    await spool.close();
  }
}

function validateJobSetFlags(flags: Flags): void {
  const option = (["keyField", "onComplete"] as const).find((name) => flags[name] !== undefined);
  if (option && flags.jobSet === undefined) throw createMissingJobSetError(option);
  if (flags.onCompleteBody !== undefined && !flags.onComplete)
    throw createOptionError({ option: "onCompleteBody", requiredOption: "onComplete", rule: "" });
}

/** Without `--job-set`, the jobs would be sent untracked. */
function createMissingJobSetError(option: string): Error {
  return createOptionError({ option, requiredOption: "jobSet", rule: "" });
}

async function reportDryRun(
  validate: ValidateFile,
  flags: Flags,
  jobSetSender: JobSetSender | undefined,
): Promise<void> {
  let first: string | undefined;
  const result = await validate((batch) => {
    first ??= batch[0]?.text;
  });
  const { format, columns, arrayFields, jobCount } = result;
  const sample = first === undefined ? [] : [`First job: ${truncateText(first, 500)}`];
  const summary = `Checked ${formatCount(jobCount, "job")}, ${formatFileType(result)}. Nothing was sent.`;
  const setLines = jobSetSender ? [jobSetSender.formatResult(jobSetSender.expectedCounts)] : [];
  const fields = { jobs: jobCount, format, columns, arrayFields, first, ...jobSetSender?.expectedCounts };
  printResult(flags, fields, summary, ...setLines, ...sample);
}

/** Reads the entire input, and passes each batch of validated jobs to `onBatch`. */
async function validateFile(
  path: string | undefined,
  validator: JobValidator,
  flags: Flags,
  onBatch: (jobs: ValidatedJob[]) => unknown,
): Promise<FileSummary> {
  const name = path ?? "standard input";
  if (path === undefined && process.stdin.isTTY) printStderr("Type one job per line, then Ctrl-D.");
  try {
    const bytes = path === undefined ? process.stdin : createReadStream(path, { highWaterMark: READ_BYTES });
    const needsFields = (flags.groupField ?? flags.dedupField ?? flags.keyField) !== undefined;
    let columns: string[] | undefined;
    const onColumns = (names: string[]) => (columns = names);
    let arrayFields: string[] | undefined;
    const onArrayFields = (names: string[]) => (arrayFields = names);
    const { maxJobBytes } = validator;
    const options = { ...flags, needsFields, maxJobBytes, onColumns, onArrayFields, onWarning: printAboveProgress };
    const { format, entries } = await readJobFile(name, bytes, options);
    const progress = new Progress("Checking");
    let hasTrackedJobs = false;
    await progress.showWhile(async () => {
      for await (const batch of entries) {
        await onBatch(batch.map((entry) => validator.validate(entry)));
        hasTrackedJobs ||= batch.some(({ saved }) => saved?.jobSet);
        progress.count += batch.length;
      }
    });
    return { format, columns, arrayFields, jobCount: progress.count, hasTrackedJobs };
  } catch (cause) {
    if (cause instanceof ParseError)
      throw new CommandError(`${name}${cause.line ? `, line ${cause.line}` : ""}: ${cause.message}. Nothing was sent.`);
    if ((cause as NodeJS.ErrnoException).syscall) throw createSystemError(`read ${name}`, cause);
    throw cause;
  }
}

function formatFileType({ format, columns, arrayFields }: FileSummary): string {
  if (arrayFields)
    return `read as one JSON object. To send each element of ${formatNames(arrayFields, " or ")} as a job, add --items-field with ${arrayFields.length > 1 ? "one of those names" : "that name"}`;
  const names = columns && formatNames(columns, ", ");
  return `read as ${FORMAT_NAMES[format]}${names ? ` with the column${columns?.length === 1 ? "" : "s"} ${names}` : ""}`;
}

function formatUnsentJobs(jobs: UnsentJobs | undefined, label: string): string {
  if (!jobs) return "";
  const location = "file" in jobs ? `in ${jobs.file}, which send accepts.` : `on lines ${jobs.lines}. ${jobs.error}`;
  return ` ${label}: ${formatNumber(jobs.count)}, ${location}`;
}

function parseRunAt(text: string): Date {
  const epochMs = parseTime(text);
  if (Number.isNaN(epochMs)) throw new InvalidArgumentError(`It must be ${TIME_FORMAT_DESCRIPTION}.`);
  return new Date(epochMs);
}

function parseHeaderLine(text: string): number {
  return validateInteger("headerLine", parseNumber(text), 0, 1000);
}

function parseDelimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (/^[^"\r\n]$/u.test(text)) return text;
  throw new InvalidArgumentError("It must be one character, or tab.");
}

function parseColumns(text: string): string[] {
  const names = parseList(text);
  if (!names.includes("") && new Set(names).size === names.length) return names;
  throw new InvalidArgumentError("It must be a comma-separated list of unique, non-empty names.");
}

function parseEncoding(text: string): string {
  try {
    return new TextDecoder(text).encoding;
  } catch {
    throw new InvalidArgumentError("It must name an encoding, such as windows-1252, utf-16le or shift_jis.");
  }
}

function parseCommentPrefix(text: string): string {
  if (/^[^\s"]+$/.test(text)) return text;
  throw new InvalidArgumentError("It must be one or more characters, with no space or double quote.");
}
