import type { RawMessage } from "../../client/api.js";
import { hasCode, SqsError, toSqsError } from "../../client/errors.js";
import { MAX_DELAY_SECONDS, MAX_VISIBILITY_SECONDS } from "../../client/limits.js";
import type { QueueClient } from "../../client/queue-client.js";
import { createRequeueEntry } from "../../message/copy.js";
import {
  type CheckpointText,
  getLatestCheckpoint,
  getReceiveCount,
  getSentAtMs,
  getState,
  type MessageState,
} from "../../message/state.js";
import type { QueueAttributeCache } from "../../receive/queue-attribute-cache.js";
import { formatRedrivePolicy } from "../dead-letters.js";
import { createSendPipeline, type SendPipeline } from "./send-pipeline.js";

/** About 30 MB. If a lineage is evicted, its duplicates run instead of being dropped. */
const MAX_LINEAGES = 200_000;

const NO_CAPACITY_REASON =
  "The message has no capacity for the attribute sqs-crew.state, within 10 attributes and 1 MiB.";

export const FIFO_REQUEUE_ERROR = createRequeueError("A copy would break the order of a FIFO queue.");

export interface RequeueRequest {
  /** A deferral carries no receive, and is sent even if the state does not fit. A failure is counted. */
  readonly cause: "deferral" | "release" | "failure";
  readonly delaySeconds: number;
  /** SQS's current time, from which a delay above `MAX_DELAY_SECONDS` is stored as `dueAt`. */
  readonly epochMs?: number | undefined;
  readonly newCheckpoint?: CheckpointText | undefined;
}

/**
 * Returns messages to their standard queue as copies, because SQS's redrive policy counts receives and not failures.
 * The caller deletes the original after the copy has been sent.
 */
export class Requeuer {
  readonly #pipeline: SendPipeline;
  /** By lineage, the highest generation whose send SQS has confirmed. The oldest entry is first. */
  readonly #sentGenerations = new Map<string, number>();
  readonly #pendingSends = new Map<string, Promise<unknown>>();

  constructor(
    private readonly queueClient: QueueClient,
    readonly attributes: QueueAttributeCache,
    private readonly isCorrupt: (raw: RawMessage) => boolean,
    /** A worker's own limit, if it is below the policy's. */
    private readonly maxReceives = Number.POSITIVE_INFINITY,
  ) {
    this.#pipeline = createSendPipeline(queueClient);
  }

  /** Whether `raw` has used half of its receives. Until then a release is better: it cannot duplicate. */
  isAtRisk(raw: RawMessage): boolean {
    const policy = this.attributes.redrivePolicy;
    return policy !== undefined && 2 * getReceiveCount(raw) >= Math.min(policy.maxReceives, this.maxReceives);
  }

  isLastReceive(raw: RawMessage): boolean {
    return this.attributes.getRemainingReceives(getReceiveCount(raw)) === 0;
  }

  /** Whether `raw` is a duplicate that can be deleted. The highest generation never is, so one copy always remains. */
  isSuperseded(raw: RawMessage): boolean {
    if (this.#sentGenerations.size === 0) return false;
    const { lineage, generation } = getState(raw);
    return generation < (this.#sentGenerations.get(lineage) ?? 0) && !this.isCorrupt(raw);
  }

  /** Resolves to undefined if `raw` may now be deleted, and otherwise to the reason why it was not copied. */
  async requeue(raw: RawMessage, request: RequeueRequest): Promise<SqsError | undefined> {
    if (this.queueClient.isFifo) return FIFO_REQUEUE_ERROR;
    if (this.isCorrupt(raw)) return createRequeueError("It does not match its MD5 digest.");
    const state = computeNextState(raw, request);
    const { lineage } = state;
    // Duplicates often arrive together, and only one of them needs a copy.
    while (this.#pendingSends.has(lineage)) await this.#pendingSends.get(lineage);
    if (this.isSuperseded(raw)) return undefined;
    const send = this.#sendCopy(raw, request, state).then((error) => {
      this.#pendingSends.delete(lineage);
      if (!error) this.#recordSent(state);
      return error;
    });
    this.#pendingSends.set(lineage, send);
    return send;
  }

  /** Returns the reason why a copy of `raw` could not carry `newCheckpoint`, as far as that is known without a request. */
  findCheckpointRejection(raw: RawMessage, newCheckpoint: CheckpointText): string | undefined {
    if (this.queueClient.isFifo)
      return `Outside a job set, a checkpoint is stored in a requeued copy. ${FIFO_REQUEUE_ERROR.message}`;
    const state = computeNextState(raw, {
      cause: "failure",
      delaySeconds: MAX_VISIBILITY_SECONDS,
      epochMs: getSentAtMs(raw),
      newCheckpoint,
    });
    return createRequeueEntry(raw, 0, state) ? undefined : NO_CAPACITY_REASON;
  }

  /** Describes the consequence for `subject`, such as "job 17", of a release after `requeue` returned `error`. */
  formatRisk(subject: string, isLastReceive: boolean, error: SqsError): string {
    const policy = this.attributes.redrivePolicy;
    const rule = policy ? `${formatRedrivePolicy(this.queueClient.name, policy)}, and ` : "";
    const consequence = isLastReceive ? "will now dead-letter" : "may later dead-letter";
    return `SQS ${consequence} ${subject} even if it never failed: ${rule}a requeue was not possible. ${error.message}`;
  }

  async #sendCopy(raw: RawMessage, request: RequeueRequest, state?: MessageState): Promise<SqsError | undefined> {
    const entry = createRequeueEntry(raw, Math.min(request.delaySeconds, MAX_DELAY_SECONDS), state);
    const error = entry
      ? await this.#pipeline.send(entry).then(() => undefined, toSqsError)
      : createRequeueError(NO_CAPACITY_REASON);
    // The queue's own MaximumMessageSize can be lower than SQS's limit.
    const isTooLarge = !entry || hasCode(error, "InvalidParameterValueException");
    // `runAt` has its own attribute, but `dueAt`, a job set and a checkpoint are only in the state.
    const canOmitState =
      state && !state.dueAt && !state.jobSet && state.checkpoint === undefined && request.cause === "deferral";
    return isTooLarge && canOmitState ? this.#sendCopy(raw, request) : error;
  }

  #recordSent({ lineage, generation }: MessageState): void {
    this.#sentGenerations.delete(lineage);
    this.#sentGenerations.set(lineage, generation);
    if (this.#sentGenerations.size <= MAX_LINEAGES) return;
    // Evicts in bulk, because finding the first key of a Map is slow after many deletions.
    for (const key of this.#sentGenerations.keys().take(MAX_LINEAGES / 10)) this.#sentGenerations.delete(key);
  }
}

/** Keeps the fields that a later release has added. */
function computeNextState(raw: RawMessage, request: RequeueRequest): MessageState {
  const { cause, delaySeconds, epochMs, newCheckpoint } = request;
  const state = getState(raw);
  const isLongDelay = delaySeconds > MAX_DELAY_SECONDS && epochMs !== undefined;
  return {
    ...state,
    receives: state.receives + (cause === "deferral" ? 0 : getReceiveCount(raw)),
    failures: state.failures + (cause === "failure" ? 1 : 0),
    generation: state.generation + 1,
    dueAt: isLongDelay ? Math.floor(epochMs) + delaySeconds * 1000 : state.dueAt,
    checkpoint: getLatestCheckpoint(raw, newCheckpoint),
  };
}

function createRequeueError(reason: string): SqsError {
  return new SqsError(reason, { code: "NotSent" });
}
