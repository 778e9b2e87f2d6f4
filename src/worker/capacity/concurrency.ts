import { availableParallelism } from "node:os";
import { createOptionError, validateInteger } from "../../util/options.js";

export const MAX_SLOTS = 100_000;

/** A number of handler calls, or a percentage of the available CPUs. */
export type Concurrency = number | `${number}%`;

/** Returns the number of concurrent calls, each of which has up to `callSize` jobs. A percentage gives at least 1. */
export function resolveConcurrency(value: Concurrency, callSize = 1): number {
  const percentage = typeof value === "string" ? Number(/^(\d+(\.\d+)?)%$/.exec(value)?.[1]) : undefined;
  if (percentage !== undefined && !(percentage > 0))
    throw createOptionError({
      option: "concurrency",
      rule: 'must be an integer, or a percentage such as "50%"',
      value,
    });
  const callCount = percentage ? Math.max(1, Math.floor((availableParallelism() * percentage) / 100)) : value;
  const concurrency = validateInteger("concurrency", callCount as number, 1, MAX_SLOTS);
  if (concurrency * callSize <= MAX_SLOTS) return concurrency;
  throw createOptionError({ option: "concurrency", rule: `times size must be at most ${MAX_SLOTS}`, value });
}
