import { computeBodyMd5 } from "../../client/checksums.js";
import type { TrackerOutcome, UnsuccessfulOutcome } from "../../job/disposition.js";
import { createStoppingError, JobAborted, PermanentError } from "../../job/errors.js";
import { createProcessingError } from "../../job/job-log.js";
import type { AttemptEnd, Claim, ClaimRequest } from "../../job/tracking.js";
import { type CheckpointText, getState, type JobSetReference } from "../../message/state.js";
import type { IndexedSet } from "../../util/indexed-set.js";
import { getSentMessage } from "../job-input.js";
import {
  applySetCancellation,
  endAttempt,
  findClaimLoss,
  findClaimRejection,
  isUnfinished,
  reviveJob,
  startAttempt,
} from "../job-transitions.js";
import type { JobRecord, SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { STOPPED, type StoreRetrier } from "./store-retrier.js";

/** A claim lasts as long as a message's visibility timeout, within these bounds, so a crash delays a job little more. */
const MIN_CLAIM_SECONDS = 6;
const MAX_CLAIM_SECONDS = 30;
const PROGRESS_INTERVAL_MS = 4000;
const RELEASED: TrackerOutcome = { kind: "blocked", delaySeconds: 0 };

/** The parts of a session that its claims share. */
export interface ClaimContext {
  readonly repository: Repository;
  readonly retrier: StoreRetrier;
  readonly workerId: string;
  /** The claims whose jobs are running. */
  readonly activeClaims: IndexedSet<JobClaim>;
  /** Returns a token that no other claim has, in any process. */
  createToken(): string;
  /** The result can be a second old. */
  getSet(reference: JobSetReference): Promise<SetRecord | undefined>;
  /** The job's key may have been the last unfinished one. If it returns a promise, the message must wait for it. */
  onKeyEnded(reference: JobSetReference): Promise<unknown> | undefined;
  onError(error: Error): void;
}

/** One attempt's hold on one key. Each write is conditional on its token, so a stale attempt changes nothing. */
export class JobClaim implements Claim {
  readonly kind = "claimed";
  readonly reference: JobSetReference;
  readonly createdAtMs: number;
  checkpoint: CheckpointText | undefined;
  hasStoredInput = false;
  setIndex = -1;
  readonly #token: string;
  readonly #durationMs: number;
  /** Every write carries the latest checkpoint, so that a retried write cannot store an older one. */
  #newCheckpoint: JobRecord["checkpoint"];
  #progressAtMs = 0;
  /** The job had ended, so its set must be reopened. */
  #hasRevivedJob = false;

  constructor(
    private readonly request: ClaimRequest,
    private readonly context: ClaimContext,
  ) {
    this.reference = request.reference;
    this.#token = context.createToken();
    this.createdAtMs = context.repository.clock.monotonicMs();
    this.#durationMs = Math.min(Math.max(request.visibilitySeconds, MIN_CLAIM_SECONDS), MAX_CLAIM_SECONDS) * 1000;
  }

  async acquire(): Promise<Claim | UnsuccessfulOutcome> {
    let stopReason: Error | undefined;
    const rejection = await this.context.retrier.run(
      () => this.#tryAcquire(),
      (outage) => {
        stopReason = this.request.onWait(outage);
        return stopReason !== undefined;
      },
    );
    if (rejection === STOPPED) return { kind: "interrupted", error: stopReason ?? createStoppingError() };
    // The duplicate may be the redelivery of a job whose worker was killed before it could complete the set.
    if (rejection) return rejection.kind === "discarded" ? this.#afterKeyEnded(rejection) : rejection;
    this.context.activeClaims.add(this);
    return this;
  }

  async saveCheckpoint(text: CheckpointText, signal: AbortSignal): Promise<void> {
    this.#newCheckpoint = { text, bodyMd5: computeBodyMd5(this.request.raw.Body) };
    await this.context.retrier.run(
      () => this.#renew(),
      () => signal.aborted,
    );
  }

  /** Aborts the job if `job` or `set` shows that it must end, and otherwise renews the claim when that is due. */
  async refresh(stored: JobRecord | undefined, set: SetRecord | undefined): Promise<void> {
    const { repository } = this.context;
    const isCancelledBySet = stored && set && applySetCancellation(stored, set) !== stored;
    // Written here, because the process that cancelled the set may have been killed before it reached this record.
    const job = isCancelledBySet
      ? await repository.updateJob(set.id, stored.key, (latest) => applySetCancellation(latest, set))
      : stored;
    const nowMs = repository.clock.epochMs();
    const { fraction, note } = this.request.progress;
    const loss = this.#findLoss(set && job);
    const hasNewProgress = fraction !== job?.progress || note !== job?.note;
    const isRenewalDue = job?.status !== "running" || (job.claim?.expiresAt ?? 0) - nowMs <= (this.#durationMs * 2) / 3;
    if (loss) this.#reportLoss(loss);
    else if (isRenewalDue || (hasNewProgress && nowMs - this.#progressAtMs >= PROGRESS_INTERVAL_MS))
      await this.#renew();
  }

  async end(attemptEnd: AttemptEnd): Promise<TrackerOutcome | undefined> {
    const { activeClaims, repository, retrier, onError } = this.context;
    const { raw } = this.request;
    activeClaims.delete(this);
    const loss = await retrier.run(() =>
      this.#write((job) => endAttempt(job, attemptEnd, raw.MessageId, repository.clock.epochMs())),
    );
    if (loss !== STOPPED) return attemptEnd.status === "pending" || loss ? loss : this.#afterKeyEnded(undefined);
    const { id } = getState(raw);
    const message = `job ${id} has ended, but the tracker has not recorded that, so it will run again.`;
    onError(createProcessingError(id, message, undefined));
    return RELEASED;
  }

  abandon(): void {
    this.context.activeClaims.delete(this);
  }

  async #tryAcquire(): Promise<UnsuccessfulOutcome | undefined> {
    const { repository, workerId } = this.context;
    const { raw, isLastReceive } = this.request;
    const { name, key, setId, generation } = this.reference;
    const set = await this.context.getSet(this.reference);
    let rejection: TrackerOutcome | undefined;
    const claimJob = (stored: JobRecord): JobRecord | undefined => {
      const nowMs = repository.clock.epochMs();
      const job = applySetCancellation(stored, set as SetRecord);
      // The record has this token if the response to an earlier try was lost.
      const isRepeated = job.claim?.token === this.#token && job.status === "running";
      rejection = isRepeated ? undefined : findClaimRejection(job, raw, generation, nowMs);
      if (isRepeated || rejection) return job;
      this.#hasRevivedJob ||= !isUnfinished(job);
      const claim = {
        token: this.#token,
        expiresAt: nowMs + this.#durationMs,
        isLastReceive: isLastReceive || undefined,
      };
      return startAttempt(job, claim, workerId, nowMs);
    };
    const job = set && (await repository.updateJob(setId, key, claimJob));
    if (!job) {
      const message = `The tracker has no record of this job: its job set ${JSON.stringify(name)} was deleted or has expired`;
      return { kind: "threw", error: new PermanentError(message) };
    }
    if (rejection) return rejection;
    this.hasStoredInput = getSentMessage(job).text !== undefined;
    // The set of an unfinished job is complete if a process was killed between a revival and the reopening.
    if (set?.finalCounts) this.#hasRevivedJob = true;
    if (this.#hasRevivedJob) await this.#reopenSet();
    if (job.checkpoint && job.checkpoint.bodyMd5 === computeBodyMd5(raw.Body)) this.checkpoint = job.checkpoint.text;
    return undefined;
  }

  async #renew(): Promise<void> {
    if (!this.context.activeClaims.has(this)) return;
    const { clock } = this.context.repository;
    this.#progressAtMs = clock.epochMs();
    const loss = await this.#write((job) => {
      // The end of the attempt can overtake a renewal.
      if (!this.context.activeClaims.has(this) || !job.claim) return undefined;
      return {
        ...reviveJob(job, "running", clock.epochMs()),
        claim: { ...job.claim, expiresAt: clock.epochMs() + this.#durationMs },
      };
    });
    if (loss) this.#reportLoss(loss);
  }

  /** Applies `change` while this claim holds the key, with the latest progress and checkpoint. */
  async #write(change: (job: JobRecord) => JobRecord | undefined): Promise<TrackerOutcome | undefined> {
    const { setId, key } = this.reference;
    const updated = await this.context.repository.updateJob(setId, key, (job) => {
      if (this.#findLoss(job)) return undefined;
      const { fraction: progress, note } = this.request.progress;
      this.#hasRevivedJob ||= job.status === "missing";
      return change({ ...job, progress, note, checkpoint: this.#newCheckpoint ?? job.checkpoint });
    });
    if (this.#hasRevivedJob) await this.#reopenSet();
    return this.#findLoss(updated);
  }

  #findLoss(job: JobRecord | undefined): TrackerOutcome | undefined {
    const nowMs = this.context.repository.clock.epochMs();
    return findClaimLoss(job, this.request.raw, this.reference.generation, this.#token, nowMs);
  }

  #reportLoss(loss: TrackerOutcome): void {
    if (!this.context.activeClaims.delete(this)) return;
    const reason =
      loss.kind === "discarded" && loss.reason !== "finished"
        ? new JobAborted("Cancelled", "The job was cancelled.")
        : new JobAborted(
            "ClaimLost",
            "The job's claim has expired and another attempt has taken its key, or its job set was deleted.",
          );
    this.request.onLoss(reason, loss);
  }

  async #reopenSet(): Promise<void> {
    await this.context.repository.reopenForRevival(this.reference);
    this.#hasRevivedJob = false;
  }

  #afterKeyEnded<T>(outcome: T): T | Promise<T | TrackerOutcome> {
    const check = this.context.onKeyEnded(this.reference);
    return check ? check.then((result) => (result === STOPPED ? RELEASED : outcome)) : outcome;
  }
}
