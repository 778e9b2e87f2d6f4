// The selection flags and the coverage report of `peek`, `redrive` and `flush`.

import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError } from "commander";
import { assertScanIsSafe } from "../queue/dead-letters.js";
import type { Queue } from "../queue/queue.js";
import { formatCoverage, type ScanResult } from "../queue/scan/coverage.js";
import { formatPartialResult, unwrapPartialResult } from "../queue/scan/partial-result-error.js";
import { createSelection, type SelectionOptions } from "../queue/scan/selection.js";
import type { RemovalOptions } from "../queue/scan/snapshot-scan.js";
import { formatSources } from "../queue/scan/sources.js";
import { formatCount, formatNumber } from "../util/format.js";
import { CommandError, formatError, UsageError } from "./errors.js";
import { parseNumber, type SharedFlags } from "./flags.js";
import { createInterruptSignal } from "./terminal/interrupt.js";
import { printResult, printStderr } from "./terminal/output.js";
import { Progress } from "./terminal/progress.js";

export interface SelectionFlags {
  reason?: string;
  match?: string;
  source?: string;
  id?: string[];
  max?: number;
  force?: boolean;
  dryRun?: boolean;
  save?: string;
}

export function addSelectionFlags(command: Command, maxHelp: string): Command {
  return command
    .option(
      "--reason <text>",
      "only messages whose reason contains this text, or has this peek --summary label",
      parseOnce,
    )
    .option("--match <text>", "only messages whose body or attributes contain this text", parseOnce)
    .option("--source <queue>", "only dead letters that came from this queue", parseOnce)
    .option("--id <id>", "only this message; can be repeated", (id, ids: string[] = []) => [...ids, id])
    .option("--max <n>", maxHelp, parseNumber)
    .option("--force", "scan a FIFO queue although that can dead-letter its messages")
    .hook("preAction", collectGarbageEarly);
}

/** Large messages become garbage quickly, and by default V8 lets the heap grow to several times the live size. */
function collectGarbageEarly(): void {
  setFlagsFromString("--heap-growing-percent=15");
}

function parseOnce(text: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError("It cannot be repeated.");
  return text;
}

function parseSelection({ reason, match, source, id: ids, max, force }: SelectionFlags): SelectionOptions<string> {
  const criteria = Object.entries({ reason, match, source, ids }).filter(([, value]) => value !== undefined);
  return { filter: criteria.length > 0 ? Object.fromEntries(criteria) : undefined, max, force };
}

/** Validates the flags before any prompt. A scan that releases messages needs --force if it could dead-letter them. */
export async function validateScan(
  queue: Queue<string>,
  flags: SelectionFlags,
  isReadOnly = flags.dryRun,
): Promise<SelectionOptions<string>> {
  const selection = parseSelection(flags);
  createSelection(selection);
  const advice = "A scan increments each message's receive count: add --force to scan anyway.";
  if ((selection.filter || isReadOnly) && !flags.force)
    await assertScanIsSafe(queue, !queue.isFifo, (reason) => new UsageError(`${reason} ${advice}`));
  return selection;
}

export function createProgress(label: string, flags: SelectionFlags, visibleCount: number): Progress {
  if (parseSelection(flags).filter) return new Progress("Searching", visibleCount);
  return new Progress(flags.dryRun ? "Counting" : label, Math.min(visibleCount, flags.max ?? visibleCount));
}

/** Runs a flush or redrive with a progress bar. If it fails or is interrupted, the error includes the partial count. */
export async function runRemoval<Result>(
  verb: "Deleted" | "Moved",
  queueName: string,
  flags: SelectionFlags & SharedFlags,
  visibleCount: number,
  remove: (options: RemovalOptions<string> & { onProgress(progress: { seen: number }): void }) => Promise<Result>,
): Promise<Result> {
  const progress = createProgress(verb === "Moved" ? "Moving" : "Deleting", flags, visibleCount);
  const options = { ...parseSelection(flags), dryRun: flags.dryRun, signal: createInterruptSignal() };
  const onProgress = ({ seen }: { seen: number }): void => progress.setCompletedCount(seen);
  try {
    return await progress.showWhile(() => remove({ ...options, onProgress }));
  } catch (error) {
    if (error instanceof RangeError) throw error;
    const result = unwrapPartialResult(error);
    const { completedCount, undeletedIds, cause } = result;
    for (const id of undeletedIds) printResult(flags, { queue: queueName, undeletedId: id }, id);
    const advice = undeletedIds.length > 0 ? " Their ids are on stdout: delete them with flush --id." : "";
    const summary = formatPartialResult(verb, result, queueName) + advice;
    const savedTo = flags.save && completedCount > 0 ? ` The deleted messages are saved in ${flags.save}.` : "";
    throw new CommandError(`${formatError(cause)} ${summary}${savedTo}`, { cause });
  }
}

/** Prints `coverage`, and throws if it is `truncated`. `advice` follows the sentence for `remaining`. */
export function reportCoverage(flags: SelectionFlags, selectedCount: number, coverage: ScanResult, advice = ""): void {
  const { remaining, skipped, truncated, unreleased, sources = [] } = coverage;
  if (sources.length > 1) printStderr(`By source: ${formatSources(sources)}. To select one, add --source QUEUE.`);
  if (skipped) printStderr(`Skipped ${formatCount(skipped, "message")}${unreleased ? "" : ", now visible again"}.`);
  if (selectedCount >= createSelection(parseSelection(flags)).max) return;
  if (flags.id) printStderr(`Found ${formatNumber(selectedCount)} of ${formatCount(new Set(flags.id).size, "id")}.`);
  const lines = formatCoverage(truncated ? { ...coverage, remaining: 0 } : coverage);
  const lastLine = truncated || remaining > 0 ? lines.pop() : undefined;
  for (const line of lines) printStderr(line);
  if (truncated)
    throw new CommandError(`${lastLine} To scan further, first move some with redrive --to QUEUE --max N.`);
  if (lastLine) printStderr(`${lastLine} ${advice}`.trimEnd());
}
