import { isFifoName } from "../client/address.js";
import { describeQueueOnce } from "../client/description.js";
import { hasCode } from "../client/errors.js";
import { MAX_RETENTION_SECONDS } from "../client/limits.js";
import { getDepth } from "../queue/stats/queue-stats.js";
import { MAX_FILL_TIMEOUT_MS } from "../worker/runner/runner.js";
import { fetchCounts } from "./completion.js";
import { isUnfinished, markMissing } from "./job-transitions.js";
import type { JobRecord, SetRecord } from "./records.js";
import type { Repository } from "./repository.js";
import { UNFINISHED } from "./stores/store.js";

const MAX_SAMPLE_INTERVAL_MS = 2500;
/** A longer gap between two samples, as during an outage, restarts every period. */
const MAX_SAMPLE_GAP_MS = 20_000;
const MAX_SEARCH_INTERVAL_MS = 10_000;
const PAGE_SIZE = 100;
/** How long a due job can stay invisible and unclaimed: a batch worker's largest `waitMs`, which exceeds any release's delay. */
const MAX_HOLD_MS = MAX_FILL_TIMEOUT_MS;

/** What the samples of a queue show. Each period is undefined unless it lasts until the latest sample. */
interface QueueHistory {
  readonly sampledAtMs: number;
  readonly observedSinceMs: number;
  readonly emptySinceMs: number | undefined;
  readonly noneVisibleSinceMs: number | undefined;
  readonly visibilityMs: number;
  readonly retentionMs: number;
}

/**
 * Marks a job as missing once its message must be gone, because SQS reports no expiry, purge or move. A wrong mark is
 * undone when the message arrives, but it would end a wait early, so each rule needs a period of evidence.
 */
export class MissingJobDetector {
  readonly #histories = new Map<string, QueueHistory>();
  /** The time of the last search, by set ID. */
  readonly #searchTimes = new Map<string, number>();

  /** `quietMs` is the longest lag of SQS's counts. */
  constructor(
    private readonly repository: Repository,
    private readonly quietMs: number,
  ) {}

  /** Call it regularly, and only after a successful read of `set`. */
  async markMissingJobs(set: SetRecord): Promise<void> {
    if (set.finalCounts) return void this.#searchTimes.delete(set.id);
    const histories = await Promise.all(set.queueUrls.map((queueUrl) => this.#sampleQueue(queueUrl)));
    const history = histories.reduce(combineHistories);
    const { sampledAtMs, observedSinceMs } = history;
    const sinceSearchMs = sampledAtMs - (this.#searchTimes.get(set.id) ?? 0);
    if (sampledAtMs - observedSinceMs < this.quietMs) return;
    if (sinceSearchMs < Math.min(this.quietMs / 6, MAX_SEARCH_INTERVAL_MS)) return;
    for (const [setId, atMs] of this.#searchTimes)
      if (sampledAtMs - atMs > MAX_SEARCH_INTERVAL_MS) this.#searchTimes.delete(setId);
    this.#searchTimes.set(set.id, sampledAtMs);

    const { running } = await fetchCounts(this.repository, set);
    const idleSinceMs = running > 0 ? sampledAtMs : (set.samples.at(-1)?.[0] ?? 0);
    const change = (job: JobRecord): JobRecord | undefined => {
      const reason = this.#findLossReason(job, history, idleSinceMs);
      return reason === undefined ? undefined : markMissing(job, reason);
    };
    // Lost jobs end up first among the unfinished ones, so the search stops at a page that has none.
    for await (const page of this.repository.listJobs(set.id, { statuses: UNFINISHED, pageSize: PAGE_SIZE })) {
      const lostJobs = page.filter(change);
      if (lostJobs.length === 0) return;
      await Promise.all(lostJobs.map(({ key }) => this.repository.updateJob(set.id, key, change)));
    }
  }

  #findLossReason(job: JobRecord, history: QueueHistory, idleSinceMs: number): string | undefined {
    if (!isUnfinished(job)) return undefined;
    const { sampledAtMs, emptySinceMs, noneVisibleSinceMs, visibilityMs, retentionMs } = history;
    const claim = job.status === "running" ? job.claim : undefined;
    const hasLasted = (extraMs: number, ...startTimes: (number | undefined)[]): boolean =>
      startTimes.every((startMs) => startMs !== undefined && sampledAtMs - startMs >= this.quietMs + extraMs);
    const dueAtMs = claim?.expiresAt ?? job.dueAt;
    if (claim?.isLastReceive && hasLasted(0, dueAtMs))
      return "Its worker stopped responding during its last receive, so SQS has moved it to the dead-letter queue.";
    if (hasLasted(0, emptySinceMs, claim?.expiresAt ?? job.releasedAt))
      return "Its queue is empty or deleted, so its message was flushed, expired, never sent, or dead-lettered without this tracker.";
    // On a shared queue. A message that workers hold or keep releasing is visible, or runs, within `MAX_HOLD_MS`.
    // A job of a group can be held for any time behind an earlier one.
    const isGrouped = job.groupId !== undefined || isFifoName(job.queueUrl);
    if (!isGrouped && hasLasted(MAX_HOLD_MS + visibilityMs, noneVisibleSinceMs, idleSinceMs, dueAtMs))
      return "It is due, but its queue has no visible message, so its message was flushed, dead-lettered or expired.";
    return hasLasted(retentionMs, dueAtMs) ? "It has not arrived within its queue's retention period." : undefined;
  }

  async #sampleQueue(queueUrl: string): Promise<QueueHistory> {
    const nowMs = this.repository.clock.epochMs();
    const last = this.#histories.get(queueUrl);
    if (last && nowMs - last.sampledAtMs < Math.min(this.quietMs / 10, MAX_SAMPLE_INTERVAL_MS)) return last;
    const description = await describeQueueOnce(this.repository.getQueueClient(queueUrl), {}).catch((error) =>
      hasCode(error, "QueueDoesNotExist") ? undefined : Promise.reject(error),
    );
    const stats = description?.stats ?? { visible: 0, inFlight: 0, delayed: 0 };
    const previous = last && nowMs - last.sampledAtMs <= MAX_SAMPLE_GAP_MS ? last : undefined;
    const history = {
      sampledAtMs: nowMs,
      observedSinceMs: previous?.observedSinceMs ?? nowMs,
      emptySinceMs: getDepth(stats) > 0 ? undefined : (previous?.emptySinceMs ?? nowMs),
      noneVisibleSinceMs: stats.visible > 0 ? undefined : (previous?.noneVisibleSinceMs ?? nowMs),
      visibilityMs: (description?.visibilitySeconds ?? 0) * 1000,
      retentionMs: (description?.retentionSeconds || MAX_RETENTION_SECONDS) * 1000,
    };
    this.#histories.set(queueUrl, history);
    return history;
  }
}

/** A redrive can move a job between the queues of its set, so the evidence must hold for all of them. */
function combineHistories(a: QueueHistory, b: QueueHistory): QueueHistory {
  const getLater = (x: number | undefined, y: number | undefined): number | undefined =>
    x === undefined || y === undefined ? undefined : Math.max(x, y);
  return {
    sampledAtMs: Math.min(a.sampledAtMs, b.sampledAtMs),
    observedSinceMs: Math.max(a.observedSinceMs, b.observedSinceMs),
    emptySinceMs: getLater(a.emptySinceMs, b.emptySinceMs),
    noneVisibleSinceMs: getLater(a.noneVisibleSinceMs, b.noneVisibleSinceMs),
    visibilityMs: Math.max(a.visibilityMs, b.visibilityMs),
    retentionMs: Math.max(a.retentionMs, b.retentionMs),
  };
}
