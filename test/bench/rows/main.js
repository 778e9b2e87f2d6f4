// biome-ignore format: one list
import { createAwsLitePeers, createBareLoop, createConsumerPeers, createLoad, createParallelProducerPeers, createProducerPeers, createSdkPeers, createSquissPeers, createVariant, limitToOneRun, requireAbove, requireAtLeast, requireAtMost, SDK, selectMetric, selectRatio, sqsCrew, withBothHttpHandlers, withUndici } from "./builders.js";

const CALLS = [{ calls: 50 }, { calls: 100 }];
const ZERO_LATENCY_CALLS = [{ calls: 50 }, { calls: 10 }];
const IN_ORDER = [50, 100].map((consumers) => ({ consumers, inOrder: true }));

export const mainRows = [
  {
    name: "send-10k",
    title: "Send 10,000",
    load: createLoad("send", 10_000),
    contenders: [
      sqsCrew,
      ...createSdkPeers({ calls: 32 }, ...CALLS),
      ...createSdkPeers(...CALLS.map(withUndici)),
      ...createAwsLitePeers(...CALLS),
      ...limitToOneRun(createProducerPeers({ calls: 1 })),
      ...createParallelProducerPeers(...withBothHttpHandlers(...CALLS)),
      createBareLoop(64),
    ],
    targets: [
      requireAtLeast("Speed, times the SDK's", selectRatio("wallMs", SDK), 2),
      requireAtLeast("Speed, times sqs-producer's", selectRatio("wallMs", "sqs-producer"), 20),
      requireAtLeast("Speed, times aws-lite's", selectRatio("wallMs", "aws-lite"), 1.2),
    ],
    chart: "perSecond",
  },
  {
    name: "send-cpu",
    title: "Send 100,000, no latency",
    load: createLoad("send", 100_000, { server: { latencyMs: 0 } }),
    contenders: [
      sqsCrew,
      ...createSdkPeers({ calls: 50, undici: true }, ...ZERO_LATENCY_CALLS),
      ...createAwsLitePeers(...ZERO_LATENCY_CALLS),
      createBareLoop(64),
    ],
    targets: [
      requireAtLeast("The SDK's CPU, times sqs-crew's", selectRatio("cpuMicroseconds", SDK), 3),
      requireAbove("aws-lite's CPU, times sqs-crew's", selectRatio("cpuMicroseconds", "aws-lite"), 1),
    ],
  },
  {
    name: "work-empty",
    title: "Work 20,000 empty jobs, concurrency 100",
    load: createLoad("work", 20_000, { concurrency: 100 }),
    contenders: [
      sqsCrew,
      ...createSquissPeers(...withBothHttpHandlers({ instances: 10 }), { instances: 5 }, { instances: 20 }),
      ...createConsumerPeers(...IN_ORDER, { consumers: 10 }),
      // One tuning has the lowest time, and the other the lowest CPU.
      ...IN_ORDER.map(withUndici).flatMap((tuning) => createConsumerPeers(tuning)),
      // Each loop awaits its delete, so with fewer loops latency would limit throughput.
      createBareLoop(200),
    ],
    targets: [
      requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 2.5),
      requireAtLeast("The best peer's CPU, times sqs-crew's", selectRatio("cpuMicroseconds"), 3),
      requireAtMost("Requests per job", selectMetric("requestsPerJob"), 0.21),
    ],
    chart: "perSecond",
  },
  {
    name: "work-mixed",
    title: "Work 3,000 jobs, 90% of 20 ms and 10% of 500 ms, concurrency 20",
    load: createLoad("work", 3000, { concurrency: 20, durations: { fastMs: 20, slowMs: 500, slowRatio: 0.1 } }),
    // Job durations dominate this row, so variance between runs is low.
    maxRuns: 3,
    contenders: [
      sqsCrew,
      ...limitToOneRun(
        createSquissPeers({ instances: 1 }, { instances: 2, deleteWaitMs: 200 }, { instances: 20, deleteWaitMs: 500 }),
      ),
      ...limitToOneRun(createConsumerPeers({ consumers: 20, inOrder: true }, { consumers: 20, singleDeletes: true })),
    ],
    targets: [
      requireAtLeast("Share of slots busy", selectMetric("slotUtilization"), 0.92),
      requireAtMost("Requests per job", selectMetric("requestsPerJob"), 0.3),
    ],
  },
  {
    name: "start-up",
    title: "Start a process, send one message, exit",
    load: createLoad("sendSequentially", 1, { timesWholeProcess: true }),
    contenders: [sqsCrew, ...createSdkPeers(), ...createAwsLitePeers(), createBareLoop(1)],
    targets: [requireAtLeast("Speed, times the SDK's", selectRatio("wallMs", SDK), 1)],
  },
  {
    name: "idle",
    title: "Idle worker, concurrency 100",
    load: createLoad("work", 0, { concurrency: 100 }),
    // Only requests are counted, so concurrent contenders do not affect each other's results.
    runsConcurrently: true,
    maxRuns: 1,
    contenders: [
      sqsCrew,
      createVariant("concurrency 1", { load: { concurrency: 1 } }),
      createVariant("concurrency 5,000", { load: { concurrency: 5000 } }),
      ...createSquissPeers({ instances: 1 }),
      ...createConsumerPeers({ consumers: 10 }),
    ],
    targets: [requireAtMost("Requests per minute, at the worst concurrency", getMaxIdleRequestRate, 3)],
  },
];

function getMaxIdleRequestRate(entries) {
  const rates = entries.filter((entry) => !entry.isPeer).map((entry) => entry.medians.requestsPerMinute);
  return rates.length > 0 ? Math.max(...rates) : Number.NaN;
}
