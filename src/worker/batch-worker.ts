import { MAX_BATCH_ENTRIES } from "../client/limits.js";
import { validateHandlerArgument } from "../job/validate-handler.js";
import type { Queue } from "../queue/queue.js";
import { assertKnownKeys, validateInteger, validateNumber } from "../util/options.js";
import { resolveOptions, WORKER_OPTIONS, type WorkerOptions } from "./options.js";
import { type BatchHandler, createBatchRunner } from "./runner/batch-runner.js";
import { MAX_FILL_TIMEOUT_MS } from "./runner/runner.js";
import { Worker } from "./worker.js";

export interface BatchWorkerOptions extends Omit<WorkerOptions, "weights" | "concurrencyPerGroup"> {
  /** The most jobs in a batch, from 1 to 10,000. Default 10. */
  size?: number | undefined;
  /** How long a batch waits to fill, from its first message. Default 1,000; 0 on a FIFO queue. */
  waitMs?: number | undefined;
  /** How many batches run at once. Default 1. */
  concurrency?: WorkerOptions["concurrency"];
}

/** Starts a worker that processes `queue` in batches. When `handler` returns, all its jobs are deleted except those marked with `fail`. */
export function startBatchWorker<T>(
  queue: Queue<T, unknown>,
  handler: BatchHandler<T>,
  options: BatchWorkerOptions = {},
): Worker<T> {
  if (!queue?.queueClient) throw new TypeError("startBatchWorker takes one Queue, from sqs.queue(name)");
  validateHandlerArgument("startBatchWorker", handler);
  assertKnownKeys("worker option", options, [
    "size",
    "waitMs",
    ...WORKER_OPTIONS.filter((name) => name !== "weights" && name !== "concurrencyPerGroup"),
  ]);
  // SQS withholds the rest of a FIFO group while some of it is in flight, so waiting would only delay that group.
  const { size = MAX_BATCH_ENTRIES, waitMs = queue.isFifo ? 0 : 1000, ...workerOptions } = options;
  validateInteger("size", size, 1, 10_000);
  validateNumber("waitMs", waitMs, 0, MAX_FILL_TIMEOUT_MS);
  const settings = resolveOptions(workerOptions, 1, size);
  const { receiveBatch = Math.min(queue.isFifo ? size : Infinity, MAX_BATCH_ENTRIES) } = settings;
  return new Worker([queue], createBatchRunner(handler, size, waitMs, queue.isFifo), { ...settings, receiveBatch });
}
