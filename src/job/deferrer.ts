import { computeDelaySeconds, computeMsUntilDue } from "../message/run-at.js";
import { getSentAtMs, getState } from "../message/state.js";
import type { Requeuer } from "../queue/send/requeuer.js";
import { sleep } from "../util/clock.js";
import { createThrottle } from "../util/throttle.js";
import type { MessageHandle } from "./message-handle.js";
import type { ErrorReporter, Releaser, ReleaseSettings } from "./releaser.js";

/** The delays between send attempts. There are few, because a send that reports an error can still create a copy. */
const RETRY_SECONDS = [5, 15, 40, 80, 160];
const LAST_RECEIVE_RETRY_SECONDS = 300;
const MIN_RELEASE_SECONDS = 30;
const REPORT_INTERVAL_MS = 5000;

/**
 * Requeues the jobs that are received before their `runAt`: it sends a delayed copy, and then deletes the original.
 * The copy starts with a new receive count and a full retention period.
 */
export class Deferrer {
  readonly #reportSendError: ErrorReporter;

  constructor(
    private readonly requeuer: Requeuer,
    private readonly releaser: Releaser,
    private readonly settings: ReleaseSettings,
    reportError: ErrorReporter,
  ) {
    this.#reportSendError = createThrottle(settings.clock, REPORT_INTERVAL_MS, reportError);
  }

  /** Resolves to false, with `handle` unsettled, if the job became due while its sends kept failing. */
  async defer(handle: MessageHandle, dueAtMs: number): Promise<boolean> {
    const { raw } = handle;
    const { clock, stopSignal, getServerEpochMs } = this.settings;
    const { id } = getState(raw);
    const getMsUntilDue = (): number => computeMsUntilDue(raw, dueAtMs, getServerEpochMs());
    for (let failureCount = 0; handle.isHeld; failureCount++) {
      if (failureCount > 0 && getMsUntilDue() <= 0) return false;
      const error = await this.releaser.requeue(handle, "deferral", computeDelaySeconds(getMsUntilDue()));
      if (!error) return true;
      this.#reportSendError(
        id,
        `Failed to requeue job ${id} (runAt ${new Date(dueAtMs).toJSON()})`,
        error,
        "It stays in the queue and uses up its receives, so SQS may dead-letter or expire it even if it never failed.",
      );
      // A release uses a receive, and after the last one SQS would dead-letter the job without running it.
      const retrySeconds = error.retryable ? RETRY_SECONDS[failureCount] : undefined;
      const waitSeconds = retrySeconds ?? (this.requeuer.isLastReceive(raw) ? LAST_RECEIVE_RETRY_SECONDS : undefined);
      if (waitSeconds === undefined) break;
      await sleep(clock, Math.min(waitSeconds * 1000, Math.ceil(getMsUntilDue())), stopSignal);
      if (stopSignal.aborted) break;
    }
    handle.release(computeDelaySeconds(getMsUntilDue(), this.#computeMaxReleaseSeconds(handle)));
    return true;
  }

  /** A long delay saves receives, but must leave time for more attempts before SQS expires the message. */
  #computeMaxReleaseSeconds({ raw, maxDelaySeconds }: MessageHandle): number {
    const ageSeconds = (this.settings.getServerEpochMs() - getSentAtMs(raw)) / 1000;
    const retentionSeconds = this.requeuer.attributes.description?.retentionSeconds || Number.POSITIVE_INFINITY;
    return Math.min(maxDelaySeconds, Math.max(MIN_RELEASE_SECONDS, Math.floor((retentionSeconds - ageSeconds) / 2)));
  }
}
