// Simulates a fleet of long jobs on machines that are replaced, with and without checkpoints, on a virtual clock.
// Build first, then: node test/bench/checkpoints.js
import { Sqs, startWorker } from "../../dist/index.js";
import { startLocalSqs } from "../../dist/local/index.js";
import { createVirtualClock } from "../support/virtual-clock.ts";

const JOB_COUNT = 200;
const SEGMENT_COUNT = 60;
const SEGMENT_SECONDS = 60;
const MACHINE_COUNT = 10;
/** A lifetime is uniform in this range, so an hour on average. */
const LIFETIME_SECONDS = { min: 1800, max: 5400 };
/** Two minutes' notice, less the 20 s that a worker reserves for its releases. */
const GRACE_SECONDS = 100;
const MAX_HOURS = 200;

console.log("| Fleet | Finished jobs | Dead letters | Machine hours | Times the ideal | Segments encoded again |");
console.log("|---|---|---|---|---|---|");
for (const usesCheckpoints of [true, false]) console.log(`| ${(await simulateFleet(usesCheckpoints)).join(" | ")} |`);

async function simulateFleet(usesCheckpoints) {
  const cleanups = [];
  const clock = createVirtualClock((cleanup) => cleanups.push(cleanup));
  const local = await startLocalSqs({ clock, realistic: true, seed: 1 });
  const credentials = { accessKeyId: "bench", secretAccessKey: "bench" };
  const sqs = new Sqs({ endpoint: local.endpoint, region: "us-east-1", credentials, clock });
  const queue = await sqs.createQueue("videos", { deadLetter: true });
  await queue.sendAll(Array.from({ length: JOB_COUNT }, (_, index) => index));

  const finishedJobs = new Set();
  const allFinished = Promise.withResolvers();
  let segmentCount = 0;
  async function encode(job) {
    for (let index = job.checkpoint ?? 0; index < SEGMENT_COUNT; index++) {
      await clock.advanceSeconds(SEGMENT_SECONDS);
      job.signal.throwIfAborted();
      segmentCount++;
      if (usesCheckpoints) await job.saveCheckpoint(index + 1);
    }
    if (finishedJobs.add(job.body).size === JOB_COUNT) allFinished.resolve(clock.monotonicMs());
  }

  const getRandom = createRandom(7);
  const isOver = () => finishedJobs.size === JOB_COUNT || clock.monotonicMs() > MAX_HOURS * 3_600_000;
  async function runMachines() {
    while (!isOver()) {
      const worker = startWorker(queue, encode, { idleWaitSeconds: 20 })
        .on("interrupted", () => {})
        .on("error", () => {});
      const { min, max } = LIFETIME_SECONDS;
      await Promise.race([clock.advanceSeconds(min + getRandom() * (max - min)), allFinished.promise]);
      await worker.stop({ graceSeconds: GRACE_SECONDS });
    }
  }
  await Promise.all(Array.from({ length: MACHINE_COUNT }, runMachines));
  allFinished.resolve(clock.monotonicMs());

  // Every machine counts until the last job has ended, so idle time at the end is included.
  const machineHours = (MACHINE_COUNT * (await allFinished.promise)) / 3_600_000;
  const idealHours = (JOB_COUNT * SEGMENT_COUNT * SEGMENT_SECONDS) / 3600;
  const deadCount = local.depth("videos-dead").visible;
  await sqs.close();
  await local.close();
  for (const cleanup of cleanups) cleanup();
  const repeatedCount = segmentCount - finishedJobs.size * SEGMENT_COUNT;
  const name = usesCheckpoints ? "With checkpoints" : "Without";
  return [
    name,
    finishedJobs.size,
    deadCount,
    machineHours.toFixed(1),
    (machineHours / idealHours).toFixed(3),
    repeatedCount,
  ];
}

function createRandom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}
