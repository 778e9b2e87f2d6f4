// What the processor needs of a tracker. The implementation is in src/tracker, which the library does not load.

import type { RawMessage } from "../client/api.js";
import type { QueueClient } from "../client/queue-client.js";
import type { CheckpointText, JobSetReference } from "../message/state.js";
import type { TrackerOutcome, UnsuccessfulOutcome } from "./disposition.js";
import type { JobAborted } from "./errors.js";
import type { JobProgress } from "./progress.js";
import type { SerializedResult } from "./result.js";

/** The result of `openTracker`, from "sqs-crew/tracker". */
export interface TrackerOption {
  readonly url: string;
  /** @internal */
  openSession(options: SessionOptions): TrackerSession;
}

export interface SessionOptions {
  readonly queueClients: readonly QueueClient[];
  /** Undefined for a Lambda invocation, which is not registered and can do no work in the background. */
  readonly describeWorker: (() => WorkerDescription) | undefined;
  onError(error: Error): void;
}

export interface WorkerDescription {
  readonly concurrency: number;
  readonly jobs: readonly {
    id: string;
    queue: string;
    startedAt: Date;
    jobSet: string | undefined;
    key: string | undefined;
  }[];
}

/** One worker's, or one invocation's, connection to a tracker. */
export interface TrackerSession {
  /** The error with which the store keeps failing, if it does. */
  readonly outage: string | undefined;
  /** Resolves to the claim, or to the reason why the job must not run. It retries through an outage, and never rejects. */
  claim(request: ClaimRequest): Promise<Claim | UnsuccessfulOutcome>;
  close(): Promise<void>;
}

export interface ClaimRequest {
  readonly reference: JobSetReference;
  readonly raw: RawMessage;
  readonly isLastReceive: boolean;
  readonly visibilitySeconds: number;
  /** The attempt's latest progress, which the session reads periodically. */
  readonly progress: JobProgress;
  /** Called when the claim must wait for the store. It returns an error to end the wait. */
  onWait(outage: string | undefined): Error | undefined;
  /** Called when the running job was cancelled, or another attempt has taken its key. */
  onLoss(reason: JobAborted, outcome: TrackerOutcome): void;
}

export type AttemptEnd =
  | { status: "succeeded"; result: SerializedResult }
  /** Without `error`, the attempt did not fail. */
  | { status: "pending"; error?: string | undefined; delaySeconds?: number | undefined }
  /** `serverEpochMs` is SQS's time before the message could reach the dead-letter queue. */
  | { status: "failed"; error: string; serverEpochMs: number };

/** One attempt's right to run a key and to write its record. */
export interface Claim {
  readonly kind: "claimed";
  /** The checkpoint that the attempt starts from. */
  readonly checkpoint: CheckpointText | undefined;
  /** Whether the tracker can send the job again by itself. */
  readonly hasStoredInput: boolean;
  /** Waits through an outage. It also resolves when `signal` aborts. */
  saveCheckpoint(text: CheckpointText, signal: AbortSignal): Promise<void>;
  /** Resolves to undefined once the end is recorded, and otherwise to what must be done with the message. */
  end(attemptEnd: AttemptEnd): Promise<TrackerOutcome | undefined>;
  /** Lets the claim expire. */
  abandon(): void;
}
