import { clearTimeout, performance, RealDate, setTimeout } from "./timers.js";

/** The source of time. It is injectable, so that tests can simulate hours without waiting. */
export interface Clock {
  /** Monotonic time, for deadlines. */
  monotonicMs(): number;
  /** Wall-clock time, for signatures and timestamps. */
  epochMs(): number;
  /** Runs `action` once after `ms`, and returns a function that cancels it. */
  after(ms: number, action: () => void): Cancel;
}

export type Cancel = () => void;

export const systemClock: Clock = {
  monotonicMs: () => performance.now(),
  epochMs: () => RealDate.now(),
  after(ms, action) {
    const timer = setTimeout(action, Math.max(0, ms));
    return () => clearTimeout(timer);
  },
};

/** Settles with the result of `operation`, or rejects if `timeoutMs` elapses or `signal` aborts first. */
export async function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  operation: () => T | Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  signal?.throwIfAborted();
  return new Promise<T>((resolve, reject) => {
    const fail = (): void => reject(signal?.reason ?? new Error(`timed out after ${timeoutMs} ms`));
    const cancel = onTimeoutOrAbort(clock, timeoutMs, signal, fail);
    Promise.try(operation).finally(cancel).then(resolve, reject);
  });
}

/** Resolves after `ms`, or as soon as `signal` aborts. It never rejects. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return signal?.aborted ? Promise.resolve() : new Promise((resolve) => onTimeoutOrAbort(clock, ms, signal, resolve));
}

export function onTimeoutOrAbort(
  clock: Clock,
  ms: number,
  signal: AbortSignal | undefined,
  action: () => void,
): Cancel {
  const cancel = (): void => {
    cancelTimer();
    signal?.removeEventListener("abort", onTrigger);
  };
  const onTrigger = (): void => {
    cancel();
    action();
  };
  const cancelTimer = clock.after(ms, onTrigger);
  signal?.addEventListener("abort", onTrigger);
  return cancel;
}
