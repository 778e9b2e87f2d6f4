import { expect, test } from "vitest";
import {
  createErrorResponse,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  startStubServer,
} from "../support/test-environment.js";

const stopAfter = { empty: true };

test("the worker waits for a retry and a delayed job, on every queue, and then stops", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const queues = [await seedQueue(["flaky"], { name: "paid" }), await seedQueue([], { name: "bulk" })];
  await queues[1].send("late", { delaySeconds: 500 });
  const failFirstAttempt = ({ body, receiveCount }) =>
    body === "flaky" && receiveCount === 1 && Promise.reject(new Error("no"));
  const worker = startTestWorker(queues, failFirstAttempt, { stopAfter, backoff: () => 300 });
  expect(await worker.done).toMatchObject({ reason: "empty", succeeded: 2, failed: 1 });
  expect(queues.map(getActualDepth)).toEqual([EMPTY_STATS, EMPTY_STATS]);
  expect(clock.monotonicMs() - worker.emitted.succeeded[1].atMs).toBeLessThan(160_000);
});

test("the worker waits for a message that another consumer holds, and runs it when that lease expires", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const queue = await seedQueue(["held"]);
  await queue.receive({ visibilitySeconds: 400, waitSeconds: 20 });
  expect(await startTestWorker(queue, () => {}, { stopAfter }).done).toMatchObject({ reason: "empty", succeeded: 1 });
});

test("a denied GetQueueAttributes rejects worker.done", async () => {
  const { seedQueue, startTestWorker, connect, local } = await createTestEnvironment();
  await seedQueue([]);
  const respond = ({ action, forward }) =>
    action === "GetQueueAttributes" ? createErrorResponse("AccessDenied", 403) : forward();
  const queue = connect({ endpoint: (await startStubServer(respond, local.endpoint)).endpoint }).queue("jobs");
  await expect(startTestWorker(queue, () => {}, { stopAfter }).done).rejects.toThrow("GetQueueAttributes");
});
