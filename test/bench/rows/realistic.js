import {
  createBareLoop,
  createConsumerPeers,
  createLoad,
  createSquissPeers,
  limitToOneRun,
  requireAtLeast,
  requireAtMost,
  selectMetric,
  selectRatio,
  sqsCrew,
  withUndici,
} from "./builders.js";

const createWorkLoad = (count, overrides, server) =>
  createLoad("work", count, { ...overrides, server: { realistic: true, ...server } });
const createDurations = (fastMs, slowMs, slowRatio = 0) => ({ fastMs, slowMs, slowRatio });
const createInOrderTuning = (consumers) => ({ consumers, inOrder: true });

export const realisticRows = [
  {
    name: "burst-empty",
    title: "A burst of 900 empty jobs at an idle worker, concurrency 100",
    load: createWorkLoad(900, { concurrency: 100, arrival: "burst" }),
    contenders: [
      sqsCrew,
      ...createConsumerPeers(createInOrderTuning(50), withUndici(createInOrderTuning(50))),
      ...createConsumerPeers(withUndici(createInOrderTuning(100)), createInOrderTuning(100)),
      createBareLoop(50),
    ],
    targets: [
      requireAtLeast("Speed, times that of fifty sqs-consumers", getSpeedupOverFiftyConsumers, 2),
      requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 2),
    ],
    chart: "perSecond",
  },
  {
    name: "burst-slow",
    title: "A burst of 900 jobs of 500 ms at an idle worker, concurrency 200",
    load: createWorkLoad(900, { concurrency: 200, arrival: "burst", durations: createDurations(500) }),
    maxRuns: 5,
    contenders: [sqsCrew, ...createSquissPeers({ instances: 20 }, { instances: 40 }, { instances: 100 })],
    targets: [
      requireAtLeast("Speed, times the best peer's", selectRatio("wallMs"), 1),
      requireAtMost("Requests per job", selectMetric("requestsPerJob"), 0.7),
    ],
  },
  {
    name: "short-replies",
    title: "4,000 jobs of 50 ms, every response short and 5% falsely empty, concurrency 20",
    load: createWorkLoad(
      4000,
      { concurrency: 20, durations: createDurations(50) },
      { shortRepliesBelow: 1e9, falseEmpties: 0.05 },
    ),
    maxRuns: 3,
    contenders: [sqsCrew, ...limitToOneRun(createConsumerPeers(createInOrderTuning(20)))],
    targets: [requireAtLeast("Share of slots busy", selectMetric("slotUtilization"), 0.95)],
  },
  {
    name: "trickle",
    title: "One job a second for 40 s, concurrency 100",
    load: createWorkLoad(40, { concurrency: 100, arrival: "trickle" }),
    runsConcurrently: true,
    maxRuns: 1,
    contenders: [sqsCrew, ...createConsumerPeers(createInOrderTuning(10))],
    targets: [requireAtMost("Requests per job", selectMetric("requestsPerJob"), 2.1)],
  },
  {
    name: "fleet",
    title: "20 workers of one slot, 2,000 jobs, 97% of 20 ms and 3% of 8 s",
    load: createWorkLoad(2000, { concurrency: 20, workerCount: 20, durations: createDurations(20, 8000, 0.03) }),
    maxRuns: 1,
    contenders: [sqsCrew],
    targets: [requireAtMost("Share of jobs that lose a receive", selectMetric("extraReceiveRatio"), 0.02)],
  },
];

function getSpeedupOverFiftyConsumers(entries) {
  return selectRatio("wallMs")(entries.filter(({ isPeer, tuning }) => !isPeer || tuning.consumers === 50));
}
