// Random scenarios. In each arbitrary the simplest value comes first, because shrinking moves towards it.
import * as fc from "fast-check";

const createRareBoolean = (odds) => fc.integer({ min: 0, max: odds - 1 }).map((value) => value === 1);

const jobArbitrary = fc.record({
  group: fc.constantFrom(..."abcd"),
  seconds: fc.constantFrom(0, 0, 0, 0.005, 0.005, 0.05, 0.05, 1, 7, 45),
  // The results of its first attempts.
  script: fc.oneof(
    { weight: 4, arbitrary: fc.constant([]) },
    { weight: 2, arbitrary: fc.array(fc.constantFrom("postpone", "throw"), { maxLength: 3 }) },
    { weight: 1, arbitrary: fc.array(fc.constant("postpone"), { minLength: 4, maxLength: 12 }) },
    { weight: 1, arbitrary: fc.array(fc.constant("throw"), { minLength: 4, maxLength: 12 }) },
  ),
  // The result of every later attempt.
  result: fc.constantFrom(...Array(14).fill("succeed"), "permanent", "throw"),
  runAtSeconds: fc.constantFrom(0, 0, 0, 0, 0, 0, 20, 1000),
  // The job saves a checkpoint after each, unless it is on a FIFO queue.
  segmentCount: fc.constantFrom(0, 0, 0, 2, 5),
  isLarge: createRareBoolean(6),
  readsSignal: fc.boolean(),
});

const workerRunArbitrary = fc.record({
  kind: fc.constantFrom("worker", "batch"),
  concurrency: fc.integer({ min: 1, max: 12 }),
  // Whether a batch handler throws for the first failure, instead of calling `job.fail`.
  throwsForBatch: fc.boolean(),
  deadLetter: fc.boolean(),
  pauseAfterSeconds: fc.constantFrom(0, 0.01, 0.3, 4),
  stopAfterSeconds: fc.constantFrom(0, 0.03, 0.1, 0.5, 2, 9, 40),
  // A listener that calls stop, pause or resume reentrantly, on the `eventNumber`th `event`.
  reentrantCall: fc.option(
    fc.record({
      event: fc.constantFrom("busy", "started", "succeeded", "failed", "deadLettered", "leaseLost", "error"),
      operation: fc.constantFrom("stop", "pause", "pauseAndResume"),
      eventNumber: fc.integer({ min: 1, max: 4 }),
    }),
    { freq: 2 },
  ),
  limits: fc.constantFrom(
    {},
    {},
    { ratePerSecond: 8 },
    { stopAfter: { jobs: 3 } },
    { stopAfter: { idleSeconds: 1 } },
    { concurrencyPerGroup: 1 },
  ),
  outageSeconds: fc.constantFrom(0, 0, 0, 12),
  graceSeconds: fc.constantFrom(undefined, undefined, undefined, 0, 3),
});

const lambdaRunArbitrary = fc.record({
  kind: fc.constant("lambda"),
  concurrency: fc.constantFrom(1, 4),
  reportBatchItemFailures: fc.boolean(),
  // Both exceed the longest job, but the first fits only one of those.
  functionSeconds: fc.constantFrom(60, 600),
  pollCount: fc.integer({ min: 1, max: 6 }),
});

const scanRunArbitrary = fc.record({
  kind: fc.constant("scan"),
  operation: fc.constantFrom("peek", "peekSummary", "dryRun", "filteredFlush"),
  scanCount: fc.integer({ min: 1, max: 6 }),
});

const runArbitrary = fc.oneof(
  { weight: 4, arbitrary: workerRunArbitrary },
  { weight: 1, arbitrary: lambdaRunArbitrary },
  { weight: 1, arbitrary: scanRunArbitrary },
);

export const scenarioArbitrary = fc.record({
  // Whether each queue is FIFO.
  fifoFlags: fc.oneof(fc.tuple(fc.boolean()), fc.array(fc.boolean(), { minLength: 2, maxLength: 4 })),
  maxReceives: fc.constantFrom(10, 10, 4, 2),
  isWeighted: fc.boolean(),
  isIdempotent: createRareBoolean(3),
  receiveBatch: fc.constantFrom(undefined, undefined, 3, 10, 10),
  schemaSeconds: fc.constantFrom(undefined, undefined, 0.02, 1),
  latencyMs: fc.constantFrom(0, 5, 80),
  visibilitySeconds: fc.constantFrom(30, 5),
  // A rejected request has no effect. A lossy fault can take effect without a response, or deliver a message twice.
  faults: fc.constantFrom("none", "none", "rejecting", "lossy", "severe"),
  seed: fc.noShrink(fc.nat()),
  jobs: fc.array(jobArbitrary, { minLength: 1, maxLength: 30, size: "max" }),
  hosts: fc.array(fc.array(runArbitrary, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 }),
  finalKind: fc.constantFrom("worker", "batch"),
});

export const FAULTS = {
  none: {},
  rejecting: { throttle: 0.05, serverError: 0.05, failEntry: 0.05 },
  lossy: 0.05,
  severe: 0.25,
};
