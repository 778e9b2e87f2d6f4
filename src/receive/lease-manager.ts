import type { BatchAction, Batches } from "../client/api.js";
import { Batcher } from "../client/batcher.js";
import { SqsError } from "../client/errors.js";
import type { QueueClient } from "../client/queue-client.js";
import type { Cancel, Clock } from "../util/clock.js";
import { IndexedSet } from "../util/indexed-set.js";
import { Lease, type ReceiveTiming, type Stall } from "./lease.js";
import { isTerminalError, type LeaseRequestKind, type RequestPolicy } from "./request-policy.js";

const DELETE_LINGER_MS = 100;
const IDLE_LINGER_MS = 15;
/** Timer deadlines are rounded up to a multiple of this, so that one pass over `#leases` serves many leases. */
const TIMER_STEP_MS = 25;
const STALL_RECOVERY_MS = 1000;

/** Sends the renewals, deletes and releases of one queue's leases, in batches and from one timer. */
export class LeaseManager {
  readonly requestCounts = { delete: 0, changeVisibility: 0 };
  /** Messages whose delete was never confirmed. */
  undeletedCount = 0;
  readonly #clock: Clock;
  readonly #leases = new IndexedSet<Lease>();
  readonly #batchers: Record<LeaseRequestKind, Batcher<Lease>>;
  readonly #closeController = new AbortController();
  #nextTickAtMs = Number.POSITIVE_INFINITY;
  #cancelTick: Cancel | undefined;
  #stall: Stall = { endMs: Number.NEGATIVE_INFINITY, durationMs: 0 };
  #earliestReleaseMs = 0;
  #pendingCount = 0;

  constructor(
    private readonly queueClient: QueueClient,
    private readonly policy: RequestPolicy,
  ) {
    this.#clock = queueClient.client.clock;
    // Skip the ramp-up: a lease could expire while its request is queued behind requests that hang.
    const options = { clock: this.#clock, skipRampUp: true };
    // On FIFO, the rest of the group waits for the delete.
    const lingerMs = queueClient.isFifo ? 0 : DELETE_LINGER_MS;
    this.#batchers = {
      delete: new Batcher((batch) => this.#sendDeletes(batch), { ...options, lingerMs }),
      changeVisibility: new Batcher((batch) => this.#sendChanges(batch), options),
    };
  }

  get size(): number {
    return this.#leases.size;
  }

  /** The remaining time that `delayReleasesUntil` has set. */
  get minReleaseSeconds(): number {
    return Math.max(0, Math.ceil((this.#earliestReleaseMs - this.#clock.monotonicMs()) / 1000));
  }

  acquire(receipt: string, timing: ReceiveTiming): Lease {
    const lease = new Lease(receipt, timing);
    this.#leases.add(lease);
    this.#scheduleTick(lease.dueAtMs);
    return lease;
  }

  /** Calls `onDeleted` when SQS confirms the delete, or with the error once no retry remains. */
  delete(lease: Lease, onDeleted: (error: SqsError | undefined) => void): void {
    lease.delete(onDeleted);
    this.#advance(lease, this.#clock.monotonicMs());
  }

  /** Makes the message visible again after `seconds`. */
  release(lease: Lease, seconds = 0): void {
    const nowMs = this.#clock.monotonicMs();
    // Check first, so that the owner is notified of an expiry that preceded the release.
    lease.checkExpiry(nowMs, this.#detectStall(nowMs));
    lease.release(Math.max(seconds, this.minReleaseSeconds));
    this.#advance(lease, nowMs);
  }

  /** Keeps messages that are released after this call invisible until `atMs`. */
  delayReleasesUntil(atMs: number): void {
    this.#earliestReleaseMs = Math.max(this.#earliestReleaseMs, atMs);
  }

  /** Lets `lease` expire without further requests. */
  abandon(lease: Lease): void {
    lease.end();
    this.#advance(lease, this.#clock.monotonicMs());
  }

  /** Shortens the linger time of deletes: with no running job, a partial batch is unlikely to fill. */
  onIdle(): void {
    this.#batchers.delete.flushWithin(IDLE_LINGER_MS);
  }

  isHeld(lease: Lease): boolean {
    return lease.isHeld(this.#clock.monotonicMs());
  }

  /** Whether a job may start under `lease`. A nearly expired lease is renewed first. */
  isSafe(lease: Lease, nowMs: number): boolean {
    // After a job blocked the event loop, heartbeats are overdue, and another such job would delay them further.
    const isRecovering =
      nowMs - this.#detectStall(nowMs).endMs < STALL_RECOVERY_MS &&
      (this.#pendingCount > 0 || nowMs > this.#nextTickAtMs);
    if (lease.isSafe(nowMs, this.#clock.epochMs())) return !isRecovering;
    this.#advance(lease, nowMs);
    return false;
  }

  /** Renews `lease` for at least `minSeconds` from now on. Returns false until the first such renewal has ended. */
  setMinSeconds(lease: Lease, minSeconds: number, nowMs: number): boolean {
    const isApplied = lease.setMinSeconds(minSeconds, nowMs);
    if (!isApplied) this.#advance(lease, nowMs);
    return isApplied;
  }

  /** Disables the batching delay of deletes. */
  flushImmediately(): void {
    this.#batchers.delete.flushImmediately();
  }

  /** Abandons the remaining leases. One that is still `held` was waiting for the copy that precedes its delete. */
  close(): void {
    for (const lease of this.#leases.clear()) if (lease.state !== "releasing") this.undeletedCount++;
    this.#cancelTick?.();
    this.#nextTickAtMs = Number.NEGATIVE_INFINITY;
    this.#closeController.abort();
  }

  #advance(lease: Lease, nowMs: number, allowEarly = false): void {
    if (!this.#leases.has(lease)) return;
    lease.checkExpiry(nowMs, this.#detectStall(nowMs));
    if (lease.state === "ended") {
      this.#leases.delete(lease);
      this.policy.changes.notify();
      return;
    }
    const kind = lease.beginRequest(nowMs, allowEarly);
    if (kind) {
      this.#pendingCount++;
      this.#batchers[kind].add(lease);
    }
    this.#scheduleTick(lease.dueAtMs);
  }

  async #sendDeletes(batch: Lease[]): Promise<void> {
    const entries = batch.map(({ receipt }) => ({ ReceiptHandle: receipt }));
    const errors = await this.#sendBatch("delete", "DeleteMessageBatch", entries, batch);
    this.#pendingCount -= batch.length;
    if (this.#closeController.signal.aborted) return;
    const nowMs = this.#clock.monotonicMs();
    batch.forEach((lease, index) => {
      lease.onSettleResponse(errors[index], nowMs, this.policy);
      if (errors[index] && lease.state === "ended") this.undeletedCount++;
      this.#advance(lease, nowMs);
    });
  }

  async #sendChanges(batch: Lease[]): Promise<void> {
    const sentAtMs = this.#clock.monotonicMs();
    const changes = batch.map((lease) => ({ lease, change: lease.createChange(sentAtMs) }));
    const entries = changes.flatMap(({ lease, change }) =>
      change ? [{ ReceiptHandle: lease.receipt, VisibilityTimeout: change.seconds }] : [],
    );
    const errors = await this.#sendBatch("changeVisibility", "ChangeMessageVisibilityBatch", entries, batch);
    this.#pendingCount -= batch.length;
    const nowMs = this.#clock.monotonicMs();
    for (const { lease, change } of changes) {
      const error = change && errors.shift();
      // A FIFO queue rejects a stale receipt handle, so a retry there is safe.
      if (change?.isRelease && error?.maybeApplied && !this.queueClient.isFifo) lease.onReleaseUnconfirmed(change);
      if (change?.isRelease) lease.onSettleResponse(error, nowMs, this.policy);
      else lease.onRenewalResponse(change, error, nowMs);
      this.#advance(lease, nowMs);
    }
    this.policy.changes.notify();
  }

  /** Sends one attempt. Resolves to each entry's error, or undefined for a success. */
  async #sendBatch<A extends BatchAction>(
    kind: LeaseRequestKind,
    action: A,
    entries: Batches[A]["entry"][],
    [firstLease]: Lease[],
  ): Promise<(SqsError | undefined)[]> {
    const { signal } = this.#closeController;
    if (!firstLease || entries.length === 0 || signal.aborted) return [];
    this.requestCounts[kind]++;
    // A request that hangs must time out early enough for a retry before the lease expires.
    const quarterLeaseMs = firstLease.timing.visibilitySeconds * 250;
    const timeoutMs = Math.min(this.queueClient.client.timeoutMs, Math.max(1000, quarterLeaseMs));
    const outcomes = await this.queueClient.attemptBatch(action, entries, { timeoutMs, signal });
    const errors = outcomes.map((outcome) => (outcome instanceof SqsError ? outcome : undefined));
    // An invalid receipt handle affects only its entry, so it is not a request failure.
    const hasFailed = errors.every((error) => error && !(error.status === 200 && isTerminalError(error)));
    this.policy.recordResult?.(kind, hasFailed ? errors[0] : undefined);
    return errors;
  }

  #detectStall(nowMs: number): Stall {
    const durationMs = nowMs - this.#nextTickAtMs;
    if (durationMs > 250) this.#stall = { endMs: nowMs, durationMs };
    return this.#stall;
  }

  #scheduleTick(dueAtMs: number): void {
    const atMs = Math.ceil(dueAtMs / TIMER_STEP_MS) * TIMER_STEP_MS;
    if (atMs >= this.#nextTickAtMs) return;
    const nowMs = this.#clock.monotonicMs();
    this.#cancelTick?.();
    // Not earlier than `nowMs`, or a lease that is already overdue would be detected as an event loop stall.
    this.#nextTickAtMs = Math.max(atMs, nowMs);
    this.#cancelTick = this.#clock.after(Math.max(1, atMs - nowMs), () => this.#onTick());
  }

  #onTick(): void {
    const nowMs = this.#clock.monotonicMs();
    this.#detectStall(nowMs);
    this.#nextTickAtMs = Number.POSITIVE_INFINITY;
    for (const lease of this.#leases.values()) this.#advance(lease, nowMs, true);
    this.policy.changes.notify();
  }
}
