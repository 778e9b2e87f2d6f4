/** Throws unless `serverStats` match the load and `handlerStats`, if provided, show correct order and concurrency. */
export function verifyTrial({ task, count, concurrency, arrival }, serverStats, handlerStats) {
  // A failure of a bare process fails the contender.
  if (task === "spawn") return;
  const isSend = task.startsWith("send");
  assertCount("messages sent", serverStats.sentCount, isSend || arrival || task === "redrive" ? count : 0);
  assertCount("messages deleted", serverStats.deletedCount, isSend ? 0 : count);
  if (!handlerStats) return;
  assertCount("jobs run", handlerStats.jobCount, count);
  assertCount("jobs out of their group's order", handlerStats.outOfOrderCount, 0);
  if (handlerStats.maxConcurrency > concurrency)
    throw new Error(`${handlerStats.maxConcurrency} jobs ran concurrently, but concurrency is ${concurrency}`);
}

function assertCount(description, actual, expected) {
  if (actual !== expected) throw new Error(`Expected ${expected} ${description}, got ${actual}`);
}
