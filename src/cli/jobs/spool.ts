import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { type FileHandle, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { createSystemError } from "../errors.js";
import type { ValidatedJob } from "./job-validator.js";

/**
 * Buffers validated jobs on disk until they are sent. A pipe is thus fully validated before the first send, and a
 * concurrent change to the input file cannot add an unvalidated job.
 */
export class Spool {
  readonly #batchBytes: number[] = [];
  jobCount = 0;

  static async create(): Promise<Spool> {
    const path = join(tmpdir(), `sqs-crew-${randomUUID()}`);
    const file = await open(path, "ax+", 0o600).catch(throwSpoolError);
    // Unlink the open file, so that it is freed however the process exits.
    await rm(path);
    return new Spool(file);
  }

  private constructor(private readonly file: FileHandle) {}

  /** Synchronous, because the caller has nothing else to do, and would wait for the thread pool several times a batch. */
  add(jobs: readonly ValidatedJob[]): void {
    // `serialize` copies a long string eight times as fast as JSON escapes it, but is slower for small objects.
    const bytes = serialize([JSON.stringify(jobs.map((job) => ({ ...job, text: "" }))), jobs.map(({ text }) => text)]);
    try {
      appendFileSync(this.file.fd, bytes);
    } catch (cause) {
      throwSpoolError(cause);
    }
    this.#batchBytes.push(bytes.length);
    this.jobCount += jobs.length;
  }

  /** Each call reads from the start of the file. */
  async *readBatches(): AsyncGenerator<ValidatedJob[]> {
    let position = 0;
    for (const length of this.#batchBytes) {
      const { buffer } = await this.file.read(Buffer.alloc(length), 0, length, position);
      position += length;
      const [fields, texts] = deserialize(buffer) as [string, string[]];
      yield (JSON.parse(fields) as ValidatedJob[]).map((job, index) => Object.assign(job, { text: texts[index] }));
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

function throwSpoolError(cause: unknown): never {
  const remediation = "Set TMPDIR to a writable directory with enough free space. Nothing was sent.";
  throw createSystemError(`spool the jobs in ${tmpdir()}`, cause, remediation);
}
