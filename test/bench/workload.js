// A `load` is { task, count, bytes }, and optionally { concurrency, batchSize, tinyCount, largeMs,
// groupCount, deadLetter, queueCount, attributes, timesWholeProcess, durations, workerCount }, `server` (local server
// options) and `arrival` ("burst" or "trickle": jobs are sent after the worker is idle).

const MAX_BATCH_BYTES = 2 ** 20;
const ATTRIBUTES = { tenant: "acme", kind: "thumbnail", trace: "4bf92f3577b34da6", priority: 3, revision: 41 };

/** Lazy, so the input does not inflate a sender's RSS. Bodies after the first `tinyCount` are `bytes` long as JSON. */
export function* generateBodies({ count, bytes, tinyCount = 0 }, startIndex = 0, step = 1) {
  const padding = "x".repeat(bytes);
  const overheadBytes = JSON.stringify({ index: 0, text: "" }).length - 1;
  for (let index = startIndex; index < count; index += step) {
    yield { index, text: index < tinyCount ? "" : padding.slice(overheadBytes + String(index).length) };
  }
}

export function getGroupId({ groupCount }, body) {
  return groupCount && `group-${body.index % groupCount}`;
}

export function getAttributes(load) {
  return load.attributes ? ATTRIBUTES : undefined;
}

/** The maximum number of messages of `bytes` bytes in one batch request. */
export function getBatchSize({ bytes }) {
  return Math.min(10, Math.floor(MAX_BATCH_BYTES / bytes));
}
