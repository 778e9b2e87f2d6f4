import type { Clock } from "./clock.js";

/** Returns a function that calls `action` at most once in `intervalMs`, and drops the other calls. */
export function createThrottle<Args extends unknown[]>(
  clock: Clock,
  intervalMs: number,
  action: (...args: Args) => void,
): (...args: Args) => void {
  let nextCallAtMs = Number.NEGATIVE_INFINITY;
  return (...args) => {
    const nowMs = clock.monotonicMs();
    if (nowMs < nextCallAtMs) return;
    nextCallAtMs = nowMs + intervalMs;
    action(...args);
  };
}
