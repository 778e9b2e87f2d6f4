// The entry "sqs-crew/lambda". Lambda does the polling, so nothing here may import the worker.

import { MAX_VISIBILITY_SECONDS } from "../client/limits.js";
import { type BackoffOption, resolveBackoff } from "../job/backoff.js";
import type { Handler } from "../job/job.js";
import { createSingleJobInvoker } from "../job/job-attempt.js";
import { logError } from "../job/job-log.js";
import type { TrackerOption } from "../job/tracking.js";
import { validateHandlerArgument } from "../job/validate-handler.js";
import type { BodyOptions } from "../message/codec.js";
import type { S3Change } from "../message/envelope.js";
import type { Queue } from "../queue/queue.js";
import { validateTracker } from "../queue/scan/scan-tracker.js";
import { Requeuer } from "../queue/send/requeuer.js";
import { Sqs } from "../queue/sqs.js";
import { QueueAttributeCache } from "../receive/queue-attribute-cache.js";
import type { Log, Logger } from "../util/log.js";
import {
  assertKnownKeys,
  validateBoolean,
  validateInteger,
  validateNumber,
  validateOptional,
} from "../util/options.js";
import { type LambdaContext, type LambdaEvent, type LambdaResult, parseRecords } from "./event.js";
import { Invocation, type InvocationSettings } from "./invocation.js";

// So that a function needs no import from the main entry, which loads the worker.
export { FatalError, JobAborted, PermanentError, RetryAfter } from "../job/errors.js";
export type { Handler, Job } from "../job/job.js";
export type { LambdaContext, LambdaEvent, LambdaResult, Logger };
export { Sqs };

export interface LambdaOptions<T> extends BodyOptions<T, unknown> {
  /** Deletes, delays and moves messages when a job does not succeed. Default: `new Sqs()`. */
  sqs?: Sqs | undefined;
  /** How many of an event's jobs run at once. Default 1. */
  concurrency?: number | undefined;
  /** Set it only if the event source mapping has `ReportBatchItemFailures`. Without that, Lambda deletes failed messages. */
  reportBatchItemFailures?: boolean | undefined;
  /** Aborts a job after this long. Default: shortly before the function's timeout. */
  timeoutSeconds?: number | undefined;
  /** The delay before a failed job is retried, as for a worker. */
  backoff?: BackoffOption | undefined;
  /** From `openTracker`. It records the jobs of job sets, which a function without it fails. */
  tracker?: TrackerOption | undefined;
  /** Such as pino. Default: the `logger` of `sqs`. */
  logger?: Logger | undefined;
}

export type LambdaHandler = (event: LambdaEvent, context?: LambdaContext) => Promise<LambdaResult>;

/** Creates a Lambda function that runs `handler` for each message of an SQS event. */
export function lambdaHandler(
  handler: Handler<S3Change[]>,
  options: LambdaOptions<S3Change[]> & { envelope: "s3"; format?: "json"; schema?: undefined },
): LambdaHandler;
export function lambdaHandler(
  handler: Handler<string>,
  options: LambdaOptions<string> & { format: "text"; schema?: undefined },
): LambdaHandler;
export function lambdaHandler<T = unknown>(handler: Handler<T>, options?: LambdaOptions<T>): LambdaHandler;
export function lambdaHandler<T>(handler: Handler<T>, options: LambdaOptions<T> = {}): LambdaHandler {
  validateHandlerArgument("lambdaHandler", handler);
  // biome-ignore format: one list
  assertKnownKeys("lambdaHandler option", options, ["sqs", "concurrency", "reportBatchItemFailures", "timeoutSeconds", "backoff", "tracker", "logger", "format", "schema", "envelope", "largeBodies"]);
  const { sqs = new Sqs(), concurrency = 1, reportBatchItemFailures = false, ...rest } = options;
  const { timeoutSeconds, backoff, tracker, logger, ...bodyOptions } = rest;
  if (typeof sqs?.queue !== "function") throw new TypeError("sqs must be an Sqs, from new Sqs()");
  // Validates the options now, and not at the first event.
  sqs.queue("any", bodyOptions);
  const log = sqs.client.log.withLogger(logger);
  const queues = new Map<string, Queue<T, unknown>>();
  const requeuers = new Map<Queue<T, unknown>, Requeuer>();
  const settings: InvocationSettings<T> = {
    invoke: createSingleJobInvoker(handler),
    clock: sqs.client.clock,
    log,
    concurrency: validateInteger("concurrency", concurrency, 1, 10_000),
    reportBatchItemFailures: validateBoolean("reportBatchItemFailures", reportBatchItemFailures),
    timeoutSeconds: validateOptional(validateNumber, "timeoutSeconds", timeoutSeconds, 0.001, MAX_VISIBILITY_SECONDS),
    backoff: resolveBackoff(backoff),
    tracker: validateTracker(tracker),
    getQueue: (arn) => queues.getOrInsertComputed(arn, () => sqs.queue(arn, bodyOptions)),
    getRequeuer: (queue) => requeuers.getOrInsertComputed(queue, () => createRequeuer(queue, log)),
  };
  return async (event, context) =>
    new Invocation(parseRecords(event), settings, context?.getRemainingTimeInMillis?.()).run();
}

function createRequeuer<T>({ queueClient }: Queue<T, unknown>, log: Log): Requeuer {
  const attributes = new QueueAttributeCache(queueClient, (error) => logError(log, error));
  // An event has no digests to verify.
  return new Requeuer(queueClient, attributes, () => false);
}
