import type { Sqs } from "../queue/sqs.js";
import type { Tracker } from "../tracker/tracker.js";
import type { CancellationRegistry } from "./cancellation-registry.js";
import { createJobSetHandlers } from "./job-sets/handlers.js";
import { createMessageHandlers } from "./messages/handlers.js";
import type { Handlers } from "./protocol.js";
import { QueueRegistry } from "./queues/queue-registry.js";
import { QueueStatsService } from "./queues/queue-stats-service.js";
import { fetchWorkerView, parseWorkerUrl } from "./workers.js";

export async function createHandlers(
  sqs: Sqs,
  cancellations: CancellationRegistry,
  {
    readOnly: isReadOnly = false,
    workers = [],
    tracker,
  }: { readOnly?: boolean; workers?: readonly string[]; tracker?: Tracker },
): Promise<Handlers> {
  const workerUrls = [...new Set(workers.map(parseWorkerUrl))];
  const { clock, endpointResolver } = sqs.client;
  const { region, host } = await endpointResolver.resolveRoute();
  const registry = new QueueRegistry(sqs, clock);
  const statsService = new QueueStatsService(registry, clock);
  return {
    getConfig: async () => ({ region, host, isReadOnly, workerCount: workerUrls.length, trackerUrl: tracker?.url }),
    getOverview: (input) => statsService.getOverview(input),
    getQueue: ({ queue }) => statsService.getQueueView(queue),
    listWorkers: () => Promise.all(workerUrls.map(fetchWorkerView)),
    cancelTask: async ({ targetTaskId }) => cancellations.cancelTask(targetTaskId),
    ...createMessageHandlers(registry, clock, isReadOnly, tracker),
    ...createJobSetHandlers(tracker, clock, isReadOnly),
  };
}
