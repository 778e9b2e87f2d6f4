// The web page imports this module, so it must not depend on Node.
import { sumBy } from "../../util/collections.js";

/** SQS's counts lag and fluctuate, so a shorter period shows no trend. */
export const MIN_WINDOW_MS = 30_000;
const HISTORY_MS = 300_000;
/** Kept whatever their age, so that a long sampling interval also yields an estimate. */
const MIN_HISTORY_LENGTH = 8;
/** A trend must hold between each two consecutive parts of its window. */
const PART_COUNT = 4;
const MAX_RATE_RATIO = 2.5;
/** The change over the window must be this many times the standard deviation around the trend. */
const MIN_SIGNAL_TO_NOISE = 4;
const MIN_STALL_MS = 5000;

/** Both fields are absent until the depth has followed one trend for 30 s. */
export interface DepthEstimate {
  /** The rate of change of the depth. Negative while the queue drains. */
  perSecond?: number;
  secondsLeft?: number;
}

interface Sample {
  atMs: number;
  depth: number;
}

/** Estimates the rate of change of a queue's depth, and the time until it is empty. */
export class DepthRateEstimator {
  #samples: Sample[] = [];
  peak = 0;

  add(atMs: number, depth: number): DepthEstimate {
    const samples = [...this.#samples, { atMs, depth }].filter(
      (sample, index, { length }) => atMs - sample.atMs <= HISTORY_MS || index >= length - MIN_HISTORY_LENGTH,
    );
    this.#samples = samples;
    this.peak = Math.max(this.peak, depth);
    const perSecond = depth === 0 ? 0 : estimateRate(samples, atMs);
    if (perSecond === undefined) return {};
    return { perSecond, secondsLeft: perSecond < 0 ? depth / -perSecond : undefined };
  }
}

/** Returns the slope of the longest window that ends at `nowMs` and has one trend, or 0 for a constant depth. */
function estimateRate(samples: readonly Sample[], nowMs: number): number | undefined {
  // A window shorter than two burst intervals could show only the fall between two bursts.
  const minWindowMs = Math.max(MIN_WINDOW_MS, 2 * computeBurstIntervalMs(samples));
  let windowMs = nowMs - (samples[0]?.atMs ?? nowMs);
  for (; windowMs >= minWindowMs; windowMs /= Math.SQRT2) {
    const window = samples.filter(({ atMs }) => nowMs - atMs <= windowMs);
    const slope = fitTrend(window, nowMs, windowMs);
    if (slope !== undefined && !hasStalled(window)) return slope;
  }
  return (computePlateausMs(samples).at(-1) ?? 0) >= MIN_WINDOW_MS ? 0 : undefined;
}

/** The longest fall that an increase then reversed by at least half. */
function computeBurstIntervalMs(samples: readonly Sample[]): number {
  let intervalMs = 0;
  let fallStart = samples[0] as Sample;
  for (const [index, sample] of samples.entries()) {
    const previousDepth = samples[index - 1]?.depth ?? sample.depth;
    const fall = fallStart.depth - previousDepth;
    if (sample.depth <= previousDepth || 2 * (sample.depth - previousDepth) < fall) continue;
    if (fall > 0) intervalMs = Math.max(intervalMs, sample.atMs - fallStart.atMs);
    fallStart = sample;
  }
  return intervalMs;
}

/** Whether the depth has now been constant for much longer than at any earlier time in `window`. */
function hasStalled(window: readonly Sample[]): boolean {
  const plateausMs = computePlateausMs(window);
  const currentMs = plateausMs.pop() ?? 0;
  return currentMs > Math.max(MIN_STALL_MS, 2 * Math.max(...plateausMs));
}

/** The duration of each run of equal depths. */
function computePlateausMs(samples: readonly Sample[]): number[] {
  const starts = samples.filter(({ depth }, index) => depth !== samples[index - 1]?.depth);
  return starts.map(({ atMs }, index) => ((starts[index + 1] ?? samples.at(-1)) as Sample).atMs - atMs);
}

/** Returns the least-squares slope per second, unless a step, such as a flush, or noise could explain it. */
function fitTrend(window: readonly Sample[], endMs: number, windowMs: number): number | undefined {
  const getPartIndex = ({ atMs }: Sample): number =>
    Math.min(PART_COUNT - 1, Math.floor((PART_COUNT * (endMs - atMs)) / windowMs));
  const partMeans = [...Map.groupBy(window, getPartIndex).values()].map(computeMean);
  if (partMeans.length < PART_COUNT) return undefined;
  const mean = computeMean(window);
  const covariance = sumBy(window, ({ atMs, depth }) => (atMs - mean.atMs) * (depth - mean.depth));
  const perMs = covariance / sumBy(window, ({ atMs }) => (atMs - mean.atMs) ** 2);
  const relativeRates = partMeans.slice(1).map(({ atMs, depth }, index) => {
    const previous = partMeans[index] as Sample;
    return (depth - previous.depth) / (atMs - previous.atMs) / perMs;
  });
  const isUniform = Math.max(...relativeRates) <= MAX_RATE_RATIO * Math.min(...relativeRates);
  const squaredError = sumBy(window, ({ atMs, depth }) => (depth - mean.depth - perMs * (atMs - mean.atMs)) ** 2);
  const isSignificant = Math.abs(perMs * windowMs) > MIN_SIGNAL_TO_NOISE * Math.sqrt(squaredError / window.length);
  return isUniform && isSignificant ? perMs * 1000 : undefined;
}

function computeMean(samples: readonly Sample[]): Sample {
  return {
    atMs: sumBy(samples, ({ atMs }) => atMs) / samples.length,
    depth: sumBy(samples, ({ depth }) => depth) / samples.length,
  };
}
