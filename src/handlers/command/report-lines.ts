import type { Readable } from "node:stream";
import { MAX_CHECKPOINT_BYTES } from "../../job/checkpoint.js";
import { type Job, reportProgress } from "../../job/job.js";
import { MAX_RESULT_BYTES } from "../../job/result.js";
import { LineSplitter } from "../../util/line-splitter.js";

const CHECKPOINT_PREFIX = "checkpoint=";
const RESULT_PREFIX = "result=";
/** An estimated fraction can exceed 1 a little. */
const MIN_COUNT = 2;
const MAX_PROGRESS_LENGTH = 1000;
/** A longer line is truncated, and is then still too long for a checkpoint or a result. */
const MAX_LINE_LENGTH = CHECKPOINT_PREFIX.length + Math.max(MAX_CHECKPOINT_BYTES, MAX_RESULT_BYTES);

/**
 * Reads a command's descriptor 3. A line such as "0.4 second pass" is progress, and one that starts with no fraction is
 * only a note. "checkpoint=TEXT" saves TEXT, and `onCheckpointError` receives the error that must end the command.
 * The returned function gives the TEXT of the last "result=TEXT", once the command has exited.
 */
export function readReportLines(
  source: Readable,
  job: Job,
  onCheckpointError: (error: Error) => void,
): () => string | undefined {
  const splitter = new LineSplitter();
  let result: string | undefined;
  const handleLine = (line: string): void => {
    if (line.startsWith(CHECKPOINT_PREFIX)) saveCheckpointLine(line, job).catch(onCheckpointError);
    else if (line.startsWith(RESULT_PREFIX)) result = getLineValue(line, RESULT_PREFIX);
    else reportProgressLine(line, job);
  };
  source
    .setEncoding("utf8")
    .on("data", (chunk: string) => {
      for (const line of splitter.push(chunk)) handleLine(line);
      splitter.remainder = splitter.remainder.slice(0, MAX_LINE_LENGTH);
    })
    // A checkpoint without its line break may be only a part of the text.
    .on("end", () => splitter.remainder.startsWith(CHECKPOINT_PREFIX) || handleLine(splitter.remainder))
    .on("error", () => {});
  return () => result;
}

function getLineValue(line: string, prefix: string): string {
  return line.slice(prefix.length).replace(/\r$/, "");
}

async function saveCheckpointLine(line: string, job: Job): Promise<void> {
  const text = getLineValue(line, CHECKPOINT_PREFIX);
  if (text.includes("\0"))
    throw new RangeError("The checkpoint contains U+0000, which SQS_CREW_CHECKPOINT cannot hold");
  await job.saveCheckpoint(text);
}

function reportProgressLine(line: string, job: Job): void {
  const [, text, firstWord, note] = /^((\S+)\s*(.*))$/s.exec(line.slice(0, MAX_PROGRESS_LENGTH).trim()) ?? [];
  if (!text) return;
  // The number in "2 of 9" or "37 frames" is a count, which would be shown as 100%.
  const fraction = Number(firstWord) >= MIN_COUNT ? Number.NaN : Number(firstWord);
  reportProgress(job, fraction, Number.isNaN(fraction) ? text : note || undefined);
}
