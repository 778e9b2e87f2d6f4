import { parseAddress } from "../client/address.js";
import { MAX_BATCH_ENTRIES, MAX_VISIBILITY_SECONDS, MAX_WAIT_SECONDS } from "../client/limits.js";
import { type Backoff, type BackoffOption, resolveBackoff } from "../job/backoff.js";
import type { DeadLetterTarget } from "../job/dead-letter-target.js";
import type { TrackerOption } from "../job/tracking.js";
import type { Queue } from "../queue/queue.js";
import { validateTracker } from "../queue/scan/scan-tracker.js";
import type { Logger } from "../util/log.js";
import {
  assertKnownKeys,
  createOptionError,
  type OptionRanges,
  validateBoolean,
  validateInteger,
  validateNumber,
  validateRanges,
} from "../util/options.js";
import { type Concurrency, MAX_SLOTS, resolveConcurrency } from "./capacity/concurrency.js";

/** The worker stops cleanly when it reaches any of these. */
export interface StopAfter {
  jobs?: number | undefined;
  seconds?: number | undefined;
  /** With no job running or waiting, and only empty polls. An outage or a pause does not count. */
  idleSeconds?: number | undefined;
  /** When its queues have had no visible, in-flight or delayed message for a minute, so no retry is pending. */
  empty?: boolean | undefined;
  /** Resident memory, checked after each job. */
  memoryMb?: number | undefined;
}

export interface WorkerOptions {
  /** How many jobs run at once: a number, or a percentage of the available CPUs, such as "50%". Default 1. */
  concurrency?: Concurrency | undefined;
  /** On a standard queue, how many jobs of one `groupId` this worker runs at once. Default: no limit. */
  concurrencyPerGroup?: number | undefined;
  /** While less memory is free, no job starts beside a running one. It also spaces out the starts. */
  minFreeMemoryMb?: number | undefined;
  /** With several queues, one for each: busy queues share the slots in these proportions. Default: strict order. */
  weights?: readonly number[] | undefined;
  /** How long a message stays invisible between heartbeats. Default: the queue's own, or 30 if that is 0 or unknown. */
  visibilitySeconds?: number | undefined;
  /** Aborts `job.signal` after this long. Default: no limit but SQS's 12 hours. */
  timeoutSeconds?: number | undefined;
  /** Aborts a job that has shown no progress for this long. For a `command`, any output counts. Default: no limit. */
  stallSeconds?: number | undefined;
  /** The delay before a failed job is retried. Default: from 10 s, doubling to 900 s, less up to half for jitter. */
  backoff?: BackoffOption | undefined;
  /** A job that fails on this receive, or a later one, is moved to `deadLetter`. */
  maxReceives?: number | undefined;
  /** Where the worker moves dead letters, with the reason: a queue, its name, or true for the redrive policy's target. */
  deadLetter?: Queue | string | boolean | undefined;
  /** The most messages in one poll. Default 10; on a FIFO queue, 1 while more could cost later jobs their attempts. */
  receiveBatch?: number | undefined;
  /** The longest wait of an idle poll, and so of a stop. Default 20; 2 on a plain http: endpoint, which is an emulator. */
  idleWaitSeconds?: number | undefined;
  /** The most messages that this worker receives in a second. */
  ratePerSecond?: number | undefined;
  stopAfter?: StopAfter | undefined;
  /** False keeps full speed even when every job fails. */
  slowDownOnFailures?: boolean | undefined;
  /** From `openTracker`. It records the jobs of job sets, which a worker without it fails. */
  tracker?: TrackerOption | undefined;
  /** Such as pino. It gets the worker's events, with or without listeners. Default: the `logger` of the `Sqs`. */
  logger?: Logger | undefined;
}

export interface WorkerSettings extends Readonly<WorkerOptions> {
  /** How many handler calls run at once, until `setConcurrency`. */
  readonly concurrency: number;
  readonly backoff: Backoff;
  readonly deadLetter: DeadLetterTarget | undefined;
  readonly stopAfter: StopAfter;
  readonly slowDownOnFailures: boolean;
}

/** Below the maximum delay of `setTimeout`. */
export const MAX_TIMER_SECONDS = 2_000_000;
const OPTION_RANGES = {
  concurrencyPerGroup: [validateInteger, 1, MAX_SLOTS],
  minFreeMemoryMb: [validateNumber, 1, 10_000_000],
  visibilitySeconds: [validateInteger, 1, MAX_VISIBILITY_SECONDS],
  timeoutSeconds: [validateNumber, 0.001, MAX_VISIBILITY_SECONDS],
  stallSeconds: [validateNumber, 0.001, MAX_VISIBILITY_SECONDS],
  maxReceives: [validateInteger, 1, 1000],
  receiveBatch: [validateInteger, 1, MAX_BATCH_ENTRIES],
  idleWaitSeconds: [validateInteger, 1, MAX_WAIT_SECONDS],
  ratePerSecond: [validateNumber, 0.00001, 1_000_000],
} satisfies OptionRanges<string>;
const STOP_AFTER_RANGES = {
  jobs: [validateInteger, 1, Number.MAX_SAFE_INTEGER],
  seconds: [validateNumber, 0.001, MAX_TIMER_SECONDS],
  idleSeconds: [validateNumber, 0, MAX_TIMER_SECONDS],
  memoryMb: [validateNumber, 1, 10_000_000],
} satisfies OptionRanges<string>;
// biome-ignore format: one list
export const WORKER_OPTIONS = ["concurrency", "concurrencyPerGroup", "minFreeMemoryMb", "weights", "visibilitySeconds", "timeoutSeconds", "stallSeconds", "backoff", "maxReceives", "deadLetter", "receiveBatch", "idleWaitSeconds", "ratePerSecond", "stopAfter", "slowDownOnFailures", "tracker", "logger"] as const;

export function resolveOptions(options: WorkerOptions, queueCount: number, callSize = 1): WorkerSettings {
  assertKnownKeys("worker option", options, WORKER_OPTIONS);
  const { maxReceives } = options;
  const deadLetter = options.deadLetter === false ? undefined : options.deadLetter;
  const stopAfter = options.stopAfter ?? {};
  assertKnownKeys("stopAfter limit", stopAfter, ["jobs", "seconds", "idleSeconds", "empty", "memoryMb"]);
  if (stopAfter.empty !== undefined) validateBoolean("stopAfter.empty", stopAfter.empty);
  if (typeof deadLetter === "string") parseAddress(deadLetter);
  else if (deadLetter !== undefined && deadLetter !== true && !deadLetter?.queueClient) {
    throw new TypeError("deadLetter must be a Queue, a queue's name, or true for the target of the redrive policy");
  }
  if (maxReceives !== undefined && !deadLetter) {
    const rule = "a failed message is never deleted without a copy";
    throw createOptionError({ option: "maxReceives", requiredOption: "deadLetter", rule }, TypeError);
  }
  validateTracker(options.tracker);
  validateRanges(options, OPTION_RANGES);
  validateRanges(stopAfter, STOP_AFTER_RANGES, "stopAfter.");
  return {
    ...options,
    concurrency: resolveConcurrency(options.concurrency ?? 1, callSize),
    weights: options.weights === undefined ? undefined : validateWeights(options.weights, queueCount),
    backoff: resolveBackoff(options.backoff ?? {}),
    deadLetter,
    stopAfter: { ...stopAfter },
    slowDownOnFailures: options.slowDownOnFailures ?? true,
  };
}

function validateWeights(weights: readonly number[], queueCount: number): number[] {
  if (!Array.isArray(weights) || weights.length !== queueCount) {
    const rule = `must have one number for each queue, so ${queueCount}`;
    throw createOptionError({ option: "weights", rule, value: weights });
  }
  return Array.from(weights, (weight) => validateNumber("weights", weight, 0.001, 1_000_000));
}
