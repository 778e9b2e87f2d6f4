// One worker process of the UI demo. It simulates encoding.
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, PermanentError, startWorker } from "sqs-crew";
import { openTracker } from "sqs-crew/tracker";
import { connect } from "./fleet.ts";

export interface Upload {
  id: number;
  file: string;
  codec: string;
}

const STEP_COUNT = 20;

const sqs = connect();
const thumbnails = sqs.queue("thumbnails");

async function encode(job: Job<Upload>): Promise<{ output: string }> {
  const { id, file, codec } = job.body;
  if (codec !== "h264") throw new PermanentError(`No decoder for the codec ${codec}`);
  if (id % 61 === 0) throw new PermanentError(`No such file: ${file}`);
  const stepMs = 100 + Math.random() * 200;
  for (let step = 0; step < STEP_COUNT; step++) {
    job.progress(step / STEP_COUNT, `Pass ${step < STEP_COUNT / 2 ? 1 : 2} of ${file}`);
    await sleep(stepMs, undefined, { signal: job.signal });
  }
  if (id % 47 === 0 || (id % 30 === 0 && job.receiveCount === 1))
    throw new Error(`The encoder crashed at frame ${id * 7}`);
  await thumbnails.send({ id, file });
  return { output: `encoded/clip-${id}.mp4` };
}

startWorker(sqs.queue<Upload>("videos"), encode, {
  tracker: await openTracker(process.argv[3] as string),
  concurrency: 8,
  backoff: { baseSeconds: 1 },
  deadLetter: true,
  maxReceives: 2,
  // Stops the worker even if the demo's parent process is killed.
  stopAfter: { seconds: 3600 },
})
  .stopOnSignals({ graceSeconds: 0 })
  // The page shows the failed and interrupted jobs, so they need not go to standard error.
  .on("failed", () => {})
  .on("interrupted", () => {});
