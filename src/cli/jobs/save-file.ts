import { appendFileSync, ftruncateSync } from "node:fs";
import { type FileHandle, open, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { createSystemError } from "../errors.js";
import { type SavedMessage, toSavedLine } from "./saved-message.js";

/** A new file of saved messages. It never overwrites an existing file, and never ends with a partial line. */
export class SaveFile {
  #byteCount = 0;

  /** Resolves to undefined if `path` already exists. */
  static async create(path: string): Promise<SaveFile | undefined> {
    try {
      // Mode 0600, because IAM no longer restricts access to the saved messages.
      const file = await open(path, "ax", 0o600);
      await syncDirectory(dirname(path));
      return new SaveFile(path, file);
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code === "EEXIST") return undefined;
      throw createSystemError(`create ${path}`, cause);
    }
  }

  private constructor(
    readonly path: string,
    private readonly file: FileHandle,
  ) {}

  /** Resolves when `batches` has been synced to disk. */
  async append(batches: Iterable<SavedMessage[]> | AsyncIterable<SavedMessage[]>): Promise<void> {
    try {
      for await (const messages of batches) this.#write(Buffer.from(messages.map(toSavedLine).join("")));
      await this.file.datasync();
    } catch (cause) {
      throw createSystemError(`write to ${this.path}`, cause);
    }
  }

  /** Deletes the file if it is empty. */
  async close(): Promise<void> {
    await this.file.close();
    if (this.#byteCount === 0) await rm(this.path, { force: true });
  }

  /** Synchronous, so that concurrent calls cannot interleave or truncate each other's lines. */
  #write(lines: Buffer): void {
    try {
      appendFileSync(this.file.fd, lines);
    } catch (error) {
      ftruncateSync(this.file.fd, this.#byteCount);
      throw error;
    }
    this.#byteCount += lines.length;
  }
}

/** A new file survives a power failure only after its directory is synced. Not every platform supports this. */
async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path).catch(() => undefined);
  await directory?.sync().catch(() => {});
  await directory?.close();
}
