import { closeSync, fstatSync, fsyncSync, openSync, renameSync, rmSync, writeSync } from "node:fs";

const FLUSH_THRESHOLD_CHARS = 256 * 1024;

/** A text file that supports append and atomic replacement. Writes are synchronous, which preserves their order. */
export class JournalFile {
  byteCount = 0;
  #fd: number | undefined;

  constructor(readonly path: string) {}

  /** After a failure, the next call must start with the same `lines`, which overwrite the partial write. */
  append(lines: Iterable<string>): void {
    if (this.#fd === undefined) throw new Error(`The journal ${this.path} is closed`);
    // A write to an unlinked file would succeed, but be lost at the next restart.
    if (fstatSync(this.#fd).nlink === 0) throw new Error(`${this.path} has been removed. Restart the server`);
    this.byteCount = writeLines(this.#fd, lines, this.byteCount);
  }

  /** Atomic: after a crash or an error, `path` has either the old or the new content. */
  replace(lines: Iterable<string>): void {
    const tempPath = `${this.path}.new`;
    const fd = openSync(tempPath, "w", 0o600);
    try {
      const byteCount = writeLines(fd, lines, 0);
      // Without fsync, a power failure after the rename could leave an empty journal.
      fsyncSync(fd);
      renameSync(tempPath, this.path);
      this.byteCount = byteCount;
    } catch (error) {
      closeSync(fd);
      rmSync(tempPath, { force: true });
      throw error;
    }
    this.close();
    this.#fd = fd;
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}

/** Returns the file offset after the last line. */
function writeLines(fd: number, lines: Iterable<string>, startPosition: number): number {
  let position = startPosition;
  let text = "";
  const flush = (): void => {
    const buffer = Buffer.from(text);
    let offset = 0;
    while (offset < buffer.length) offset += writeSync(fd, buffer, offset, buffer.length - offset, position + offset);
    position += buffer.length;
    text = "";
  };
  for (const line of lines) {
    text += `${line}\n`;
    if (text.length >= FLUSH_THRESHOLD_CHARS) flush();
  }
  flush();
  return position;
}
