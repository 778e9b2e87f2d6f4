import { setTimeout as delay, setImmediate as yieldToEventLoop } from "node:timers/promises";
import { isFileStream, OutputWriter, waitForFlush, writeAllSync } from "../../util/output-writer.js";
import { escapeControlCharacters } from "../../util/text.js";

// Captured at load, because `work --json` redirects `process.stdout`.
const { stdout, stderr } = process;
const closeController = new AbortController();
let exitWaitMs: number | undefined;

for (const stream of [stdout, stderr]) {
  // So that a partial write by `console.log` or an in-process handler is an error too.
  if (isFileStream(stream)) stream._write = (bytes, _encoding, done) => done(writeAllSync(stream.fd, bytes));
  stream.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE" && !closeController.signal.aborted) {
      process.exitCode = 1;
      printStderr(`sqs-crew: cannot write the output: ${message}`);
    }
    closeController.abort();
  });
}

/** Fires when standard output or standard error is closed, as after `| head`. */
export const outputClosedSignal: AbortSignal = closeController.signal;

/** Prints a line of the result. Control characters are escaped, which does not change the value of JSON. */
export function printStdout(line: string, onWritten = (): void => {}): void {
  OutputWriter.getInstance(stdout).write(`${escapeControlCharacters(line)}\n`, onWritten);
}

/** Prints a line that is not part of the result. */
export function printStderr(line: string, onWritten = (): void => {}): void {
  OutputWriter.getInstance(stderr).write(`${escapeControlCharacters(line)}\n`, onWritten);
}

/** Prints `fields` as JSON with `--json`, and otherwise `lines`. */
export function printResult({ json }: { json?: boolean }, fields: object, ...lines: string[]): void {
  if (json) printStdout(JSON.stringify(fields));
  else for (const line of lines) printStdout(line);
}

/** For a command whose output is only a log. Without it, the exit waits for the reader indefinitely. */
export function limitExitWait(ms: number): void {
  exitWaitMs = ms;
}

/** Resolves when all output is written, or after the limit from `limitExitWait`. */
export function waitForOutputFlush(): Promise<void> {
  return exitWaitMs === undefined ? drain() : Promise.race([drain(), delay(exitWaitMs)]);
}

async function drain(): Promise<void> {
  for (const stream of [stdout, stderr]) {
    await waitForFlush(stream);
    // A failed write sets the exit code a tick later.
    await yieldToEventLoop();
  }
}
