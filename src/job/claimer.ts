import { SqsError } from "../client/errors.js";
import { hasChecksumMismatch } from "../message/message.js";
import type { JobSetReference } from "../message/state.js";
import type { Requeuer } from "../queue/send/requeuer.js";
import type { UnsuccessfulOutcome } from "./disposition.js";
import type { JobAttempt } from "./job-attempt.js";
import type { JobExecution } from "./job-execution.js";
import type { Claim, TrackerSession } from "./tracking.js";

export interface ClaimSettings {
  readonly trackerSession: TrackerSession | undefined;
  readonly visibilitySeconds?: number | undefined;
}

/** The reference in a corrupt message cannot be trusted, and the message fails without it. */
export function isTracked<T>({ message }: JobAttempt<T>): boolean {
  return message.jobSet !== undefined && !hasChecksumMismatch(message);
}

/** Claims the keys of an execution's tracked jobs. A job that gets no claim gets a `failure` instead, and does not run. */
export class Claimer<T> {
  constructor(
    private readonly requeuer: Requeuer,
    private readonly settings: ClaimSettings,
  ) {}

  async claimAll(execution: JobExecution<T>): Promise<void> {
    const resumeTimers = execution.pauseTimers();
    const claims = execution.attempts.filter(isTracked).map(async (attempt) => {
      const result = await this.#claim(attempt, execution);
      if (attempt.waitState) attempt.setWaitState(undefined);
      if (result.kind !== "claimed") attempt.failure = result;
      else if (execution.hasEnded) result.abandon();
      else attempt.setClaim(result);
    });
    await (claims.length === 1 ? claims[0] : Promise.all(claims));
    resumeTimers();
    // No handler has started, so an abort is not the failure of these jobs.
    if (execution.reason) execution.isInterrupted = true;
  }

  #claim(
    attempt: JobAttempt<T>,
    execution: JobExecution<T>,
  ): Promise<Claim | UnsuccessfulOutcome> | UnsuccessfulOutcome {
    const { raw } = attempt.handle;
    const reference = attempt.message.jobSet as JobSetReference;
    const { trackerSession, visibilitySeconds = this.requeuer.attributes.visibilitySeconds } = this.settings;
    if (!trackerSession) return createMismatchOutcome(reference, "has no tracker");
    let cancelReason: Error | undefined;
    return trackerSession.claim({
      reference,
      raw,
      isLastReceive: this.requeuer.isLastReceive(raw),
      visibilitySeconds,
      progress: attempt,
      onWait: (outage) => {
        attempt.setWaitState({ outage }, (reason) => {
          cancelReason = reason;
        });
        return execution.reason ?? cancelReason;
      },
      onLoss: (reason, outcome) => {
        attempt.failure = outcome;
        // The other jobs of a batch are aborted too, and have not failed.
        execution.isInterrupted ||= !execution.reason;
        execution.abort(reason);
      },
    });
  }
}

/** The error is retryable, because another worker may have the right tracker. */
export function createMismatchOutcome({ name }: JobSetReference, problem: string): UnsuccessfulOutcome {
  const message = `The job belongs to the job set ${JSON.stringify(name)}, but this worker ${problem}.`;
  return {
    kind: "invalid",
    error: new SqsError(message, { code: "TrackerMismatch", retryable: true, hint: "setTracker" }),
  };
}
