// The real clock and timers. A test's fake timers are for the application's code: time at SQS keeps advancing.
import timers from "node:timers";

export { performance } from "node:perf_hooks";

/** Jest and Vitest both use @sinonjs/fake-timers, whose fakes have a `clock` property that stores the originals. */
type MaybeFake = { clock?: Record<string, unknown> };

function getOriginal<Owner, Name extends keyof Owner & string>(owner: Owner, name: Name): Owner[Name] {
  return ((owner[name] as MaybeFake).clock?.[`_${name}`] as Owner[Name]) ?? owner[name];
}

export const RealDate = getOriginal(globalThis, "Date");
export const setTimeout = getOriginal(timers, "setTimeout");
export const clearTimeout = getOriginal(timers, "clearTimeout");
export const setInterval = getOriginal(timers, "setInterval");
export const clearInterval = getOriginal(timers, "clearInterval");
export const setImmediate = getOriginal(timers, "setImmediate");

export function yieldToEventLoop(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Whether the scheduling functions that undici depends on are currently faked. */
export function areTimersFake(): boolean {
  return "clock" in globalThis.setImmediate || "clock" in queueMicrotask;
}
