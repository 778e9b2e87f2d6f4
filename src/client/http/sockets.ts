import { readFileSync } from "node:fs";

let maxOpenFiles: number | undefined;

/** Caps `requestedCount` at `fileLimitRatio` of the process's open file limit, to leave descriptors for jobs. */
export function computeMaxConcurrentRequests(requestedCount: number, fileLimitRatio: number): number {
  maxOpenFiles ??= readFileLimit();
  return Math.max(1, Math.min(requestedCount, Math.floor(maxOpenFiles * fileLimitRatio)));
}

function readFileLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
  } catch {
    // Only Linux exposes the limit cheaply.
    return Number.POSITIVE_INFINITY;
  }
}
