import type { SetRecord } from "./records.js";

/** Returns `set` as it must be before, or just after, one of its jobs becomes unfinished. */
export function reopenSet(set: SetRecord): SetRecord {
  const samples = set.finalCounts ? set.samples.slice(-1) : set.samples;
  const revision = set.revision + 1;
  return {
    ...set,
    status: "open",
    revision,
    samples,
    finalCounts: undefined,
    completedAt: undefined,
    previousCompletion: undefined,
    notifyingUntil: undefined,
  };
}

export function isSending({ openSends }: SetRecord, nowMs: number): boolean {
  return Object.values(openSends).some(({ expiresAt }) => expiresAt > nowMs);
}

/**
 * Returns when the set's last send was interrupted, if it was. Such a set may lack some of its inputs, so it cannot
 * complete until it is sent again or cancelled.
 */
export function findInterruptionTime(set: SetRecord, nowMs: number): number | undefined {
  if (isSending(set, nowMs)) return undefined;
  const lastEndedNumber = Math.max(set.finishedSendNumber, set.cancelledSendNumber);
  const sends = Object.entries(set.openSends);
  return sends.findLast(([sendNumber, { isRetry }]) => !isRetry && Number(sendNumber) > lastEndedNumber)?.[1].expiresAt;
}
