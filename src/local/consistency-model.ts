import { validateNumber } from "../util/options.js";
import { createSeededRandom } from "./random.js";

/** Simulates the eventual consistency and latency of SQS. AWS documents the behaviours; the rates are estimates. */
export interface ConsistencyOptions {
  /** Enables all the options below, each of which can also be set individually. */
  realistic?: boolean;
  /** With fewer visible messages than this, a response contains 1 to 3. Realistic: 1,000. */
  shortRepliesBelow?: number;
  /** The fraction of polls with a wait under 5 s that return no messages despite visible ones. Realistic: 0.02. */
  falseEmpties?: number;
  /** The maximum age of the approximate message counts. Realistic: 60. */
  countLagSeconds?: number;
  /** The delay before each response: a constant, or `[min, max]`. Realistic: 10 to 40. */
  latencyMs?: number | readonly [number, number];
  /** A purge also deletes messages that are sent within this many seconds after it. Realistic: 1. */
  purgeEatsSeconds?: number;
}

const EXACT_DEFAULTS = { shortRepliesBelow: 0, falseEmpties: 0, countLagSeconds: 0, latencyMs: 0, purgeEatsSeconds: 0 };
const REALISTIC_DEFAULTS = {
  shortRepliesBelow: 1000,
  falseEmpties: 0.02,
  countLagSeconds: 60,
  latencyMs: [10, 40],
  purgeEatsSeconds: 1,
} as const;
const MAX_PARTIAL_RESPONSE_SIZE = 3;
const RELIABLE_WAIT_SECONDS = 5;

export const CONSISTENCY_OPTIONS = ["realistic", ...Object.keys(EXACT_DEFAULTS)] as (keyof ConsistencyOptions)[];

/** Samples response sizes, false empty responses, count lag and latency from a seeded generator. */
export class ConsistencyModel {
  readonly countLagMs: number;
  readonly purgeWindowMs: number;
  readonly #partialResponseThreshold: number;
  readonly #falseEmptyRate: number;
  readonly #minLatencyMs: number;
  readonly #latencyJitterMs: number;
  readonly #random: () => number;

  constructor(options: ConsistencyOptions, seed: number) {
    const defaults = options.realistic ? REALISTIC_DEFAULTS : EXACT_DEFAULTS;
    const readOption = (name: Exclude<keyof typeof EXACT_DEFAULTS, "latencyMs">, max: number): number =>
      validateNumber(name, options[name] ?? defaults[name], 0, max);
    this.#partialResponseThreshold = readOption("shortRepliesBelow", Number.POSITIVE_INFINITY);
    this.#falseEmptyRate = readOption("falseEmpties", 1);
    this.countLagMs = readOption("countLagSeconds", 3600) * 1000;
    this.purgeWindowMs = readOption("purgeEatsSeconds", 60) * 1000;
    const latencyMs = options.latencyMs ?? defaults.latencyMs;
    const [minMs, maxMs] = Array.isArray(latencyMs) ? latencyMs : [latencyMs, latencyMs];
    this.#minLatencyMs = validateNumber("latencyMs", minMs, 0, 3_600_000);
    this.#latencyJitterMs = validateNumber("latencyMs", maxMs, minMs, 3_600_000) - minMs;
    // A different seed from `FaultInjector`'s, so that the fault sequence is independent of these options.
    this.#random = createSeededRandom(~seed);
  }

  sampleResponseSize(requestedCount: number, visibleCount: number): number {
    if (visibleCount === 0 || visibleCount >= this.#partialResponseThreshold) return requestedCount;
    return Math.min(requestedCount, 1 + Math.floor(this.#random() * MAX_PARTIAL_RESPONSE_SIZE));
  }

  shouldReturnEmpty(waitSeconds: number): boolean {
    return this.#falseEmptyRate > 0 && waitSeconds < RELIABLE_WAIT_SECONDS && this.#random() < this.#falseEmptyRate;
  }

  sampleCountLagMs(): number {
    return this.#random() * this.countLagMs;
  }

  sampleLatencyMs(): number {
    return this.#minLatencyMs + (this.#latencyJitterMs === 0 ? 0 : Math.round(this.#random() * this.#latencyJitterMs));
  }
}
