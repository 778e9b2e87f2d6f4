import { createOutputError } from "../../handlers/processes/output-relay.js";
import { type Abortable, getExecutionContext, type Handler } from "../../job/job.js";
import { type OutputChunk, OutputWriter } from "../../util/output-writer.js";
import { interceptWrites } from "../terminal/intercept.js";

/** The output of aborted jobs stays buffered. Above this size, the next job waits before it starts. */
const MAX_BUFFERED_BYTES = 4 * 2 ** 20;

/** Applies the rule for child processes to an in-process handler: a job succeeds only when its output is written. */
export function wrapWithOutputFlush(handler: Handler): Handler {
  const streams = [...new Set([process.stdout, process.stderr])].map((stream) => new MonitoredStream(stream));
  return async (job) => {
    for (const stream of streams) if (stream.hasBackpressure) await stream.flush(job);
    const initialCounts = streams.map((stream) => stream.moduleWriteCount);
    try {
      return await handler(job);
    } finally {
      // The writes of parallel jobs are indistinguishable, so each job waits for all that were made while it ran.
      for (const stream of streams.filter(({ moduleWriteCount }, index) => moduleWriteCount !== initialCounts[index]))
        await stream.flush(job);
    }
  };
}

class MonitoredStream {
  readonly #writer: OutputWriter;
  #totalWriteCount: number;
  #error: Error | undefined;

  constructor(private readonly stream: NodeJS.WriteStream) {
    this.#writer = OutputWriter.getInstance(stream);
    this.#totalWriteCount = this.#writer.writeCount;
    interceptWrites(stream, () => this.#totalWriteCount++);
    stream.on("error", (error) => {
      this.#error ??= error;
    });
  }

  /** Excludes the log's writes, or a stalled reader of the log would block jobs that print nothing. */
  get moduleWriteCount(): number {
    return this.#totalWriteCount - this.#writer.writeCount;
  }

  get hasBackpressure(): boolean {
    return this.stream.writableLength > MAX_BUFFERED_BYTES;
  }

  /** Reads `job.signal` only if it has to wait, because reading it changes the outcome after an abort. */
  async flush(job: Abortable): Promise<void> {
    const drainError = this.stream.writableLength > 0 ? await this.#waitForDrain(job) : undefined;
    // `errored` is set a tick before the event.
    const error = this.#error ?? this.stream.errored ?? drainError;
    if (error) throw createOutputError(error);
  }

  #waitForDrain(job: Abortable): Promise<Error | null | undefined> {
    const { signal } = job;
    signal.throwIfAborted();
    const resumeStallTimer = getExecutionContext(job)?.pauseStallTimer();
    return new Promise<Error | null | undefined>((done, reject) => {
      const marker: OutputChunk = { bytes: Buffer.alloc(0), done };
      this.#writer.enqueue(marker);
      signal.addEventListener("abort", () => {
        this.#writer.dequeue(marker);
        reject(signal.reason);
      });
    }).finally(resumeStallTimer);
  }
}
