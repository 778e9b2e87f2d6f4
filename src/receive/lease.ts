import type { SqsError } from "../client/errors.js";
import { MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import type { LeaseRequestKind, RequestPolicy } from "./request-policy.js";
import { computeRetryDelayMs, isTerminalError, RETRY_CAP_MS } from "./request-policy.js";

/** SQS rejects a visibility timeout that ends over 12 hours after the receive. The margin covers request latency. */
const MAX_LEASE_MS = (MAX_VISIBILITY_SECONDS - 15) * 1000;
/** A release may use this much of that margin, so that it sets the delay that was reported. */
const RELEASE_MARGIN_SECONDS = 5;
const MAX_SCALED_SECONDS = 900;
const NEVER = Number.POSITIVE_INFINITY;

/**
 * A lease starts as `held`, and is renewed after each third of its duration, until its owner deletes or releases it.
 * While `deleting`, renewals continue between attempts, so that a slow delete causes no duplicate. While `releasing`
 * they stop, because a renewal would overwrite the delay. It is `ended` once SQS confirms, or no retry can succeed.
 *
 * In the first three states it is lost if it expires or SQS rejects the receipt handle. A lost lease is neither
 * renewed nor released, because another consumer may have the message. Its delete is still attempted.
 */
type State =
  | { kind: "held" }
  | { kind: "deleting"; attemptCount: number; dueAtMs: number }
  | { kind: "releasing"; attemptCount: number; dueAtMs: number; seconds: number }
  | { kind: "ended" };

const HELD: State = { kind: "held" };
const ENDED: State = { kind: "ended" };

export type LeaseLoss = { code: "LeaseLost" | "LeaseCap" | "EventLoopBlocked"; message: string; cause?: SqsError };

/** The most recent period in which a blocked event loop delayed the timer. */
export type Stall = { endMs: number; durationMs: number };

/** The timestamps and visibility timeouts of the poll that received a message. */
export interface ReceiveTiming {
  /** The start of SQS's 12-hour limit. */
  readonly firstAttemptAtMs: number;
  /** When the request was sent. The visibility timeout may have started then, however late the response arrived. */
  readonly sentAtMs: number;
  readonly sentAtEpochMs: number;
  readonly receivedAtMs: number;
  /** The visibility timeout of the poll. */
  readonly initialSeconds: number;
  /** The visibility timeout of renewals. */
  readonly visibilitySeconds: number;
}

/** A renewal or a release. */
export interface VisibilityChange {
  readonly isRelease: boolean;
  /** The lease's minimum timeout when the request was sent. */
  readonly minSeconds: number;
  readonly seconds: number;
  readonly sentAtMs: number;
}

/** The lease on one message, by the local clock. It determines which request is due, and `LeaseManager` sends it. */
export class Lease {
  onLost: ((loss: LeaseLoss) => void) | undefined;
  /** Called when a delete or a release has failed repeatedly, and will be retried. */
  onRetrying: (() => void) | undefined;
  setIndex = 0;
  #state = HELD;
  /** At most one request is in flight, so that requests reach SQS in order. */
  #isRequestInFlight = false;
  #onDeleted: ((error: SqsError | undefined) => void) | undefined;
  #isLost = false;
  #expiresAtMs = 0;
  #renewAtMs = 0;
  #renewFailureCount = 0;
  #minSeconds = 0;
  /** The `#minSeconds` of the last renewal that had a response. */
  #sentMinSeconds = 0;
  #epochOffsetMs: number;
  #lastError: SqsError | undefined;

  constructor(
    readonly receipt: string,
    readonly timing: ReceiveTiming,
  ) {
    const { sentAtMs, sentAtEpochMs, receivedAtMs, initialSeconds } = timing;
    this.#epochOffsetMs = sentAtEpochMs - sentAtMs;
    this.#extend(sentAtMs, initialSeconds);
    // After a long poll, a renewal may already be due. Delay it, so that a short job can finish without one.
    this.#renewAtMs = Math.max(this.#renewAtMs, receivedAtMs + (this.#expiresAtMs - receivedAtMs) / 10);
  }

  get state(): State["kind"] {
    return this.#state.kind;
  }

  /** The time of the next expiry, renewal, delete or release. */
  get dueAtMs(): number {
    const expiresAtMs = this.#isLost ? NEVER : this.#expiresAtMs;
    if (this.#isRequestInFlight) return expiresAtMs;
    return Math.min(expiresAtMs, this.#isRenewable ? this.#renewAtMs : NEVER, this.#settleAtMs);
  }

  /** Compares `nowMs` with the expiry time, because after a blocked event loop the timer may not have fired yet. */
  isHeld(nowMs: number): boolean {
    return !this.#isLost && nowMs < this.#expiresAtMs;
  }

  /** Whether a job may start. With under a quarter of the timeout remaining, a renewal might arrive too late. */
  isSafe(nowMs: number, epochMs: number): boolean {
    // The monotonic clock stops while the host is suspended, so only the wall clock shows the elapsed time.
    const suspendedMs = epochMs - nowMs - this.#epochOffsetMs;
    if (suspendedMs > 1000) {
      this.#epochOffsetMs += suspendedMs;
      this.#expiresAtMs -= suspendedMs;
      this.#renewAtMs -= suspendedMs;
    }
    return this.isHeld(nowMs + this.timing.visibilitySeconds * 250);
  }

  /** Sets the minimum timeout of renewals. Returns false until one with that minimum, which is due at once, has ended. */
  setMinSeconds(minSeconds: number, nowMs: number): boolean {
    if (minSeconds !== this.#minSeconds) this.#renewAtMs = nowMs;
    this.#minSeconds = minSeconds;
    return minSeconds === this.#sentMinSeconds;
  }

  /** The longest delay that SQS still allows. */
  getRemainingSeconds(nowMs: number): number {
    return Math.max(0, Math.floor((this.#capAtMs - nowMs) / 1000));
  }

  delete(onDeleted: (error: SqsError | undefined) => void): void {
    if (this.#state !== HELD) return;
    this.#state = { kind: "deleting", attemptCount: 0, dueAtMs: 0 };
    this.#onDeleted = onDeleted;
  }

  release(seconds: number): void {
    if (this.#state !== HELD) return;
    this.#state = { kind: "releasing", attemptCount: 0, dueAtMs: 0, seconds };
    // The callback is no longer called, and its closure would retain the message.
    this.onLost = undefined;
  }

  end(error?: SqsError): void {
    if (this.#state.kind === "deleting") this.#onDeleted?.(error);
    this.#state = ENDED;
  }

  checkExpiry(nowMs: number, stall: Stall): void {
    if (!this.#isLost && nowMs >= this.#expiresAtMs) this.#markLost(this.#describeExpiry(stall));
    if (this.#isLost && this.#state.kind === "releasing" && !this.#isRequestInFlight) this.end();
  }

  /** Returns the request that is due, if any. With `allowEarly`, a nearly due renewal is included to fill a batch. */
  beginRequest(nowMs: number, allowEarly: boolean): LeaseRequestKind | undefined {
    if (this.#isRequestInFlight) return undefined;
    const earlyMs = allowEarly && this.#renewFailureCount === 0 ? (this.timing.visibilitySeconds * 1000) / 12 : 0;
    const isSettleDue = nowMs >= this.#settleAtMs;
    this.#isRequestInFlight = isSettleDue || (this.#isRenewable && nowMs >= this.#renewAtMs - earlyMs);
    if (!this.#isRequestInFlight) return undefined;
    return isSettleDue && this.#state.kind === "deleting" ? "delete" : "changeVisibility";
  }

  /** Called at send time. A renewal scales with the job's age, so a short outage does not abort a long job. */
  createChange(nowMs: number): VisibilityChange | undefined {
    const state = this.#state;
    if (state === ENDED || !this.isHeld(nowMs)) return undefined;
    const scaledSeconds = Math.min(MAX_SCALED_SECONDS, (nowMs - this.timing.receivedAtMs) / 2000);
    const isRelease = state.kind === "releasing";
    const renewalSeconds = Math.floor(Math.max(this.timing.visibilitySeconds, scaledSeconds, this.#minSeconds));
    const maxSeconds = this.getRemainingSeconds(nowMs) + (isRelease ? RELEASE_MARGIN_SECONDS : 0);
    const seconds = Math.min(isRelease ? state.seconds : renewalSeconds, maxSeconds);
    // A renewal that shortens the lease can be applied even if it fails.
    if (this.#minSeconds < this.#sentMinSeconds)
      this.#expiresAtMs = Math.min(this.#expiresAtMs, nowMs + renewalSeconds * 1000);
    return { isRelease, seconds, minSeconds: this.#minSeconds, sentAtMs: nowMs };
  }

  /** Handles the response to a delete or a release. */
  onSettleResponse(error: SqsError | undefined, nowMs: number, policy: RequestPolicy): void {
    const state = this.#state;
    this.#isRequestInFlight = false;
    if (!("attemptCount" in state)) return;
    const canRetry = error && !isTerminalError(error) && nowMs < this.#capAtMs;
    if (canRetry && policy.shouldRetry(error, ++state.attemptCount))
      state.dueAtMs = this.#scheduleRetry(error, state.attemptCount, nowMs);
    else this.end(error);
    if (this.#state === state && state.attemptCount > 1) this.onRetrying?.();
  }

  /** The release may have been applied, so a retry after its delay could make another consumer's message visible. */
  onReleaseUnconfirmed({ sentAtMs, seconds }: VisibilityChange): void {
    this.#expiresAtMs = Math.min(this.#expiresAtMs, sentAtMs + seconds * 1000);
  }

  /** `change` is undefined if the lease had expired and no request was sent. */
  onRenewalResponse(change: VisibilityChange | undefined, error: SqsError | undefined, nowMs: number): void {
    this.#isRequestInFlight = false;
    if (!error) {
      // Measure from the send time: an early renewal is cheap, and a late one causes a duplicate.
      if (change) this.#extend(change.sentAtMs, change.seconds);
    } else if (!isTerminalError(error)) {
      this.#renewAtMs = this.#scheduleRetry(error, ++this.#renewFailureCount, nowMs);
    } else if (error.message.includes("Total VisibilityTimeout")) {
      // SQS's 12-hour limit ends before the local estimate. The lease remains valid until it expires.
      this.#renewAtMs = NEVER;
    } else if (this.#state.kind === "deleting" && this.#state.attemptCount > 0) {
      // Most likely the delete succeeded and its response was lost. The delete's retry determines the result.
      this.#isLost = true;
    } else if (!this.#isLost) {
      this.#markLost({ code: "LeaseLost", message: `The lease was lost: ${error.message}`, cause: error });
    }
    this.#sentMinSeconds = change?.minSeconds ?? this.#minSeconds;
    if (this.#sentMinSeconds !== this.#minSeconds) this.#renewAtMs = nowMs;
  }

  get #capAtMs(): number {
    return this.timing.firstAttemptAtMs + MAX_LEASE_MS;
  }

  get #isRenewable(): boolean {
    return !this.#isLost && (this.#state === HELD || this.#state.kind === "deleting");
  }

  get #settleAtMs(): number {
    return "dueAtMs" in this.#state ? this.#state.dueAtMs : NEVER;
  }

  #extend(fromMs: number, seconds: number): void {
    this.#expiresAtMs = Math.min(fromMs + seconds * 1000, this.#capAtMs);
    this.#renewAtMs = this.#expiresAtMs > this.#capAtMs - 1000 ? NEVER : fromMs + (seconds * 1000) / 3;
    this.#renewFailureCount = 0;
    this.#lastError = undefined;
  }

  #scheduleRetry(error: SqsError, failureCount: number, nowMs: number): number {
    this.#lastError = error;
    const maxDelayMs = this.#isLost ? NEVER : Math.max(100, (this.#expiresAtMs - nowMs) / 4);
    return nowMs + computeRetryDelayMs(error, failureCount, Math.min(RETRY_CAP_MS, maxDelayMs));
  }

  #markLost(loss: LeaseLoss): void {
    this.#isLost = true;
    // Call `onLost` in a microtask, because the caller may be the lease's owner.
    if (this.#state === HELD || this.#state.kind === "deleting") void Promise.resolve(loss).then(this.onLost);
  }

  #describeExpiry(stall: Stall): LeaseLoss {
    const cause = this.#lastError;
    if (this.#renewAtMs === NEVER && this.#state === HELD) {
      return { code: "LeaseCap", message: "The lease expired: SQS limits the visibility timeout to 12 hours." };
    }
    if (cause || stall.endMs <= this.#renewAtMs) {
      const message = `The lease was lost: ${cause?.message ?? "it expired before SQS confirmed a renewal."}`;
      return { code: "LeaseLost", message, cause };
    }
    const blocked = `the event loop was blocked for ${Math.ceil(stall.durationMs / 1000)} s or more`;
    const message = `The lease was lost: ${blocked}, so no heartbeat was sent. Run such work with isolated() or command().`;
    return { code: "EventLoopBlocked", message };
  }
}
