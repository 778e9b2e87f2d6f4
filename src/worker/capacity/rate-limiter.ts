export interface RateLimitSnapshot {
  readonly tokenCount: number;
  readonly tokensPerMs: number;
  readonly maxTokenCount: number;
  /** The tokens of 100 ms, so that a high rate still fills its polls. */
  readonly minPollSize: number;
}

/** A token bucket. Tokens are consumed when messages arrive, so that a long poll does not accumulate a burst. */
export class RateLimiter {
  #state: RateLimitSnapshot;

  constructor(
    ratePerSecond: number,
    private updatedAtMs: number,
  ) {
    const minPollSize = Math.ceil(ratePerSecond / 10);
    // The capacity above `minPollSize` holds the tokens that accrue during a round trip.
    const maxTokenCount = minPollSize + ratePerSecond / 5;
    this.#state = { tokenCount: minPollSize, tokensPerMs: ratePerSecond / 1000, maxTokenCount, minPollSize };
  }

  getSnapshot(nowMs: number): RateLimitSnapshot {
    const { tokenCount, tokensPerMs, maxTokenCount } = this.#state;
    const accruedCount = (nowMs - this.updatedAtMs) * tokensPerMs;
    return { ...this.#state, tokenCount: Math.min(maxTokenCount, tokenCount + accruedCount) };
  }

  consume(count: number, nowMs: number): void {
    this.#state = { ...this.#state, tokenCount: this.getSnapshot(nowMs).tokenCount - count };
    this.updatedAtMs = nowMs;
  }
}
