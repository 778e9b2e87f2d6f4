// biome-ignore format: one list
import { createAwsLitePeers, createBareLoop, createConsumerPeers, createLoad, createSdkPeers, createSquissPeers, createVariant, getMinMedian, limitToOneRun, requireAtLeast, requireAtMost, selectMetric, selectRatio, sqsCrew, withUndici } from "./builders.js";

const LARGE = { bytes: 256 * 1024 };
const parityTarget = requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 1);

const createSendLoad = (count, overrides) => createLoad("send", count, overrides);
const createWorkLoad = (count, overrides) => createLoad("work", count, { concurrency: 100, ...overrides });
const createRow = (name, title, load, others, targets) => ({
  name,
  title,
  load,
  contenders: [sqsCrew, ...others],
  targets,
});
const createPeerRow = (name, title, load, peers) => createRow(name, title, load, peers, [parityTarget]);
const createVariantRow = (name, title, load, variants) => createRow(name, title, load, variants, []);

/** aws-lite is the fastest sender. The SDK runs only with --tunings, to confirm that. */
const createSendPeers = (...calls) => {
  const tunings = calls.map((count) => ({ calls: count }));
  return [...createAwsLitePeers(...tunings), ...markAlternative(createSdkPeers(tunings[0]))];
};
const markAlternative = (contenders) => contenders.map((contender) => ({ ...contender, isAlternative: true }));
/** The faster HTTP handler differs between rows, so the best consumer count runs with both. */
const createInOrderPeers = (...counts) => {
  const tunings = counts.map((consumers) => ({ consumers, inOrder: true }));
  return [...createConsumerPeers(...tunings), ...createConsumerPeers(...tunings.map(withUndici))];
};
const workPeers = [...createInOrderPeers(50, 100), ...markAlternative(createSquissPeers({ instances: 10 }))];
const drainPeers = limitToOneRun([
  ...createSdkPeers({ loops: 100 }, { loops: 50 }),
  ...createSdkPeers(withUndici({ loops: 100 }), withUndici({ loops: 50 })),
]);
const queryVariant = createVariant("Query protocol", { tuning: { protocol: "query" } });
const createWrapperVariant = (variantName, wrapper, overrides) =>
  createVariant(variantName, { tuning: { wrapper }, ...overrides });
const createCliVariant = (variantName, tuning = {}) => createVariant(variantName, { driver: "cli", tuning });
const weightsVariant = createVariant("by weight", { tuning: { byWeight: true } });
const cliCommandVariant = createCliVariant("command line running `true`", { command: "true" });
const bareSpawn = {
  name: "bare spawn",
  label: "bare spawn",
  driver: "bare-spawn",
  tuning: { command: "true" },
  load: { task: "spawn" },
};
const selectTimeRatio = (contender, baseline) => (entries) =>
  getMinMedian(entries, "wallMs", contender.name) / getMinMedian(entries, "wallMs", baseline.name);

function createScalingRow(name, title, baseLoad, peers) {
  const load = { count: baseLoad.count * 10 };
  const largeVariant = createVariant("ten times as many", { load });
  const largePeers = peers.map((peer) => ({
    ...peer,
    label: `${peer.label}, ten times as many`,
    load,
  }));
  // Expect linear time and constant memory, each with a 10% tolerance.
  return createRow(
    name,
    title,
    baseLoad,
    [largeVariant, ...limitToOneRun([...peers, ...largePeers])],
    [
      requireAtMost("Time for ten times as many, times the first", selectRatio("wallMs", largeVariant.name), 11),
      requireAtMost("Peak RSS for ten times as many, times the first", selectRatio("rssMb", largeVariant.name), 1.1),
    ],
  );
}

// biome-ignore format: one row a line
export const restRows = [
  createPeerRow("send-each", "Promise.all over 5,000 single sends", createLoad("sendEach", 5000), [...createSdkPeers({ sockets: 100 }, { sockets: 50 }), ...markAlternative(createAwsLitePeers())]),
  createPeerRow("send-awaited", "100 sends, each awaited", createLoad("sendSequentially", 100), [...createAwsLitePeers(), ...markAlternative(createSdkPeers())]),
  createPeerRow("send-large", "Send 400 of 256 KiB", createSendLoad(400, LARGE), [createVariant("without MD5", { tuning: { checksums: false } }), ...createSendPeers(10, 4, 50)]),
  createPeerRow("work-large", "Work 400 of 256 KiB, concurrency 100", createWorkLoad(400, LARGE), [...createInOrderPeers(10, 4), ...markAlternative(createSquissPeers({ instances: 10 }))]),
  createPeerRow("send-attributes", "Send 10,000 with five attributes", createSendLoad(10_000, { attributes: true }), createSendPeers(100, 50)),
  createPeerRow("work-attributes", "Work 5,000 with five attributes, concurrency 100", createWorkLoad(5000, { attributes: true }), workPeers),
  createPeerRow("send-fifo-one", "Send 500 to one FIFO group", createSendLoad(500, { groupCount: 1 }), createSendPeers(1)),
  createPeerRow("work-fifo-one", "Work 500 in one FIFO group, concurrency 100", createWorkLoad(500, { groupCount: 1 }), createInOrderPeers(2, 1)),
  createRow("batches", "Work 20,000 in batches of 100", createWorkLoad(20_000, { batchSize: 100 }), createInOrderPeers(100, 50), [requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 2)]),
  createPeerRow("batches-fifo-one", "Work 500 in one FIFO group, in batches", createWorkLoad(500, { groupCount: 1, batchSize: 100 }), createInOrderPeers(2, 1)),
  createRow("turn-large", "Work 5,000 tiny jobs, then 700 of 1 MiB, concurrency 100", createWorkLoad(5700, { tinyCount: 5000, bytes: 2 ** 20 }), createInOrderPeers(50), [parityTarget, requireAtMost("Peak RSS in MiB", selectMetric("rssMb"), 450)]),
  createRow("turn-large-slow", "The same, where the large jobs last 1 s", createWorkLoad(5700, { tinyCount: 5000, bytes: 2 ** 20, largeMs: 1000 }), createConsumerPeers({ consumers: 10 }), []),
  createPeerRow("send-fifo-many", "Send 10,000 to 1,000 FIFO groups", createSendLoad(10_000, { groupCount: 1000 }), createSendPeers(100, 50)),
  createPeerRow("work-fifo-many", "Work 5,000 in 1,000 FIFO groups, concurrency 100", createWorkLoad(5000, { groupCount: 1000 }), createInOrderPeers(100, 50)),
  createRow("work-fifo-redrive", "The same, with a redrive policy", createWorkLoad(5000, { groupCount: 1000, deadLetter: true }), createInOrderPeers(100, 50), [requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 1.5), requireAtMost("Requests per job", selectMetric("requestsPerJob"), 0.35)]),
  createRow("queues-strict", "Work 5,000 from 50 queues in strict order, concurrency 100", createWorkLoad(5000, { queueCount: 50 }), [weightsVariant], [requireAtMost("Time, times that by weight", selectTimeRatio(sqsCrew, weightsVariant), 1.5)]),
  createVariantRow("send-query", "Send 10,000, by protocol", createSendLoad(10_000), [queryVariant]),
  createVariantRow("work-query", "Work 5,000, by protocol, concurrency 100", createWorkLoad(5000), [queryVariant]),
  createPeerRow("send-near", "Send 10,000, 1 ms of latency", createSendLoad(10_000, { server: { latencyMs: 1 } }), createSendPeers(50, 10)),
  createPeerRow("work-near", "Work 5,000, 1 ms of latency, concurrency 100", createWorkLoad(5000, { server: { latencyMs: 1 } }), workPeers),
  createPeerRow("send-far", "Send 10,000, 100 ms of latency", createSendLoad(10_000, { server: { latencyMs: 100 } }), createSendPeers(250, 100, 500)),
  createPeerRow("work-far", "Work 5,000, 100 ms of latency, concurrency 100", createWorkLoad(5000, { server: { latencyMs: 100 } }), createInOrderPeers(100)),
  createPeerRow("work-narrow", "Work 500, concurrency 1", createWorkLoad(500, { concurrency: 1 }), [...createInOrderPeers(1), ...markAlternative(createSquissPeers({ instances: 1 }))]),
  createPeerRow("work-wide", "Work 10,000 jobs of 500 ms, concurrency 5,000", createWorkLoad(10_000, { concurrency: 5000, durations: { fastMs: 500, slowRatio: 0 } }), [...createSquissPeers({ instances: 50 }, { instances: 100 }), ...markAlternative(createConsumerPeers({ consumers: 500 }))]),
  createPeerRow("flush", "Flush 100,000", createLoad("flush", 100_000), drainPeers),
  createPeerRow("redrive", "Redrive 100,000", createLoad("redrive", 100_000), drainPeers),
  createVariantRow("cli-send", "Start, send 20,000, exit", createSendLoad(20_000, { timesWholeProcess: true }), [createCliVariant("command line")]),
  createVariantRow("cli-work", "Start, work 5,000, exit, concurrency 100", createWorkLoad(5000, { timesWholeProcess: true }), [createCliVariant("command line with --handler")]),
  createRow("cli-command", "Start, run `true` 1,000 times, exit, concurrency 4", createWorkLoad(1000, { concurrency: 4, timesWholeProcess: true }), [cliCommandVariant, bareSpawn], [requireAtMost("The command line's time, times bare spawn's", selectTimeRatio(cliCommandVariant, bareSpawn), 1.3)]),
  createVariantRow("idempotent", "Work 5,000, concurrency 100", createWorkLoad(5000), [createWrapperVariant("idempotent in memory", "memoryStore"), createWrapperVariant("idempotent on files", "fileStore")]),
  createVariantRow("isolated", "Work 2,000, concurrency 4", createWorkLoad(2000, { concurrency: 4 }), [createWrapperVariant("isolated", "isolated")]),
  { ...createRow("work-long", "Work 150,000 empty jobs, concurrency 100", createWorkLoad(150_000), [...createInOrderPeers(100), createBareLoop(200)], [requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 3)]), maxRuns: 3, chart: "perSecond" },
  createScalingRow("send-scaling", "Send 20,000, then 200,000", createSendLoad(20_000), createAwsLitePeers({ calls: 100 })),
  createScalingRow("work-scaling", "Work 15,000, then 150,000, concurrency 100", createWorkLoad(15_000), createInOrderPeers(50)),
];
