import { once } from "node:events";
import { Command, Option } from "commander";
import type { Message } from "../../message/message.js";
import { getSourceQueueName } from "../../queue/dead-letters.js";
import type { Queue } from "../../queue/queue.js";
import { DEFAULT_PEEK_MAX, peekMessages } from "../../queue/scan/peek.js";
import { NO_REASON } from "../../queue/scan/reasons.js";
import { getUserAttributes, type SelectionOptions } from "../../queue/scan/selection.js";
import { formatCount, formatNumber } from "../../util/format.js";
import { truncateText } from "../../util/text.js";
import { CommandError } from "../errors.js";
import { createSqs, formatExamples, QUEUE_HELP, type SharedFlags } from "../flags.js";
import { addSelectionFlags, createProgress, reportCoverage, type SelectionFlags, validateScan } from "../selection.js";
import { createInterruptSignal } from "../terminal/interrupt.js";
import { outputClosedSignal, printResult, printStderr, printStdout } from "../terminal/output.js";

interface Flags extends SharedFlags, SelectionFlags {
  all?: boolean;
  summary?: boolean;
}

type ScanOptions = SelectionOptions<string> & { signal: AbortSignal };

const MAX_SHOWN_LENGTH = 2000;
const NO_REASON_HINT =
  "A message that SQS's redrive policy moved has no reason: search for its id in the workers' logs. A worker records " +
  "one when it moves a job itself: on exit code 65, on PermanentError, and after the last attempt with --dead-letter.";

const command = new Command("peek")
  .summary("show some messages, with the reasons why they failed")
  .description("Show some messages and leave them visible. This increments each message's receive count.")
  .argument("<queue>", QUEUE_HELP)
  .option("--all", "show every message, as it comes")
  .addOption(new Option("--summary", "count the messages by reason").conflicts("all"))
  .addHelpText(
    ...formatExamples(
      "peek videos-dead",
      "peek videos-dead --summary",
      "peek videos-dead --all --reason 'no codec' --json",
    ),
  )
  .action(runPeek);

export default addSelectionFlags(command, "how many: 10 by default and 1000 at most, unless with --all or --summary");

async function runPeek(name: string, flags: Flags): Promise<void> {
  const queue = createSqs(flags).queue(name, { format: "text", largeBodies: false });
  const selection = await validateScan(queue, flags, true);
  const printMessages = flags.summary ? printSummary : flags.all ? printAll : printSample;
  await printMessages(queue, { ...selection, signal: createInterruptSignal() }, flags);
}

async function printSample(queue: Queue<string>, options: ScanOptions, flags: Flags): Promise<void> {
  const max = flags.max ?? DEFAULT_PEEK_MAX;
  // Print only after all are released, so that a slow or closed pipe keeps none invisible.
  const { messages, isTooLarge, coverage } = await peekMessages(queue, options);
  for (const message of messages) printMessage(message, flags);

  if (options.signal.aborted) throw new CommandError("Interrupted.");
  if (messages.some(lacksReason)) printStderr(NO_REASON_HINT);
  if (isTooLarge) printStderr("peek stops after 32 MiB of messages. Add --all to see the rest.");
  else if (coverage) reportCoverage({ ...flags, max }, messages.length, coverage);
  else if (messages.length === 0) printStderr(`No message is visible in ${queue.name}.`);
  else if (queue.isFifo && messages.length < max) printStderr("A FIFO queue shows only the first few of each group.");
}

async function printAll(queue: Queue<string>, options: ScanOptions, flags: Flags): Promise<void> {
  let hasMissingReason = false;
  const visit = async (message: Message<string>): Promise<void> => {
    hasMissingReason ||= lacksReason(message);
    printMessage(message, flags);
    await waitForStdoutDrain(signal);
  };
  const signal = AbortSignal.any([options.signal, outputClosedSignal]);
  try {
    const { count, ...coverage } = await queue.peekEach(visit, { ...options, signal });
    if (hasMissingReason) printStderr(NO_REASON_HINT);
    if (count === 0 && !coverage.skipped) printStderr(`No message is visible in ${queue.name}.`);
    reportCoverage(flags, count, coverage);
  } catch (error) {
    if (error !== outputClosedSignal.reason) throw error;
  }
}

/** Applies backpressure to the scan until `signal` aborts, so that an interrupted scan can release its messages. */
async function waitForStdoutDrain(signal: AbortSignal): Promise<void> {
  // An abort or EPIPE rejects this wait, and ends the scan through `signal`.
  if (process.stdout.writableNeedDrain) await once(process.stdout, "drain", { signal }).catch(() => {});
}

async function printSummary(queue: Queue<string>, options: ScanOptions, flags: Flags): Promise<void> {
  const progress = createProgress("Reading", flags, (await queue.stats()).visible);
  const summary = await progress.showWhile(() =>
    queue.peekSummary({ ...options, onProgress: ({ seen }) => progress.setCompletedCount(seen) }),
  );
  const { count, reasons, ...coverage } = summary;
  const width = formatNumber(count).length;
  const heading = `Found ${formatCount(count, "message")} in ${queue.name}${count > 0 ? ", by reason:" : "."}`;
  printResult(flags, { queue: queue.name, ...summary }, heading);
  if (!flags.json && count > 0) {
    for (const group of reasons) printStdout(`${formatNumber(group.count).padStart(width)}  ${group.label}`);
    printStderr("To select a group, pass its label to --reason, with the brackets and in quotes.");
  }
  if (reasons.some(({ label }) => label === NO_REASON)) printStderr(NO_REASON_HINT);
  reportCoverage(flags, count, coverage);
}

function lacksReason({ deadLetter }: Message): boolean {
  return deadLetter !== undefined && !deadLetter.reason;
}

function printMessage(message: Message<string>, flags: Flags): void {
  printResult(flags, toJson(message), ...formatMessage(message), "");
}

function toJson(message: Message<string>): object {
  const { id, text, sentAt, receiveCount, groupId, deadLetter, error } = message;
  const attributes = getUserAttributes(message);
  return { id, text, attributes, sentAt, receiveCount, groupId, ...deadLetter, error: error?.message };
}

function formatMessage(message: Message<string>): string[] {
  const { id, text, sentAt, receiveCount, groupId, deadLetter, error } = message;
  const attributes = Object.entries(getUserAttributes(message)).map(([name, value]) => `${name}=${value}`);
  const details = {
    body: text,
    attributes: attributes.join(", "),
    group: groupId,
    from: getSourceQueueName(message),
    reason: deadLetter && (deadLetter.reason ?? "not recorded"),
    corrupted: error?.message,
  };
  return [
    `${id}  sent ${sentAt.toJSON()}  receive ${formatNumber(receiveCount)}`,
    ...Object.entries(details).flatMap(([label, value]) =>
      value ? [`  ${label.padEnd(10)}  ${truncateText(value, MAX_SHOWN_LENGTH)}`] : [],
    ),
  ];
}
