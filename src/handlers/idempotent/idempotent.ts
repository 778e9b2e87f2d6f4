import { MAX_RETENTION_SECONDS } from "../../client/limits.js";
import { copyJob } from "../../job/copy.js";
import {
  type Abortable,
  type AsyncHandler,
  Cancellation,
  getExecutionContext,
  getLog,
  type Handler,
  type Job,
} from "../../job/job.js";
import { getLogFields } from "../../job/job-log.js";
import { validateHandlerArgument, validateHandlerResult } from "../../job/validate-handler.js";
import { type Clock, systemClock } from "../../util/clock.js";
import { assertKnownKeys, validateInteger } from "../../util/options.js";
import { Claim } from "./claim.js";
import { hashKey, type IdempotencyKey } from "./key.js";
import { type IdempotencyStore, SWAP_TIMEOUT_MS } from "./store.js";
import { createTimedSwapFactory } from "./timed-store.js";

const YEAR_SECONDS = 365 * 86_400;

export interface IdempotentOptions<T> {
  store: IdempotencyStore;
  /** Identifies the work, such as `["charge", job.body.orderId]`. A message ID is unsuitable, because a resend changes it. */
  key: (job: Job<T>) => IdempotencyKey;
  /** How long a claim lasts unless renewed, and so how long a crashed worker blocks its key. Default: 30. */
  claimSeconds?: number;
  /** How long finished work is remembered. Default: 14 days, the longest that SQS keeps a message. */
  rememberSeconds?: number;
  clock?: Clock;
}

/** Runs `handler` once for each key. A duplicate of a finished job succeeds without running; one of a running job waits. */
export function idempotent<T>(handler: Handler<T>, options: IdempotentOptions<T>): AsyncHandler<T> {
  validateHandlerArgument("idempotent", handler);
  if (typeof options?.key !== "function") {
    throw new TypeError("idempotent needs a key function, such as (job) => job.body.orderId");
  }
  if (typeof options.store?.swap !== "function") {
    throw new TypeError(
      "idempotent needs a store: memoryStore(), fileStore(), redisStore(), memcachedStore() or dynamoStore()",
    );
  }
  assertKnownKeys("idempotent option", options, ["store", "key", "claimSeconds", "rememberSeconds", "clock"]);
  const { store, key, clock = systemClock, claimSeconds = 30, rememberSeconds = MAX_RETENTION_SECONDS } = options;
  validateInteger("claimSeconds", claimSeconds, 1, 86_400);
  validateInteger("rememberSeconds", rememberSeconds, 1, YEAR_SECONDS);
  // A renewal that times out must leave time for another.
  const createSwap = createTimedSwapFactory(
    store,
    clock,
    Math.min(SWAP_TIMEOUT_MS, Math.floor((claimSeconds * 1000) / 3)),
  );

  return async (job) => {
    const cancellation = new InnerCancellation(job);
    const settings = { swap: createSwap(job), clock, claimSeconds, rememberSeconds };
    const claim = new Claim(hashKey(key(job)), settings, (reason) => cancellation.abort(reason));
    if (!(await claim.acquire(job))) return;
    const endWork = getExecutionContext(job)?.trackWork?.(() => claim.abandon());
    try {
      return await runClaimedJob(handler, job, claim, cancellation);
    } finally {
      endWork?.();
    }
  };
}

async function runClaimedJob<T>(
  handler: Handler<T>,
  job: Job<T>,
  claim: Claim,
  cancellation: Cancellation,
): Promise<unknown> {
  const context = getExecutionContext(job);
  let result: unknown;
  try {
    result = await handler(copyJob(job, cancellation, context));
    validateHandlerResult(result);
    if (cancellation.wasAbortObserved) throw cancellation.reason;
  } catch (error) {
    await claim.release();
    throw error;
  }
  if (context?.failure) return claim.release();
  // The work is done, so failing the job now would guarantee a second run.
  if (await claim.markDone()) return result;
  const message = `Job ${job.id} succeeded but could not be marked done, so a copy may run again`;
  getLog(job).write("warn", message, getLogFields(job));
  return result;
}

/** Follows the outer job's signal, but reads it only once the inner handler reads its own. */
class InnerCancellation extends Cancellation {
  #unreadJob: Abortable | undefined;

  constructor(job: Abortable) {
    super();
    this.#unreadJob = job;
  }

  override get signal(): AbortSignal {
    const outerSignal = this.#unreadJob?.signal;
    this.#unreadJob = undefined;
    if (outerSignal?.aborted) this.abort(outerSignal.reason);
    else outerSignal?.addEventListener("abort", () => this.abort(outerSignal.reason));
    return super.signal;
  }
}
