import { type Clock, systemClock } from "../../util/clock.js";
import { assertKnownKeys, validateInteger } from "../../util/options.js";
import { DONE, type IdempotencyStore, type Swap } from "./store.js";

/** For one process. Past `maxKeys` (100,000) it evicts the oldest finished key, and never a running one. */
export function memoryStore(options: { maxKeys?: number; clock?: Clock } = {}): IdempotencyStore {
  assertKnownKeys("memoryStore option", options, ["maxKeys", "clock"]);
  const { maxKeys = 100_000, clock = systemClock } = options;
  validateInteger("maxKeys", maxKeys, 1, 5_000_000);
  const claims = new Map<string, { record: string; expiresAtMs: number }>();
  const doneExpiries = new Map<string, number>();
  // Kept between evictions, because a new iterator would step over every deleted entry again.
  let doneKeyIterator: Iterator<string> | undefined;

  function readRecord(key: string, nowMs: number): string | undefined {
    if ((doneExpiries.get(key) ?? -Infinity) > nowMs) return DONE;
    const claim = claims.get(key);
    return claim && claim.expiresAtMs > nowMs ? claim.record : undefined;
  }

  function evictKey(nowMs: number): void {
    if (doneExpiries.size > 0) {
      doneKeyIterator ??= doneExpiries.keys();
      doneExpiries.delete(doneKeyIterator.next().value);
      return;
    }
    for (const [key, claim] of claims) if (claim.expiresAtMs <= nowMs) claims.delete(key);
    if (claims.size >= maxKeys) throw new Error(`all ${maxKeys} keys of the memory store are running; raise maxKeys`);
  }

  const swap: Swap = async (key, expectedRecord, nextRecord, seconds) => {
    const nowMs = clock.monotonicMs();
    const currentRecord = readRecord(key, nowMs);
    if (currentRecord !== undefined && currentRecord !== expectedRecord) return currentRecord;
    claims.delete(key);
    // An idle iterator retains the map's old hash tables.
    if (doneExpiries.delete(key)) doneKeyIterator = undefined;
    if (nextRecord === undefined) return currentRecord;

    if (claims.size + doneExpiries.size >= maxKeys) evictKey(nowMs);
    const expiresAtMs = nowMs + seconds * 1000;
    if (nextRecord === DONE) doneExpiries.set(key, expiresAtMs);
    else claims.set(key, { record: nextRecord, expiresAtMs });
    return currentRecord;
  };
  return { swap };
}
