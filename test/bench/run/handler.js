import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { getMonotonicMs } from "./clock.js";

/** Creates the handler that every worker runs, and the statistics that `verifyTrial` checks. */
export function createHandler({ count, groupCount, durations, tinyCount, largeMs }) {
  const handlerStats = { jobCount: 0, maxConcurrency: 0, outOfOrderCount: 0, busyMs: 0 };
  const lastIndexByGroup = [];
  const slowIndexes = durations && pickSlowIndexes(count, durations.slowRatio);
  let runningCount = 0;

  async function handle({ index }) {
    handlerStats.jobCount++;
    if (groupCount) {
      if (index < lastIndexByGroup[index % groupCount]) handlerStats.outOfOrderCount++;
      lastIndexByGroup[index % groupCount] = index;
    }
    if (largeMs && index >= tinyCount) await sleep(largeMs);
    if (!durations) return;
    handlerStats.maxConcurrency = Math.max(handlerStats.maxConcurrency, ++runningCount);
    const startMs = getMonotonicMs();
    await sleep(slowIndexes.has(index) ? durations.slowMs : durations.fastMs);
    handlerStats.busyMs += getMonotonicMs() - startMs;
    runningCount--;
  }
  return { handle, handlerStats };
}

/** Deterministic but pseudo-random: a fixed stride of 10 would put exactly one slow job in each batch. */
function pickSlowIndexes(count, ratio) {
  const ranks = Array.from({ length: count }, (_, index) =>
    createHash("sha1").update(`${index}`).digest().readUInt32BE(),
  );
  const shuffled = [...ranks.keys()].sort((a, b) => ranks[a] - ranks[b]);
  return new Set(shuffled.slice(0, count * ratio));
}
