import type { Readable } from "node:stream";
import { FatalError } from "../../job/errors.js";
import { Notifier } from "../../util/notifier.js";
import type { OutputChunk, OutputWriter } from "../../util/output-writer.js";
import { yieldToEventLoop } from "../../util/timers.js";

const RUNNING_BUFFER_BYTES = 64 * 1024;
/** Far above a pipe's capacity, so that all the output that a finished job left in the pipe fits. */
const EXITING_BUFFER_BYTES = 4 * 2 ** 20;

/** The output of the next job would fail too, so this error is fatal. */
export function createOutputError(cause: Error): FatalError {
  return new FatalError(`Cannot write a job's output (${cause.message}), so its message stays in the queue`, { cause });
}

/** Forwards one pipe of a child process to a stream of this process, with backpressure. */
export class OutputRelay {
  readonly #unwrittenChunks = new Set<OutputChunk>();
  readonly #changes = new Notifier();
  #bytesRead = 0;
  #bytesWritten = 0;
  #highWaterMark = RUNNING_BUFFER_BYTES;
  #isDiscarding = false;

  constructor(
    private readonly source: Readable,
    private readonly writer: OutputWriter,
    private readonly onFailure: (error: FatalError) => void,
    private readonly onFlowChange: () => void,
  ) {
    source.on("data", (bytes: Buffer) => this.#forward(bytes));
  }

  get hasBackpressure(): boolean {
    return !this.#isDiscarding && this.#bytesRead - this.#bytesWritten >= this.#highWaterMark;
  }

  /** Lets an exiting child process flush its output without backpressure. */
  raiseHighWaterMark(): void {
    this.#highWaterMark = EXITING_BUFFER_BYTES;
    this.#updateFlow();
  }

  /** Resolves when all that the child has put into the pipe so far is written, or discarded. */
  async flush(): Promise<void> {
    this.raiseHighWaterMark();
    // The pipe may stay open, so it counts as empty when an I/O poll reads nothing. `limit` bounds a continuous writer.
    const limit = this.#bytesRead + EXITING_BUFFER_BYTES;
    let previousBytesRead = -1;
    while (this.source.readable && previousBytesRead < this.#bytesRead && this.#bytesRead < limit) {
      previousBytesRead = this.#bytesRead;
      // An I/O poll is guaranteed only between two ticks of the event loop.
      await yieldToEventLoop();
      await yieldToEventLoop();
    }
    const end = this.#bytesRead;
    this.#highWaterMark = RUNNING_BUFFER_BYTES;
    await this.#changes.waitUntil(() => this.#isDiscarding || this.#bytesWritten >= end);
  }

  /** Drops buffered and future output. Call it only for a job that can no longer succeed. */
  discard(): void {
    this.#isDiscarding = true;
    for (const chunk of this.#unwrittenChunks) this.writer.dequeue(chunk);
    this.#unwrittenChunks.clear();
    this.#updateFlow();
  }

  #forward(bytes: Buffer): void {
    if (this.#isDiscarding) return;
    const chunk: OutputChunk = { bytes, done: (error) => this.#onWritten(chunk, error) };
    this.#bytesRead += bytes.length;
    this.#unwrittenChunks.add(chunk);
    this.writer.enqueue(chunk);
    this.#updateFlow();
  }

  #onWritten(chunk: OutputChunk, error?: Error | null): void {
    if (!this.#unwrittenChunks.delete(chunk)) return;
    if (error) {
      this.onFailure(createOutputError(error));
      this.discard();
    } else {
      this.#bytesWritten += chunk.bytes.length;
      this.#updateFlow();
    }
  }

  #updateFlow(): void {
    if (this.hasBackpressure) this.source.pause();
    else this.source.resume();
    this.onFlowChange();
    this.#changes.notify();
  }
}
