// One trial of job-sets.js. Each contender stores every job's outcome, and the work ends when the last one is stored.
const { name, queueName, concurrency, jobCount, port, file } = JSON.parse(process.argv[2]);
const bodies = Array.from({ length: jobCount }, (_, id) => ({ id, source: `s3://uploads/clip-${id}.mov` }));

const CONTENDERS = {
  async "sqs-crew"() {
    const { Sqs, startWorker } = await import("../../../dist/index.js");
    const { openTracker } = await import("../../../dist/tracker/index.js");
    const queue = await new Sqs().createQueue(queueName, { deadLetter: true });
    const tracker = await openTracker(`sqlite:${file}`);
    const jobSet = tracker.getJobSet(queueName);
    return {
      send: () => jobSet.sendAll(queue, bodies, { key: ({ id }) => id }),
      work: (onStored) => startWorker(queue, async () => {}, { tracker, concurrency }).on("succeeded", onStored),
      countSucceeded: async () => (await jobSet.getCounts()).succeeded,
    };
  },
  async BullMQ() {
    const { Queue, Worker } = await import("bullmq");
    const connection = { host: "127.0.0.1", port: Number(port) };
    const queue = new Queue(queueName, { connection });
    await queue.waitUntilReady();
    return {
      async send() {
        for (let start = 0; start < jobCount; start += 1000)
          await queue.addBulk(
            bodies.slice(start, start + 1000).map((data) => ({ name: "encode", data, opts: { jobId: `v${data.id}` } })),
          );
      },
      work: (onStored) => new Worker(queueName, async () => {}, { connection, concurrency }).on("completed", onStored),
      countSucceeded: () => queue.getCompletedCount(),
    };
  },
};

const contender = await CONTENDERS[name]();
const sendStartMs = performance.now();
await contender.send();
const [workStartMs, startCpu] = [performance.now(), process.cpuUsage()];
let storedCount = 0;
await new Promise((resolve) => contender.work(() => ++storedCount === jobCount && resolve()));
const [workMs, { user, system }] = [performance.now() - workStartMs, process.cpuUsage(startCpu)];
const succeededCount = await contender.countSucceeded();
if (succeededCount !== jobCount) throw new Error(`${name} stored ${succeededCount} of ${jobCount} outcomes`);
console.log(JSON.stringify({ sendMs: workStartMs - sendStartMs, workMs, cpuMs: (user + system) / 1000 }));
process.exit();
