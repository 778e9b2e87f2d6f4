import { readFileSync } from "node:fs";
import { freemem, totalmem } from "node:os";

/** A job's memory grows after its start, so the number of running calls rises by at most one in this time. */
const RAMP_INTERVAL_MS = 1000;
const READING_MAX_AGE_MS = 20;

/** Limits the number of running calls while free memory is low. One call is always allowed. */
export class MemoryLimiter {
  /** The most calls that have run at once in the current interval. Replacing one of them needs no delay. */
  #peakCount = 0;
  #limit = 1;
  #nextStepAtMs = 0;
  #reading = { isLow: false, atMs: Number.NEGATIVE_INFINITY };

  constructor(private readonly minFreeBytes: number) {}

  isLow(nowMs: number): boolean {
    if (nowMs > this.#reading.atMs + READING_MAX_AGE_MS)
      this.#reading = { isLow: readFreeBytes() < this.minFreeBytes, atMs: nowMs };
    return this.#reading.isLow;
  }

  getLimit(nowMs: number, runningCount: number): number {
    if (nowMs >= this.#nextStepAtMs) {
      this.#limit = this.#peakCount + 1;
      this.#peakCount = runningCount;
      this.#nextStepAtMs = nowMs + RAMP_INTERVAL_MS;
    }
    return this.isLow(nowMs) ? Math.max(1, runningCount) : Math.max(1, this.#limit);
  }

  recordStart(nowMs: number, runningCount: number): void {
    if (runningCount >= this.#limit && runningCount > this.#peakCount) this.#nextStepAtMs = nowMs + RAMP_INTERVAL_MS;
    this.#peakCount = Math.max(this.#peakCount, runningCount);
  }
}

/** The memory that a new job can use, within the limit of a container or a systemd unit. */
function readFreeBytes(): number {
  const limitBytes = process.constrainedMemory();
  if (!(limitBytes > 0 && limitBytes < totalmem())) return process.availableMemory();
  // Node counts a cgroup's page cache as used, and jobs that read large files fill it.
  return Math.min(freemem(), process.availableMemory() + readReclaimableBytes());
}

function readReclaimableBytes(): number {
  try {
    const path = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1] ?? "/memory";
    return Number(/^inactive_file (\d+)$/m.exec(readFileSync(`/sys/fs/cgroup${path}/memory.stat`, "utf8"))?.[1] ?? 0);
  } catch {
    return 0;
  }
}
