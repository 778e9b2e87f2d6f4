import { fstatSync, writeFileSync } from "node:fs";
import { Writable } from "node:stream";
import { setImmediate } from "./timers.js";

type StandardStream = Writable & { fd?: number; isTTY?: boolean; _handle?: { setBlocking?(blocks: boolean): void } };
type WriteCallback = (error?: Error | null) => void;

export interface OutputChunk {
  readonly bytes: Buffer;
  readonly done: WriteCallback;
}

/** Sets whether a write blocks the event loop until the reader takes it. Node has no public API for this. */
export function setBlocking(stream: StandardStream, blocks: boolean): void {
  stream._handle?.setBlocking?.(blocks);
}

/** A terminal can stall, on Ctrl-S or a slow connection, and a blocking write would then stop the heartbeats. */
export function writeNonBlocking(stream: StandardStream, write: () => boolean): boolean {
  if (stream.isTTY) setBlocking(stream, false);
  const hasCapacity = write();
  restoreBlocking(stream);
  return hasCapacity;
}

/** Other writers to a terminal expect it to block. */
function restoreBlocking(stream: StandardStream): void {
  if (stream.isTTY && stream.writableLength === 0) setBlocking(stream, true);
}

/** Resolves when the operating system has accepted all earlier writes. */
export async function waitForFlush(stream: Writable): Promise<void> {
  if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
}

export function isFileStream(stream: StandardStream): stream is StandardStream & { fd: number } {
  return stream.fd !== undefined && fstatSync(stream.fd).isFile();
}

/** The write that fills a disk is partial, which Node's file-backed standard streams report as a success. */
export function writeAllSync(fd: number, data: Buffer | string): Error | undefined {
  try {
    writeFileSync(fd, data);
  } catch (error) {
    return error as Error;
  }
}

/** Writes to standard output or standard error without blocking, and reports each result. It does not modify the stream. */
export class OutputWriter {
  static readonly #instances = new WeakMap<Writable, OutputWriter>();
  /** How many writes this has made through `stream.write`. */
  writeCount = 0;
  readonly #queuedChunks = new Set<OutputChunk>();
  readonly #fileDescriptor: number | undefined;
  #isWriting = false;

  static getInstance(stream: StandardStream): OutputWriter {
    return OutputWriter.#instances.getOrInsertComputed(stream, () => new OutputWriter(stream));
  }

  private constructor(private readonly stream: StandardStream) {
    this.#fileDescriptor = isFileStream(stream) ? stream.fd : undefined;
  }

  write(data: Buffer | string, done: WriteCallback): void {
    const { stream } = this;
    // If the program has replaced a write method, as the command line and test runners do, it must receive the data.
    if (this.#fileDescriptor !== undefined && !Object.hasOwn(stream, "write") && !Object.hasOwn(stream, "_write")) {
      process.nextTick(done, writeAllSync(this.#fileDescriptor, data));
      return;
    }
    this.writeCount++;
    let isDone = false;
    const onWritten: WriteCallback = (error) => {
      restoreBlocking(stream);
      if (error) handleNextErrorEvent(stream);
      if (!isDone) done(error);
      isDone = true;
    };
    writeNonBlocking(stream, () => stream.write(data, onWritten));
    // Jest installs a `write` that takes no callback. An empty write after it completes when the stream has drained.
    if (stream.write.length === 1) Writable.prototype.write.call(stream, "", "utf8", onWritten);
  }

  /** Writes chunks one at a time, so that those which wait for a blocked reader can still be dequeued. */
  enqueue(chunk: OutputChunk): void {
    this.#queuedChunks.add(chunk);
    this.#writeNext();
  }

  dequeue(chunk: OutputChunk): void {
    this.#queuedChunks.delete(chunk);
  }

  #writeNext(): void {
    const [chunk] = this.#queuedChunks;
    if (!chunk || this.#isWriting) return;
    this.#queuedChunks.delete(chunk);
    this.#isWriting = true;
    this.write(chunk.bytes, (error) => {
      this.#isWriting = false;
      chunk.done(error);
      this.#writeNext();
    });
  }
}

/** A failed write also emits `error` in the same tick of the event loop, which would be an uncaught exception. */
function handleNextErrorEvent(stream: Writable): void {
  const ignoreError = (): void => {};
  stream.on("error", ignoreError);
  setImmediate(() => stream.off("error", ignoreError));
}
