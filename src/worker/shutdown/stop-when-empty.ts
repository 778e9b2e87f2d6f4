import type { QueueClient } from "../../client/queue-client.js";
import { waitUntilDrained } from "../../queue/stats/drained.js";
import type { Lifecycle } from "./lifecycle.js";

/** Each reading is a request, and every worker of a fleet makes them. */
const INTERVAL_SECONDS = 5;

/** Stops the worker when the counts of its queues are 0 and it has no running job, which would show that the counts lag. */
export async function stopWhenEmpty(
  queues: QueueClient[],
  hasRunningJobs: () => boolean,
  lifecycle: Lifecycle,
): Promise<void> {
  // The worker's own polls report an outage.
  const options = { intervalSeconds: INTERVAL_SECONDS, signal: lifecycle.stopSignal, onError: () => {} };
  try {
    do await waitUntilDrained(queues, options);
    while (hasRunningJobs());
    lifecycle.stop("empty");
  } catch (error) {
    if (!lifecycle.stopSignal.aborted) lifecycle.fail(error as Error);
  }
}
