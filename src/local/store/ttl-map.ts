import Deque from "denque";
import type { Clock } from "../../util/clock.js";

/** A map whose entries expire `ttlMs` after insertion. */
export class TtlMap<T> {
  readonly #values = new Map<string, T>();
  readonly #byAge = new Deque<{ key: string; expiresAtMs: number }>();

  constructor(
    private readonly clock: Clock,
    private readonly ttlMs: number,
  ) {}

  get(key: string): T | undefined {
    const nowMs = this.clock.monotonicMs();
    for (let entry = this.#byAge.peekFront(); entry && entry.expiresAtMs <= nowMs; entry = this.#byAge.peekFront()) {
      this.#values.delete(entry.key);
      this.#byAge.shift();
    }
    return this.#values.get(key);
  }

  /** `key` must be absent. Returns the entry's expiry time. */
  add(key: string, value: T, expiresAtMs: number = this.clock.monotonicMs() + this.ttlMs): number {
    this.#values.set(key, value);
    this.#byAge.push({ key, expiresAtMs });
    return expiresAtMs;
  }

  /** Yields the unexpired entries in insertion order. */
  *entries(): Iterable<[key: string, value: T, untilMs: number]> {
    for (const { key, expiresAtMs } of this.#byAge.toArray()) {
      const value = this.get(key);
      if (value !== undefined) yield [key, value, expiresAtMs];
    }
  }

  clear(): void {
    this.#values.clear();
    this.#byAge.clear();
  }
}
