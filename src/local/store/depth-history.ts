import Deque from "denque";

export type Depth = Readonly<Record<"visible" | "inFlight" | "delayed", number>>;

const SAMPLE_INTERVAL_MS = 100;
const ZERO_DEPTH: Depth = { visible: 0, inFlight: 0, delayed: 0 };

/** Retains samples of a queue's depth for `retentionMs`, to simulate lagging counts. */
export class DepthHistory {
  readonly #samples = new Deque<{ atMs: number; depth: Depth }>();

  constructor(private readonly retentionMs: number) {}

  record(atMs: number, depth: Depth): void {
    const lastSample = this.#samples.peekBack();
    if (lastSample && atMs - lastSample.atMs < SAMPLE_INTERVAL_MS) lastSample.depth = { ...depth };
    else this.#samples.push({ atMs, depth: { ...depth } });
    while ((this.#samples.peekAt(1)?.atMs ?? atMs) < atMs - this.retentionMs) this.#samples.shift();
  }

  clear(): void {
    this.#samples.clear();
  }

  getDepth(atMs: number): Depth {
    return this.#samples.toArray().findLast((sample) => sample.atMs <= atMs)?.depth ?? ZERO_DEPTH;
  }
}
