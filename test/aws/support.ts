import { onTestFinished } from "vitest";
import { s3Bodies } from "../../src/aws/s3.js";
import { startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { startS3Stub } from "../support/s3.js";

/** A queue whose bodies go through a bucket from 1 KiB on, so that most tests need no megabytes. */
export async function createS3Environment({ name = "jobs", bodies, ...settings } = {}) {
  const local = await startLocalSqs({ ledger: true });
  onTestFinished(() => local.close());
  const s3 = await startS3Stub();
  const largeBodies = s3Bodies({ client: s3.client, bucket: "bodies", maxMessageBytes: 1024, ...bodies });
  const { sqs } = local;
  const queue = await sqs.createQueue(name, { format: "text", largeBodies, ...settings });
  const getLedgerEntries = (event, of = name) =>
    local.ledger.filter((entry) => entry.event === event && entry.queue === of);
  const startTestWorker = (handler, options, from = queue) => {
    const worker = startWorker(from, handler, { idleWaitSeconds: 1, ...options });
    worker.emitted = { started: [], failed: [], error: [] };
    for (const [event, events] of Object.entries(worker.emitted))
      worker.on(event, (payload) => void events.push(payload));
    onTestFinished(() => worker.stop({ graceSeconds: 0 }));
    return worker;
  };
  return {
    local,
    sqs,
    s3,
    largeBodies,
    queue,
    getLedgerEntries,
    startTestWorker,
    raw: sqs.queue(name, { format: "text", largeBodies: false }),
  };
}

export const createLargeBody = (start, length = 2000) => start.padEnd(length, ".");

/** A latch: `opened` resolves when `open` is called. */
export function createLatch() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
