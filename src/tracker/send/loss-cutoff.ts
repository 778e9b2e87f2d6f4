import { describeQueue } from "../../client/description.js";
import { DEFAULT_QUIET_SECONDS } from "../../queue/stats/drained.js";
import { getDepth } from "../../queue/stats/queue-stats.js";
import { sleep } from "../../util/clock.js";
import type { SetRecord } from "../records.js";
import type { Repository } from "../repository.js";
import { getJobCollection } from "../stores/store.js";

const SAMPLE_INTERVAL_MS = 1000;

/**
 * Lets a send after a flush enqueue the flushed jobs, although no worker or wait has marked them as missing. If the
 * set's queues are empty, it resolves to the time before which a released job would show in their counts, and otherwise
 * to 0. One sample is enough here, because a needless message only supersedes the earlier one.
 */
export async function findLossCutoff(
  repository: Repository,
  set: SetRecord,
  signal: AbortSignal | undefined,
  onWait: ((seconds: number) => void) | undefined,
): Promise<number> {
  const { store, clock } = repository;
  // Without the right to read the counts, nothing is known.
  const isEmpty = (queueUrl: string): Promise<boolean> =>
    describeQueue(repository.getQueueClient(queueUrl), { signal }).then(
      ({ stats }) => getDepth(stats) === 0,
      () => false,
    );
  for (let sampleCount = 0; !signal?.aborted; sampleCount++) {
    if (!(await store.hasUnfinished(getJobCollection(set.id)))) break;
    if ((await Promise.all(set.queueUrls.map(isEmpty))).includes(false)) break;
    const cutoffMs = clock.epochMs() - DEFAULT_QUIET_SECONDS * 1000;
    const remainingMs = Math.min((set.sentAt ?? 0) - cutoffMs, (DEFAULT_QUIET_SECONDS - sampleCount) * 1000);
    if (remainingMs <= 0) return cutoffMs;
    if (sampleCount === 0) onWait?.(Math.ceil(remainingMs / 1000));
    await sleep(clock, SAMPLE_INTERVAL_MS, signal);
  }
  return 0;
}
