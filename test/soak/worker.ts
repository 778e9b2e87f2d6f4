// A soak worker process. It reports each success and failure before returning and, with --expose-gc, its memory usage.
import { setTimeout as sleep } from "node:timers/promises";
import { PermanentError, RetryAfter, startWorker } from "sqs-crew";
import { openTracker } from "sqs-crew/tracker";
import { connect, sendReport } from "../../examples/demo/fleet.ts";

// A short timeout, because injected faults leave some requests without a response.
const sqs = connect({ timeoutMs: 2000 });

async function handleJob({ id, messageId, body, receiveCount, signal }) {
  // Postponed more often than the redrive policy allows receives.
  if (body % 100 === 0 && receiveCount <= 12) throw new RetryAfter(1);
  await sleep(Math.random() * 100, undefined, { signal });
  const isBroken = body % 1000 === 1;
  if (isBroken || Math.random() < 0.02) {
    await sendReport({ job: body, hasFailed: true });
    throw new (isBroken ? PermanentError : Error)(`Injected failure in job ${body}`);
  }
  await sendReport({ job: body, messageId, wasRequeued: messageId !== id });
  return messageId;
}

const ignoreEvent = () => {};
const worker = startWorker(sqs.queue("soak"), handleJob, {
  tracker: await openTracker(process.argv[3]),
  concurrency: 25,
  backoff: { baseSeconds: 1, capSeconds: 2 },
  // Stops the worker even if the soak test's parent process is killed.
  stopAfter: { seconds: 660 },
});
worker
  .stopOnSignals({ graceSeconds: 1 })
  .on("failed", ignoreEvent)
  .on("error", ignoreEvent)
  .on("leaseLost", ignoreEvent);

if (globalThis.gc) {
  setInterval(() => {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    void sendReport({ memory: { jobCount: worker.stats().succeeded, live: heapUsed + external, resident: rss } });
  }, 1000).unref();
}
