// Consumes the queue until Ctrl-C or SIGTERM. Start as many as you like, on any number of machines.
// Run it with: node examples/worker.ts
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, startWorker } from "sqs-crew";
import { type VideoJob, videos } from "./videos.ts";

// Returning deletes the message; throwing retries it later. Heartbeats keep the message invisible meanwhile.
async function encode({ body, signal }: Job<VideoJob>): Promise<void> {
  await sleep(20, undefined, { signal });
  console.log(`Encoded ${body.input} at ${body.height}p.`);
}

const worker = startWorker(videos, encode, { concurrency: 8 }).stopOnSignals();

const { succeeded, failed } = await worker.done;
console.log(`Stopped: ${succeeded} succeeded, ${failed} failed.`);
