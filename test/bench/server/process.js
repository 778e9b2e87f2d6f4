// The server process for one row, with a new local SQS for each trial. It forces no garbage collection between trials:
// V8 would discard compiled code and recompile it during the next trial.

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startLocalSqs } from "../../../dist/local/index.js";
import { sendLoad } from "../contenders/sqs-crew.js";
import { getMonotonicMs } from "../run/clock.js";
import { generateBodies } from "../workload.js";
import { ServerMeter } from "./server-meter.js";
import { createCertificate, startTlsSqs } from "./tls.js";

const WARM_UP_LOAD = { count: 10_000, bytes: 200 };
let certificate;
let currentTrial;
let trialCount = 0;

const methods = {
  /** Creates the queues, and fills the source queue unless the trial sends the messages. */
  async setUpTrial({ load, tempDirectory }) {
    await (currentTrial ? currentTrial.close() : warmUp());
    certificate ??= createCertificate(mkdtempSync(join(tempDirectory, "certificate-")));
    const local = await startTlsSqs({ ...load.server, seed: trialCount++ }, certificate);
    const endpoint = local.tlsEndpoint;
    const getQueueUrl = async (queue) => (await queue.url()).replace(local.endpoint, endpoint);
    const queues = await createQueues(local, load);
    const queueUrls = await Promise.all(queues.map(getQueueUrl));
    const targetUrl = await getQueueUrl(await local.sqs.createQueue("target"));
    if (!load.task.startsWith("send") && !load.arrival)
      await Promise.all(queues.map((queue) => sendLoad(queue, { ...load, count: load.count / queues.length })));

    const close = () => Promise.all([currentTrial.meter.stop(), local.close()]);
    currentTrial = { meter: new ServerMeter(local, load.count), close, local, queue: queues[0], load };
    return { endpoint, queueUrl: queueUrls[0], queueUrls, targetUrl, certificateFile: certificate.certificateFile };
  },
  /** Sends the jobs to an idle worker. Measurement restarts here, and excludes the producer's requests. */
  async startArrivals() {
    const { local, queue, load } = currentTrial;
    currentTrial.meter.stop();
    currentTrial.meter = new ServerMeter(local, load.count, "SendMessageBatch");
    const startMs = getMonotonicMs();
    if (load.arrival === "burst") void sendLoad(queue, load);
    else void sendEachSecond(queue, load);
    return startMs;
  },
  waitUntilAllDeleted: () => currentTrial.meter.whenAllDeleted,
  getStats: () => currentTrial.meter.getStats(),
};

function createQueues({ sqs }, { queueCount = 1, groupCount, deadLetter }) {
  const names = Array.from({ length: queueCount }, (_, index) => `jobs-${index}${groupCount ? ".fifo" : ""}`);
  return Promise.all(names.map((name) => sqs.createQueue(name, { deadLetter })));
}

async function sendEachSecond(queue, load) {
  for (const body of generateBodies(load)) await Promise.all([queue.send(body), sleep(1000)]);
}

/** Triggers JIT compilation, which would otherwise penalise the first contender. */
async function warmUp() {
  const local = await startLocalSqs();
  const queue = await local.sqs.createQueue("warm-up");
  await sendLoad(queue, WARM_UP_LOAD);
  for (let remainingCount = WARM_UP_LOAD.count; remainingCount > 0;) {
    const messages = await queue.receive({ max: 10 });
    await Promise.all(messages.map((message) => queue.delete(message)));
    remainingCount -= messages.length;
  }
  await local.close();
}

process.on("message", async ({ id, name, argument }) => process.send({ id, result: await methods[name](argument) }));
process.on("disconnect", () => process.exit());
