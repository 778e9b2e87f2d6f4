// Each key is a directory with one empty file, whose name has the record and its expiry. Every change is one system
// call that fails if the state has changed since it was read, so a killed process leaves no lock.

import { randomInt, randomUUID } from "node:crypto";
import { mkdir, readdir, rename, rm, rmdir, unlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type Clock, systemClock } from "../../util/clock.js";
import { assertKnownKeys } from "../../util/options.js";
import type { IdempotencyStore, Swap } from "./store.js";

const ENTRY_NAME = /^([\w-]+)\.(\d+)$/;
const KEY_DIRECTORY_NAME = /^[0-9a-f]{64}/;
/** The errors which mean that another process changed the key first. */
const RACE_ERROR_CODES = ["ENOENT", "ENOTEMPTY", "EEXIST"];
/** With more than one check for each new key, expired keys are removed faster than keys are added. */
const CHECKS_PER_NEW_KEY = 2;

interface Entry {
  readonly path: string;
  readonly record: string;
  readonly expiresAtMs: number;
}

/** For the processes of one machine. `directory` is created if it is missing. */
export function fileStore(directory: string, options: { clock?: Clock } = {}): IdempotencyStore {
  if (typeof directory !== "string" || !directory) throw new TypeError("fileStore takes the path of a directory");
  const { clock = systemClock } = assertKnownKeys("fileStore option", options, ["clock"]);
  const root = resolve(directory);
  const removeExpiredKeys = createExpiryCollector(clock);
  const swap: Swap = async (key, expectedRecord, nextRecord, seconds) => {
    const shard = join(root, key.slice(0, 2));
    const directory = join(shard, key);
    for (;;) {
      const entry = await readEntry(directory);
      const currentRecord = entry && entry.expiresAtMs > clock.epochMs() ? entry.record : undefined;
      if (currentRecord !== undefined && currentRecord !== expectedRecord) return currentRecord;

      const name = `${nextRecord}.${Math.ceil(clock.epochMs() + seconds * 1000)}`;
      if (nextRecord === undefined) {
        if (await removeEntry(directory, entry)) return currentRecord;
      } else if (entry) {
        if (await tryAtomicChange(rename(entry.path, join(directory, name)))) return currentRecord;
      } else if (await createEntry(directory, name)) {
        // Not awaited, so that its duration and its errors do not affect the job.
        removeExpiredKeys(shard).catch(() => {});
        return undefined;
      }
    }
  };
  return { swap };
}

async function readEntry(directory: string): Promise<Entry | undefined> {
  const [name] = await listDirectory(directory);
  if (name === undefined) return undefined;
  const [, record, expiresAtMs] = ENTRY_NAME.exec(name) ?? [];
  if (record === undefined) throw new Error(`${join(directory, name)} is not a record of the file store`);
  return { path: join(directory, name), record, expiresAtMs: Number(expiresAtMs) };
}

/** `rename` replaces only a missing or empty directory, so exactly one of several creators succeeds. */
async function createEntry(directory: string, name: string): Promise<boolean> {
  const tempDirectory = `${directory}.${randomUUID()}`;
  await mkdir(tempDirectory, { recursive: true });
  // The expiry collector may remove `tempDirectory` while it is empty.
  const creation = writeFile(join(tempDirectory, name), "").then(() => rename(tempDirectory, directory));
  if (await tryAtomicChange(creation)) return true;
  await rm(tempDirectory, { recursive: true, force: true });
  return false;
}

async function removeEntry(directory: string, entry: Entry | undefined): Promise<boolean> {
  if (entry && !(await tryAtomicChange(unlink(entry.path)))) return false;
  await tryAtomicChange(rmdir(directory));
  return true;
}

/** The returned function removes a few expired keys, and the temporary directories of killed processes. */
function createExpiryCollector(clock: Clock): (shard: string) => Promise<void> {
  let uncheckedPaths: string[] = [];
  return async (shard) => {
    if (uncheckedPaths.length === 0) {
      const names = await listDirectory(shard);
      uncheckedPaths = names.filter((name) => KEY_DIRECTORY_NAME.test(name)).map((name) => join(shard, name));
    }
    // Starts at a random index, or short-lived processes would all check the same keys.
    for (const directory of uncheckedPaths.splice(randomInt(uncheckedPaths.length || 1), CHECKS_PER_NEW_KEY)) {
      const entry = await readEntry(directory);
      if (!entry || entry.expiresAtMs <= clock.epochMs()) await removeEntry(directory, entry);
    }
  };
}

function listDirectory(directory: string): Promise<string[]> {
  return readdir(directory).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return [];
    throw error;
  });
}

async function tryAtomicChange(change: Promise<void>): Promise<boolean> {
  try {
    await change;
    return true;
  } catch (error) {
    if (RACE_ERROR_CODES.includes((error as NodeJS.ErrnoException).code ?? "")) return false;
    throw error;
  }
}
