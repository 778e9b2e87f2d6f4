import { describeQueueOnce, type QueueDescription } from "../../client/description.js";
import { hasCode, isAccessDenied, type SqsError, toSqsError } from "../../client/errors.js";
import type { QueueClient } from "../../client/queue-client.js";
import { getDeadLetterQueueName } from "../../queue/dead-letters.js";
import { type DepthEstimate, DepthRateEstimator } from "../../queue/stats/depth-rate-estimator.js";
import { getDepth } from "../../queue/stats/queue-stats.js";
import { CachedLoader } from "../cached-loader.js";
import { READ_TIMEOUT_MS } from "../deadline.js";
import type { Sample } from "../protocol.js";

const HISTORY_MS = 15 * 60_000;
const SOURCES_TTL_MS = 60_000;

/** The latest description and the recent samples of one queue. */
export class QueueMonitor {
  readonly name: string;
  /** Undefined before the first read, and if the queue does not exist or denies access. */
  description: QueueDescription | undefined;
  errorMessage: string | undefined;
  /** The epoch time of the read that set `description` or `errorMessage`. */
  readAtMs: number | undefined;
  /** The monotonic time of the last read, even if it failed. */
  attemptedAtMs = Number.NEGATIVE_INFINITY;
  history: Sample[] = [];
  estimate: DepthEstimate = {};
  readonly #estimator = new DepthRateEstimator();
  readonly #sourceLoader: CachedLoader<string[]>;

  constructor(readonly queueClient: QueueClient) {
    this.name = queueClient.name;
    this.#sourceLoader = new CachedLoader(queueClient.client.clock, () => this.#fetchSourceNames().catch(() => []));
  }

  get depth(): number | undefined {
    return this.description && getDepth(this.description.stats);
  }

  get deadLetterName(): string | undefined {
    const policy = this.description?.redrivePolicy;
    return policy && getDeadLetterQueueName(policy);
  }

  /** Resolves to the queues whose redrive policy targets this one, or to none if SQS does not list them. */
  listSourceNames(): Promise<string[]> {
    return this.#sourceLoader.get(SOURCES_TTL_MS);
  }

  /** Sends one request. Resolves to its error if that is not specific to this queue, and then keeps the last values. */
  async read(): Promise<SqsError | undefined> {
    const { clock } = this.queueClient.client;
    this.attemptedAtMs = clock.monotonicMs();
    try {
      this.description = await describeQueueOnce(this.queueClient, { timeoutMs: READ_TIMEOUT_MS });
      this.errorMessage = undefined;
    } catch (error) {
      if (!hasCode(error, "QueueDoesNotExist") && !isAccessDenied(error)) return toSqsError(error);
      this.description = undefined;
      this.errorMessage = error.message;
    }
    const epochMs = clock.epochMs();
    this.readAtMs = epochMs;
    if (!this.description) return undefined;
    const { stats } = this.description;
    const sample = { epochMs, depth: getDepth(stats), inFlightCount: stats.inFlight };
    this.history = [...this.history.filter((older) => epochMs - older.epochMs < HISTORY_MS), sample];
    this.estimate = this.#estimator.add(clock.monotonicMs(), sample.depth);
    return undefined;
  }

  async #fetchSourceNames(): Promise<string[]> {
    if (!this.description) return [];
    const options = { timeoutMs: READ_TIMEOUT_MS };
    const { queueUrls = [] } = await this.queueClient.attempt(
      "ListDeadLetterSourceQueues",
      { MaxResults: 1000 },
      options,
    );
    return queueUrls.map((url) => this.queueClient.resolveRelatedQueue(url).name);
  }
}
