import { SqsError } from "../client/errors.js";
import { DEFAULT_QUIET_SECONDS } from "../queue/stats/drained.js";
import { invokeSafely } from "../util/callbacks.js";
import { sleep } from "../util/clock.js";
import { assertKnownKeys, validateNumber } from "../util/options.js";
import { createThrottle } from "../util/throttle.js";
import { checkCompletion, createCompletionError } from "./completion.js";
import { TrackerError } from "./errors.js";
import { MissingJobDetector } from "./missing-job-detector.js";
import type { JobCounts, SetRecord } from "./records.js";
import type { Repository } from "./repository.js";
import { findInterruptionTime } from "./set-state.js";
import { getJobCollection } from "./stores/store.js";
import type { JobSetStatus } from "./view-types.js";
import { fetchSetStatus } from "./views.js";

const POLL_INTERVAL_MS = 500;
const REPORT_INTERVAL_MS = 60_000;

export interface WaitOptions {
  /** Rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Called about twice a second, and last with the final counts. */
  onProgress?: ((progress: JobCounts & Pick<JobSetStatus, "state" | "perSecond" | "secondsLeft">) => void) | undefined;
  /** Called at most once a minute while the store or SQS fails. The wait continues. By default the error is logged. */
  onError?: ((error: Error) => void) | undefined;
  /** How long the queue must be empty before the unfinished jobs are missing. Default 60, since its counts can lag by that much. */
  quietSeconds?: number | undefined;
}

export async function waitUntilComplete(
  repository: Repository,
  name: string,
  options: WaitOptions,
): Promise<JobCounts> {
  assertKnownKeys("waitUntilComplete option", options, ["signal", "onProgress", "onError", "quietSeconds"]);
  const { signal, onProgress, onError = (error) => repository.logError(error) } = options;
  const quietMs = validateNumber("quietSeconds", options.quietSeconds ?? DEFAULT_QUIET_SECONDS, 0, 86_400) * 1000;
  const detector = new MissingJobDetector(repository, quietMs);
  const reportError = createThrottle(repository.clock, REPORT_INTERVAL_MS, (cause: unknown) =>
    invokeSafely("onError", () => onError(createCompletionError(name, cause))),
  );
  for (; ; await sleep(repository.clock, POLL_INTERVAL_MS, signal)) {
    signal?.throwIfAborted();
    try {
      const set = await checkCompletion(repository, await repository.getSet(name));
      if (onProgress) {
        const { counts, state, perSecond, secondsLeft } = await fetchSetStatus(repository, set);
        invokeSafely("onProgress", () => onProgress({ ...counts, state, perSecond, secondsLeft }));
      }
      if (set.status === "complete" && set.finalCounts) return set.finalCounts;
      await assertCanComplete(repository, set, quietMs);
      await detector.markMissingJobs(set).catch(reportError);
    } catch (error) {
      const isTransient =
        error instanceof SqsError ? error.retryable : error instanceof TrackerError && error.code === "StoreError";
      if (!isTransient) throw error;
      reportError(error);
    }
  }
}

/** While jobs are unfinished, it allows `quietMs` for another send to take over. */
async function assertCanComplete({ store, clock }: Repository, set: SetRecord, quietMs: number): Promise<void> {
  const interruptedAtMs = findInterruptionTime(set, clock.epochMs());
  if (interruptedAtMs === undefined) return;
  if (clock.epochMs() - interruptedAtMs < quietMs && (await store.hasUnfinished(getJobCollection(set.id)))) return;
  const message = `The last send of the job set ${JSON.stringify(set.key)} did not finish, so the set may lack some jobs. Send it again.`;
  throw new TrackerError("SendUnfinished", message);
}
