import { performance } from "./timers.js";

/** If the event loop is less idle than this, more concurrency only delays the responses to the open requests. */
const MIN_IDLE_RATIO = 0.25;

/** Returns a function that reports whether the event loop has had time for more requests since this call. */
export function startIdleMeasurement(): () => boolean {
  // Uses real time, not the injected clock, because it measures this process's load.
  const [startMs, idleBeforeMs] = [performance.now(), performance.nodeTiming.idleTime];
  return () => performance.nodeTiming.idleTime - idleBeforeMs > (performance.now() - startMs) * MIN_IDLE_RATIO;
}
