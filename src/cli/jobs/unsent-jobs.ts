import { rm } from "node:fs/promises";
import type { SendAllError } from "../../queue/send/send-all.js";
import { getErrorMessage } from "../../util/text.js";
import { SaveFile } from "./save-file.js";
import type { SavedMessage } from "./saved-message.js";
import type { Spool } from "./spool.js";

/** The `file` that contains the jobs or, if writing it failed, their input `lines`. The keys are `--json` output. */
export type UnsentJobs = { count: number } & ({ file: string } | { lines: string; error: string });

type Filter = (index: number) => boolean;

/** Writes the unsent and the possibly sent jobs of a failed send to new files whose names start with `stem`. */
export async function saveUnsentJobs(
  spool: Spool,
  { sent, failed }: SendAllError,
  stem: string,
): Promise<{ unsent?: UnsentJobs; maybeSent?: UnsentJobs }> {
  const attemptedCount = sent + failed.length;
  const rejected = new Set(failed.filter(({ maybeSent }) => !maybeSent).map(({ index }) => index));
  const ambiguous = new Set(failed.filter(({ maybeSent }) => maybeSent).map(({ index }) => index));
  const isUnsent: Filter = (index) => index >= attemptedCount || rejected.has(index);
  return {
    maybeSent: await saveJobs(spool, ambiguous.size, (index) => ambiguous.has(index), `${stem}.maybe-sent`),
    unsent: await saveJobs(spool, rejected.size + spool.jobCount - attemptedCount, isUnsent, `${stem}.unsent`),
  };
}

async function saveJobs(spool: Spool, count: number, filter: Filter, stem: string): Promise<UnsentJobs | undefined> {
  if (count === 0) return undefined;
  let file: SaveFile | undefined;
  try {
    for (let index = 1; !file; index++) file = await SaveFile.create(`${stem}${index > 1 ? `-${index}` : ""}.jsonl`);
    await file.append(filterJobs(spool, filter));
    await file.close();
    return { count, file: file.path };
  } catch (error) {
    // A partial file would be mistaken for the complete set.
    if (file) await rm(file.path, { force: true }).catch(() => {});
    return { count, lines: await formatLineRanges(spool, filter), error: getErrorMessage(error) };
  }
}

async function* filterJobs(spool: Spool, filter: Filter): AsyncGenerator<SavedMessage[]> {
  let index = 0;
  for await (const batch of spool.readBatches()) {
    yield batch.filter(() => filter(index++)).map(({ options, state, ...job }) => ({ ...job, ...options, ...state }));
  }
}

/** Formats the line numbers of the jobs that match `filter`, such as "7, 12-9000". */
async function formatLineRanges(spool: Spool, filter: Filter): Promise<string> {
  const ranges: { from: number; to: number; lastIndex: number }[] = [];
  let index = 0;
  for await (const batch of spool.readBatches()) {
    for (const { line } of batch) {
      const range = ranges.at(-1);
      if (filter(index) && range?.lastIndex === index - 1) Object.assign(range, { to: line, lastIndex: index });
      else if (filter(index)) ranges.push({ from: line, to: line, lastIndex: index });
      index++;
    }
  }
  return ranges.map(({ from, to }) => (from === to ? from : `${from}-${to}`)).join(", ");
}
