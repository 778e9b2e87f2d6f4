import type { CallOptions } from "../../client/client.js";
import type { QueueClient } from "../../client/queue-client.js";
import { fetchCombinedStats, getDepth } from "./queue-stats.js";

/**
 * Counts new dead letters from the growth of a dead-letter queue. Growth is measured from the minimum depth, because
 * just after a redrive the first sample may still include the old dead letters.
 */
export class DeadLetterCounter {
  /** The latest sample. */
  depth = 0;
  /** The growth that count lag cannot explain. It is 0 for the first `lagMs`. */
  confirmedCount = 0;
  /** The samples of the last `lagMs`. Because of lag, any of them may reflect a later state than the latest. */
  #recentSamples: { atMs: number; depth: number }[] = [];
  #minSettledDepth = Number.POSITIVE_INFINITY;

  constructor(
    readonly queue: QueueClient,
    private readonly lagMs: number,
  ) {}

  /** Exact once the depth has been constant for `lagMs`. May be too low if dead letters were removed meanwhile. */
  get count(): number {
    const minDepth = this.#recentSamples.reduce((min, { depth }) => Math.min(min, depth), this.#minSettledDepth);
    return Math.max(this.confirmedCount, this.depth - minDepth);
  }

  async update(options: CallOptions): Promise<void> {
    const { clock } = this.queue.client;
    const settledAtMs = clock.monotonicMs() - this.lagMs;
    this.depth = getDepth(await fetchCombinedStats([this.queue], options));
    while (this.#recentSamples[0] && this.#recentSamples[0].atMs <= settledAtMs) {
      this.#minSettledDepth = Math.min(this.#minSettledDepth, this.#recentSamples[0].depth);
      this.#recentSamples.shift();
    }
    this.#recentSamples.push({ atMs: clock.monotonicMs(), depth: this.depth });
    // Never decreases, so that a later redrive or flush does not reduce it.
    this.confirmedCount = Math.max(this.confirmedCount, this.depth - this.#minSettledDepth);
  }
}
