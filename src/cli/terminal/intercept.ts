import { writeNonBlocking } from "../../util/output-writer.js";

/** Calls `onWrite` before every write to `stream`, and makes the write non-blocking in case the terminal stalls. */
export function interceptWrites(stream: NodeJS.WriteStream, onWrite: (chunk: string | Uint8Array) => void): void {
  const { write } = stream;
  stream.write = (...args: unknown[]): boolean => {
    onWrite(args[0] as string | Uint8Array);
    return writeNonBlocking(stream, () => Reflect.apply(write, stream, args));
  };
}
