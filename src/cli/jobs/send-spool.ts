import type { SendAllOptions } from "../../queue/send/send-all.js";
import { createInterruptSignal } from "../terminal/interrupt.js";
import { Progress } from "../terminal/progress.js";
import type { ValidatedJob } from "./job-validator.js";
import type { Spool } from "./spool.js";

/** `getJob` returns the job whose text `bodies` has just yielded. */
type SendFunction<Result> = (
  bodies: AsyncIterable<string>,
  options: SendAllOptions<string>,
  getJob: () => ValidatedJob,
) => Promise<Result>;

/** Passes the spooled jobs to `send`, with a progress bar and a signal for Ctrl-C. */
export function sendSpool<Result>(spool: Spool, runAt: Date | undefined, send: SendFunction<Result>): Promise<Result> {
  // `sendAll` calls `each` for a body before it reads the next body.
  let currentJob: ValidatedJob;
  async function* readBodies(): AsyncGenerator<string> {
    for await (const batch of spool.readBatches()) for (currentJob of batch) yield currentJob.text;
  }
  const progress = new Progress("Sending", spool.jobCount);
  const options = {
    each: () => (runAt ? { ...currentJob.options, runAt } : currentJob.options),
    onProgress: ({ sent, skipped = 0 }: { sent: number; skipped?: number }) =>
      progress.setCompletedCount(sent + skipped),
    signal: createInterruptSignal(),
  };
  return progress.showWhile(() => send(readBodies(), options, () => currentJob));
}
