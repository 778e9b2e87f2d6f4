import type { Readable } from "node:stream";

/**
 * Reads `stream` to its end, or resolves to undefined as soon as it exceeds `maxBytes`. The rest is then discarded and
 * the stream is not destroyed, so that a server can still send its error response on the same connection.
 */
export function readWithLimit(stream: Readable, maxBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let byteCount = 0;
    stream
      .on("data", (chunk: Buffer) => {
        byteCount += chunk.length;
        if (byteCount <= maxBytes) return void chunks.push(chunk);
        chunks.length = 0;
        resolve(undefined);
      })
      .on("end", () => resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)))
      .on("error", reject);
  });
}
