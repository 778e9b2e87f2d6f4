import type { QueueStats } from "../../client/description.js";
import { hasCode } from "../../client/errors.js";
import type { SendRecorder } from "../send/send-recorder.js";
import { getDepth } from "../stats/queue-stats.js";
import type { Coverage, ScanResult } from "./coverage.js";
import { formatPartialResult, PartialResultError } from "./partial-result-error.js";
import { Scan, type ScanPlan, type ScanSource } from "./scan.js";
import type { ScanTracker } from "./scan-tracker.js";
import type { SelectionOptions } from "./selection.js";
import { ServerTimeCutoff } from "./server-time-cutoff.js";

export interface RemovalOptions<T> extends SelectionOptions<T> {
  /** Only messages sent before this time, on the caller's clock. The default and maximum is the time of the call. */
  sentBefore?: Date | undefined;
  /** Selects and counts messages without removing them, which increments their receive counts. */
  dryRun?: boolean | undefined;
  /** From `openTracker`. A flushed job of its job sets becomes missing, and a redriven one pending. */
  tracker?: ScanTracker | undefined;
  /** On abort, the call releases its messages and rejects. */
  signal?: AbortSignal | undefined;
}

/** Scans the messages sent before a cutoff, and reports its `Coverage`. */
export class SnapshotScan<T> {
  readonly scan: Scan<T>;
  readonly #endController = new AbortController();
  readonly #cutoff: ServerTimeCutoff;

  constructor(
    private readonly source: ScanSource<T>,
    private readonly plan: ScanPlan<T>,
    laterSends?: SendRecorder,
    sentBefore?: Date,
  ) {
    this.scan = new Scan(source, { ...plan, isInScope: (message) => this.#cutoff.isBefore(message) });
    const signal = AbortSignal.any([this.#endController.signal, ...(plan.signal ? [plan.signal] : [])]);
    this.#cutoff = new ServerTimeCutoff(source.queueClient, laterSends, sentBefore, signal);
  }

  /** `verb` describes the removed messages in a `PartialResultError`. */
  async run(verb: "Deleted" | "Moved" = "Deleted"): Promise<{ completedCount: number } & ScanResult> {
    const { scan } = this;
    let coverage: Coverage;
    try {
      coverage = await this.#runPasses();
    } catch (error) {
      throw this.#createError(verb, error);
    } finally {
      this.#endController.abort();
      await scan.close();
    }
    const { completedCount, unreleasedCount: unreleased, retained, sourceCounter } = scan;
    const [exhausted, sources] = [retained.exhaustedCount, sourceCounter.sources];
    return {
      completedCount,
      ...coverage,
      ...(exhausted > 0 && { exhausted }),
      ...(unreleased > 0 && { unreleased }),
      ...(sources.length > 0 && { sources }),
    };
  }

  async #runPasses(): Promise<Coverage> {
    const description = await this.#cutoff.probe();
    const initialStats = description.stats;
    this.scan.start(description);
    let finalStats = await this.#runPass();
    // SQS's count lags, so it justifies only one more pass.
    if (finalStats.visible > 0 && this.#estimateRemaining(initialStats, finalStats) > 0)
      finalStats = await this.#runPass();
    return { remaining: this.#estimateRemaining(initialStats, finalStats), ...this.#getOmissions() };
  }

  #createError(verb: "Deleted" | "Moved", error: unknown): unknown {
    const { signal, copies, shouldDelete } = this.plan;
    const cause = signal?.aborted && hasCode(error, "Aborted") ? signal.reason : error;
    const { completedCount } = this.scan;
    const undeletedIds = copies ? this.scan.undeletedIds : [];
    const result = { completedCount, undeletedIds, unconfirmedIds: copies?.getUnconfirmedIds() ?? [] };
    if (!shouldDelete || completedCount + undeletedIds.length + result.unconfirmedIds.length === 0) return cause;
    const summary = formatPartialResult(verb, result, this.source.queueClient.name);
    return new PartialResultError(result, summary, cause, signal);
  }

  async #runPass(): Promise<QueueStats> {
    await this.scan.runPass();
    this.plan.signal?.throwIfAborted();
    return (await this.#cutoff.probe()).stats;
  }

  #getOmissions(): Omit<Coverage, "remaining"> {
    const { selector, retainCapacity, lostResponseCount: lostReplies } = this.scan;
    const isBelowMax = selector.remainingCount > 0;
    return {
      ...(this.plan.selection.filter && { skipped: selector.scannedCount - selector.selectedCount }),
      ...(isBelowMax && selector.blockedGroups.size > 0 && { blockedGroups: [...selector.blockedGroups] }),
      ...(isBelowMax && lostReplies > 0 && { lostReplies }),
      ...(isBelowMax && retainCapacity <= 0 && { truncated: true }),
    };
  }

  /** SQS's count minus the messages scanned. Counts lag, so `finalStats` may still include deleted messages. */
  #estimateRemaining(initialStats: QueueStats, finalStats: QueueStats): number {
    const deletedCount = this.plan.shouldDelete ? this.scan.completedCount : 0;
    const finalDepth = getDepth(finalStats);
    const depth = Math.min(finalDepth, Math.max(getDepth(initialStats), finalDepth) - deletedCount);
    return Math.max(0, depth - this.scan.retained.count) + this.#cutoff.ambiguousCount;
  }
}
