// What `wait` does alike for queues and for a job set.
import { systemClock } from "../util/clock.js";
import { formatTimeOfDay } from "../util/format.js";
import { validateNumber, validateOptional } from "../util/options.js";
import { onStopSignals } from "../util/signals.js";
import { createThrottle } from "../util/throttle.js";
import { formatError } from "./errors.js";
import type { SharedFlags } from "./flags.js";
import { printResult, printStderr } from "./terminal/output.js";
import { canRedraw, printAboveProgress, showStatusLine } from "./terminal/progress.js";

export type WaitInterruption = "timedOut" | "interrupted";

/** Node's timers overflow above 24 days. */
const MAX_TIMEOUT_SECONDS = 24 * 86_400;
const LOG_INTERVAL_MS = 30_000;

export function waitForTimeoutOrSignal(timeoutSeconds: number | undefined): Promise<WaitInterruption> {
  const seconds = validateOptional(validateNumber, "timeoutSeconds", timeoutSeconds, 0, MAX_TIMEOUT_SECONDS);
  return new Promise((resolve) => {
    if (seconds !== undefined) setTimeout(resolve, seconds * 1000, "timedOut");
    onStopSignals(
      () => resolve("interrupted"),
      () => process.exit(1),
    );
  });
}

/** Shows the latest sample as the terminal's status line. Without a terminal, it logs one every `LOG_INTERVAL_MS`. */
export class StatusLog {
  #line = "Waiting";

  constructor(private readonly flags: SharedFlags) {}

  showWhile<T>(action: () => Promise<T>): Promise<T> {
    return this.flags.json ? action() : showStatusLine(() => this.#line, action);
  }

  /** `fields` are printed with `--json`. */
  update(line: string, fields: object): void {
    this.#line = line;
    this.#log(fields);
  }

  readonly onError = (error: Error): void => printAboveProgress(`sqs-crew: ${formatError(error)} Still waiting.`);

  readonly #log = createThrottle(systemClock, LOG_INTERVAL_MS, (fields: object) => {
    const time = new Date();
    if (this.flags.json) printResult(this.flags, { event: "progress", time, ...fields });
    else if (!canRedraw()) printStderr(`${formatTimeOfDay(time)}  ${this.#line}`);
  });
}
