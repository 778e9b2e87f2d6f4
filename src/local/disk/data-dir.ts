import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { getErrorMessage } from "../../util/text.js";
import type { Account } from "../store/account.js";
import { DataDirError } from "./data-dir-error.js";
import { JOURNAL_NAME } from "./format.js";
import { Journal } from "./journal.js";
import { JournalFile } from "./journal-file.js";
import { loadJournal } from "./load.js";
import { lockDirectory } from "./lock.js";

/** Loads `dataDir` into an empty `account` and journals its changes. Resolves to `close`, which does not commit. */
export async function openDataDir(dataDir: string, account: Account): Promise<() => Promise<void>> {
  const directory = resolve(dataDir);
  const path = join(directory, JOURNAL_NAME);
  const file = new JournalFile(path);
  const journal = new Journal(file, account);
  let unlock: (() => Promise<void>) | undefined;
  try {
    await mkdir(directory, { recursive: true });
    unlock = await lockDirectory(directory);
    await loadJournal(path, account);
    // The rewrite also discards a truncated last line.
    journal.rewrite();
  } catch (cause) {
    await unlock?.();
    if (cause instanceof DataDirError) throw cause;
    const message = `Cannot use the data directory ${directory}: ${formatCause(cause)}`;
    throw new DataDirError("Unusable", directory, message, { cause });
  }
  account.listener = journal;
  for (const queue of account.listQueues()) account.taskRunner.runStep(queue);

  return async () => {
    file.close();
    await unlock();
  };
}

function formatCause(cause: unknown): string {
  const { code } = cause as NodeJS.ErrnoException;
  if (code === "EEXIST" || code === "ENOTDIR") return "a component of the path is not a directory.";
  if (code !== "EACCES" && code !== "EROFS") return getErrorMessage(cause);
  return `write access to it and read access to its journal are required (${getErrorMessage(cause)}).`;
}
