import { Notifier } from "./notifier.js";

/** Counts in-flight operations, so that a caller can wait until all have completed. */
export class InFlightCounter {
  readonly #idleNotifier = new Notifier();
  #count = 0;

  increment(): void {
    this.#count++;
  }

  decrement(): void {
    if (--this.#count === 0) this.#idleNotifier.notify();
  }

  async track<T>(operation: () => Promise<T>): Promise<T> {
    this.increment();
    try {
      return await operation();
    } finally {
      this.decrement();
    }
  }

  waitUntilIdle(): Promise<void> {
    return this.#idleNotifier.waitUntil(() => this.#count === 0);
  }
}
