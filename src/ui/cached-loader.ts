import type { Clock } from "../util/clock.js";

/** Shares a pending or fresh result of `load` between callers, so that more browser tabs cause no more requests. */
export class CachedLoader<T> {
  #entry: { value: Promise<T>; loadedAtMs: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly load: () => Promise<T>,
  ) {}

  get(maxAgeMs: number): Promise<T> {
    if (this.#entry && this.clock.monotonicMs() - this.#entry.loadedAtMs < maxAgeMs) return this.#entry.value;
    const entry = { value: this.load(), loadedAtMs: Number.POSITIVE_INFINITY };
    this.#entry = entry;
    entry.value.then(
      () => {
        entry.loadedAtMs = this.clock.monotonicMs();
      },
      () => {
        this.#entry = undefined;
      },
    );
    return entry.value;
  }
}
