import { SqsError } from "../../client/errors.js";
import type { Queue } from "../../queue/queue.js";
import { formatInterruptedPurge } from "../../queue/scan/coverage.js";
import { formatPartialResult, unwrapPartialResult } from "../../queue/scan/partial-result-error.js";
import type { ScanTracker } from "../../queue/scan/scan-tracker.js";
import type { MessageCriteria } from "../../queue/scan/selection.js";
import { formatCount } from "../../util/format.js";
import { Semaphore } from "../../util/semaphore.js";
import { CancellationError } from "../errors.js";
import type { ApiInput, RemovalResult, RequestContext } from "../protocol.js";
import { MessageCache } from "./message-cache.js";
import { ReceiveLedger } from "./receive-ledger.js";

/** Each cache holds up to 32 MiB. */
const MAX_CACHED_QUEUES = 4;

type RemovalInput = { ids?: string[] | undefined; source?: string | undefined };

/** Runs the operations that receive messages, and keeps each queue's `MessageCache` consistent with their results. */
export class ScanService {
  readonly #caches = new Map<string, MessageCache>();
  readonly #ledgers = new Map<string, ReceiveLedger>();
  readonly #locks = new Map<string, Semaphore>();

  constructor(private readonly tracker: ScanTracker | undefined) {}

  getCache(queueName: string): MessageCache | undefined {
    return this.#caches.get(queueName);
  }

  getLedger(queueName: string): ReceiveLedger {
    return this.#ledgers.getOrInsertComputed(queueName, () => new ReceiveLedger());
  }

  load(queue: Queue<string>, input: ApiInput<"loadMessages">, context: RequestContext): Promise<void> {
    return this.#runScan(queue, context, async () => {
      const cache = await MessageCache.load(queue, input, context);
      // Deleting first moves the key to the end of the eviction order.
      this.#caches.delete(queue.name);
      this.#caches.set(queue.name, cache);
      for (const name of [...this.#caches.keys()].slice(0, -MAX_CACHED_QUEUES)) this.#caches.delete(name);
    });
  }

  redrive(
    queue: Queue<string>,
    destination: Queue<string> | undefined,
    input: ApiInput<"redriveMessages">,
    context: RequestContext,
  ): Promise<RemovalResult> {
    const { text, force } = input;
    return this.#runRemoval(queue, "Moved", input, context, async () => {
      const { moved, failed, ...coverage } = await queue.redrive({
        filter: createFilter(input),
        force,
        to: destination,
        tracker: this.tracker,
        edit: text === undefined ? undefined : () => text,
        signal: context.signal,
        onProgress: ({ moved, seen }) => context.onProgress({ processedCount: moved, scannedCount: seen }),
      });
      const failures = failed.map(({ id, error }) => ({ id, error: error.message }));
      return { removedCount: moved, failures, ...coverage };
    });
  }

  flush(queue: Queue<string>, input: ApiInput<"deleteMessages">, context: RequestContext): Promise<RemovalResult> {
    return this.#runRemoval(queue, "Deleted", input, context, async () => {
      const { deleted, ...coverage } = await queue.flush({
        filter: createFilter(input),
        force: input.force,
        sentBefore: new Date(input.sentBeforeMs),
        tracker: this.tracker,
        signal: context.signal,
        onProgress: ({ deleted, seen }) => context.onProgress({ processedCount: deleted, scannedCount: seen }),
      });
      return { removedCount: deleted, failures: [], ...coverage };
    });
  }

  purge(queue: Queue<string>, context: RequestContext): Promise<RemovalResult> {
    const { signal } = context;
    return this.#runScan(queue, context, async () => {
      this.#caches.delete(queue.name);
      this.#ledgers.delete(queue.name);
      const onProgress = ({ secondsLeft }: { secondsLeft?: number }): void =>
        context.onProgress({ processedCount: 0, scannedCount: 0, remainingSeconds: secondsLeft });
      const { deleted, ...coverage } = await queue.flush({ purge: true, signal, onProgress }).catch((error) => {
        throw error === signal.reason ? new CancellationError(formatInterruptedPurge(queue.name)) : error;
      });
      return { removedCount: deleted, failures: [], ...coverage };
    });
  }

  /** Drops the queue's cache if the removed IDs are unknown, because it could then list removed messages. */
  #runRemoval(
    queue: Queue<string>,
    verb: "Moved" | "Deleted",
    input: RemovalInput,
    context: RequestContext,
    removeMessages: () => Promise<RemovalResult>,
  ): Promise<RemovalResult> {
    const { name } = queue;
    return this.#runScan(queue, context, async () => {
      const result = await removeMessages().catch((error) => {
        const partialResult = unwrapPartialResult(error);
        const mayHaveRemoved = partialResult.completedCount > 0 || (error instanceof SqsError && error.maybeApplied);
        if (mayHaveRemoved) this.#caches.delete(name);
        if (partialResult.cause !== context.signal.reason) throw error;
        throw new CancellationError(formatPartialResult(verb, partialResult, name));
      });
      const removedIds = new Set(input.ids).difference(new Set(result.failures.map(({ id }) => id)));
      const hasRemovedNothing = result.removedCount === 0 && (input.source || result.failures.length > 0);
      const areIdsKnown = removedIds.size === result.removedCount && (input.ids || hasRemovedNothing);
      if (areIdsKnown) this.getCache(name)?.deleteMessages(removedIds);
      else this.#caches.delete(name);
      if (createFilter(input)) this.getLedger(name).deleteMessages(removedIds);
      else this.#ledgers.delete(name);
      return result;
    });
  }

  /** Serializes the scans of a queue, because each makes its messages invisible to the others. */
  #runScan<T>(queue: Queue<string>, context: RequestContext, scan: () => Promise<T>): Promise<T> {
    queue.onScanEnd = (report) => {
      const ledger = this.getLedger(queue.name);
      const exhaustedCount = ledger.countWithRemaining(0);
      if (exhaustedCount > 0)
        context.onWarning(
          `${formatCount(exhaustedCount, "job")} had no receive left. SQS has dead-lettered those that this scan reached.`,
        );
      for (const warning of report.warnings) context.onWarning(warning);
      ledger.record(report, !queue.isFifo);
    };
    const lock = this.#locks.getOrInsertComputed(queue.name, () => new Semaphore(1));
    return lock.run(async () => {
      context.signal.throwIfAborted();
      return scan();
    });
  }
}

function createFilter({ ids, source }: RemovalInput): MessageCriteria | undefined {
  return ids || source ? { ...(ids && { ids }), ...(source && { source }) } : undefined;
}
