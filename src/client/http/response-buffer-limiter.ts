import type { Dispatcher } from "undici";
import { setImmediate } from "../../util/timers.js";

const MAX_BUFFERED_BYTES = 12 * 2 ** 20;
/** Responses to deletes and heartbeats are smaller than this, and are never paused. */
const LARGE_RESPONSE_BYTES = 64 * 1024;

type Reader = Pick<Dispatcher.DispatchController, "pause" | "resume">;

/**
 * Limits the memory of partially read responses: 100 polls opened for small messages may each return 10 MiB.
 * Above the limit, large responses are read one at a time, and TCP backpressure applies to the others.
 */
export class ResponseBufferLimiter {
  #bufferedBytes = 0;
  /** The first reader is active, and the others are paused. */
  readonly #readerQueue = new Set<Reader>();

  /** `responseBytes` is the size of the response so far, including this chunk. */
  onChunk(reader: Reader, chunkBytes: number, responseBytes: number): void {
    this.#bufferedBytes += chunkBytes;
    if (this.#bufferedBytes <= MAX_BUFFERED_BYTES || responseBytes <= LARGE_RESPONSE_BYTES) return;
    const [activeReader] = this.#readerQueue.add(reader);
    if (activeReader !== reader) reader.pause();
  }

  onEnd(reader: Reader, responseBytes: number): void {
    this.#bufferedBytes -= responseBytes;
    // Resume in the next tick, after the caller has processed this response.
    if (this.#readerQueue.delete(reader)) setImmediate(() => this.#readerQueue.values().next().value?.resume());
  }
}
