// One worker process of the demo. It simulates encoding, and every 30th video fails on its first receive.
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, startWorker } from "sqs-crew";
import { openTracker } from "sqs-crew/tracker";
import { connect, sendReport } from "./fleet.ts";

export interface Video {
  id: number;
  file: string;
}

async function encode({ body: { id, file }, receiveCount, signal }: Job<Video>): Promise<string> {
  await sendReport(id);
  await sleep(10 + Math.random() * 50, undefined, { signal });
  if (receiveCount === 1 && id % 30 === 0) throw new Error("The encoder crashed");
  return file.replace(".mov", ".mp4");
}

startWorker(connect().queue<Video>("videos"), encode, {
  tracker: await openTracker(process.argv[3] as string),
  concurrency: 50,
  backoff: { baseSeconds: 1 },
  // Stops the worker even if the demo's parent process is killed.
  stopAfter: { seconds: 180 },
})
  .stopOnSignals({ graceSeconds: 0 })
  // The tracker records the failures, so they need not go to standard error.
  .on("failed", () => {});
