// `wait --job-set`.
import type { JobCounts } from "../../tracker/records.js";
import type { WaitOptions } from "../../tracker/wait.js";
import { formatDuration } from "../../util/format.js";
import { printResult } from "../terminal/output.js";
import { StatusLog, type WaitInterruption } from "../waiting.js";
import { formatCounts, formatSetProgress } from "./format.js";
import { openFlagTracker, type TrackerFlags } from "./tracker.js";

/** Sets the exit code to 1 unless every job has succeeded. */
export async function waitForJobSet(
  name: string,
  flags: TrackerFlags & { quietSeconds: number },
  interruption: Promise<WaitInterruption>,
): Promise<void> {
  const jobSet = (await openFlagTracker(flags)).getJobSet(name);
  const log = new StatusLog(flags);
  let counts: JobCounts | undefined;
  const onProgress: WaitOptions["onProgress"] = (progress) => {
    const { state, perSecond, secondsLeft, ...latestCounts } = progress;
    const { pending, succeeded, ...notableCounts } = latestCounts;
    counts = latestCounts;
    if (state !== "complete")
      log.update(`Waiting ${formatSetProgress(counts, progress)}  ${formatCounts(notableCounts)}`.trimEnd(), progress);
  };
  const startMs = performance.now();
  const completion = jobSet.waitUntilComplete({ quietSeconds: flags.quietSeconds, onProgress, onError: log.onError });
  const outcome = await log.showWhile(() => Promise.race([completion.then(() => "complete" as const), interruption]));
  const waitedMs = performance.now() - startMs;

  const subject = { complete: `${name} is complete,`, timedOut: "Timed out", interrupted: "Interrupted" }[outcome];
  const summary = `${subject} after ${formatDuration(waitedMs)}${counts ? `: ${formatCounts(counts) || "it has no jobs"}` : ""}.`;
  printResult(flags, { event: outcome, jobSet: name, seconds: Math.round(waitedMs / 1000), ...counts }, summary);
  if (outcome !== "complete" || counts?.succeeded !== counts?.total) process.exitCode = 1;
}
