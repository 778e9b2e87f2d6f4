import Deque from "denque";

/** Runs at most `permitCount` tasks concurrently, in FIFO order. */
export class Semaphore {
  readonly #waiters = new Deque<() => void>();

  constructor(private permitCount: number) {}

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.permitCount-- <= 0) await new Promise<void>((resolve) => this.#waiters.push(resolve));
    try {
      return await task();
    } finally {
      this.permitCount++;
      this.#waiters.shift()?.();
    }
  }
}
