// Saves clicks with one call for each batch, and fails the one that cannot be saved.
// Run it with: node examples/batches.ts
import { type BatchJob, startBatchWorker } from "sqs-crew";
import { startLocalSqs } from "sqs-crew/local";

type Click = { page: string };

const local = await startLocalSqs();
const clicks = await local.sqs.createQueue<Click>("clicks");
await clicks.sendAll(Array.from({ length: 1000 }, (_, index) => ({ page: index === 7 ? "" : `/videos/${index}` })));

let savedCount = 0;
async function insertRows(rows: Click[]): Promise<void> {
  savedCount += rows.length;
  if (savedCount === 999) void worker.stop();
}

async function saveClicks(jobs: BatchJob<Click>[]): Promise<void> {
  const rows: Click[] = [];
  for (const job of jobs) {
    if (job.body.page) rows.push(job.body);
    else job.fail(new Error("body.page must not be empty"));
  }
  await insertRows(rows);
}

const worker = startBatchWorker(clicks, saveClicks, { size: 500, waitMs: 2000 }).stopOnSignals();

const { succeeded, failed } = await worker.done;
console.log(`${succeeded} saved, ${failed} failed.`);
await local.close();
