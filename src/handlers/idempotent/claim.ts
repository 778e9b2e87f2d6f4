import { randomUUID } from "node:crypto";
import { JobAborted } from "../../job/errors.js";
import { type Abortable, getExecutionContext } from "../../job/job.js";
import { type Cancel, type Clock, sleep } from "../../util/clock.js";
import { DONE, RUNNING_PREFIX } from "./store.js";
import { StoreUnavailable, type TimedSwap } from "./timed-store.js";

const INITIAL_RETRY_MS = 10;
const MAX_RETRY_MS = 1000;
/** A store that fails for less than this is not reported as an outage. */
const OUTAGE_AFTER_MS = 2000;

export interface ClaimSettings {
  readonly swap: TimedSwap;
  readonly clock: Clock;
  readonly claimSeconds: number;
  readonly rememberSeconds: number;
}

/** One attempt's lock on one key. It is acquired, renewed, and then marked done or released. */
export class Claim {
  readonly #record = RUNNING_PREFIX + randomUUID();
  #cancelExpiry: Cancel | undefined;
  #cancelRenewal: Cancel | undefined;
  #renewal: Promise<void> | undefined;
  #hasEnded = false;

  constructor(
    private readonly key: string,
    private readonly settings: ClaimSettings,
    private readonly onLost: (reason: JobAborted) => void,
  ) {}

  /** Waits while another attempt holds the key or the store is unavailable. Resolves to false if the key is done. */
  async acquire(job: Abortable): Promise<boolean> {
    const { clock } = this.settings;
    const context = getExecutionContext(job);
    // After a cancellation there is one more attempt, because the key may be done by then.
    let cancelController: AbortController | undefined;
    let respondedAtMs = clock.monotonicMs();
    for (let attemptCount = 0; ; attemptCount++) {
      const sentAtMs = clock.monotonicMs();
      const currentRecord = await this.#swap(this.#record);
      if (currentRecord === DONE) {
        context?.setWaitState(undefined);
        return false;
      }
      // The key has this claim's record if the response to an earlier attempt was lost.
      if (currentRecord === undefined || currentRecord === this.#record) {
        this.#startTimers(sentAtMs);
        context?.setWaitState(undefined);
        if (attemptCount === 0 || !job.signal.aborted) return true;
        await this.release();
      }
      if (!(currentRecord instanceof StoreUnavailable)) respondedAtMs = clock.monotonicMs();
      const isDown =
        currentRecord instanceof StoreUnavailable && clock.monotonicMs() - respondedAtMs >= OUTAGE_AFTER_MS;
      if (cancelController?.signal.aborted) {
        context?.setWaitState(undefined);
        throw cancelController.signal.reason;
      }
      cancelController ??= new AbortController();
      const outage = isDown ? currentRecord.reason : undefined;
      context?.setWaitState({ outage }, (reason) => cancelController?.abort(reason));
      // Only a waiting job reads its signal, because after that a success that follows an abort no longer counts.
      await sleep(clock, computeRetryMs(attemptCount), AbortSignal.any([job.signal, cancelController.signal]));
      job.signal.throwIfAborted();
    }
  }

  /** Resolves to false if the store was unavailable for `claimSeconds`. */
  async markDone(): Promise<boolean> {
    const { clock, claimSeconds, rememberSeconds } = this.settings;
    this.#stopTimers();
    const deadlineMs = clock.monotonicMs() + claimSeconds * 1000;
    for (let attemptCount = 0; (await this.#swap(DONE, rememberSeconds)) instanceof StoreUnavailable; attemptCount++) {
      if (clock.monotonicMs() >= deadlineMs) return false;
      await sleep(clock, computeRetryMs(attemptCount));
    }
    return true;
  }

  /** Makes one attempt, because a claim that is not released expires. */
  async release(): Promise<void> {
    this.#stopTimers();
    // A renewal that completed later would claim the key again.
    await this.#renewal;
    await this.#swap(undefined);
  }

  /** Lets the claim expire. It is not released, because the abandoned handler may still be working. */
  abandon(): void {
    this.#stopTimers();
  }

  // Measured from `sentAtMs`, so that the claim expires here no later than in the store.
  #startTimers(sentAtMs: number): void {
    const { clock, claimSeconds } = this.settings;
    const remainingMs = sentAtMs + claimSeconds * 1000 - clock.monotonicMs();
    this.#cancelExpiry?.();
    this.#cancelExpiry = clock.after(Math.max(remainingMs, 0), () =>
      this.#reportLoss(`it was not renewed for ${claimSeconds} s, as the store was down or the event loop blocked`),
    );
    this.#scheduleRenewal(remainingMs / 3);
  }

  #scheduleRenewal(ms: number): void {
    this.#cancelRenewal = this.settings.clock.after(Math.max(ms, 0), () => {
      this.#renewal = this.#renew();
    });
  }

  // Renewals continue after a loss, so that duplicates wait while a handler that ignores its signal still runs.
  async #renew(): Promise<void> {
    const { clock, claimSeconds } = this.settings;
    const sentAtMs = clock.monotonicMs();
    const currentRecord = await this.#swap(this.#record);
    if (this.#hasEnded) return;
    if (!(currentRecord instanceof StoreUnavailable) && currentRecord !== this.#record) {
      this.#reportLoss(currentRecord === undefined ? "the store no longer had it" : "another attempt has taken it");
    }
    if (currentRecord === undefined || currentRecord === this.#record) this.#startTimers(sentAtMs);
    else this.#scheduleRenewal(Math.min(MAX_RETRY_MS, claimSeconds * 100));
  }

  #reportLoss(cause: string): void {
    this.onLost(new JobAborted("ClaimLost", `The claim on the job's idempotency key was lost: ${cause}`));
  }

  #stopTimers(): void {
    this.#hasEnded = true;
    this.#cancelExpiry?.();
    this.#cancelRenewal?.();
  }

  #swap(nextRecord: string | undefined, seconds = this.settings.claimSeconds): ReturnType<TimedSwap> {
    return this.settings.swap(this.key, this.#record, nextRecord, seconds);
  }
}

function computeRetryMs(attemptCount: number): number {
  return Math.min(INITIAL_RETRY_MS * 2 ** attemptCount, MAX_RETRY_MS);
}
