import { expect, test } from "vitest";
import { RetryAfter } from "../../src/index.js";
import { createTestEnvironment, startStubServer, waitForEvent } from "../support/test-environment.js";

const failJob = () => Promise.reject(new Error("no"));
const postponeJob = () => Promise.reject(new RetryAfter(30));

/** Starts an idle worker on a queue with `maxReceives: 2`, sets the redrive policy to `maxReceiveCount`, and sends a job. */
async function startWorkerAndChangePolicy(maxReceiveCount, handler, { createOptions, intercept } = {}) {
  const environment = await createTestEnvironment();
  const { seedQueue, connect, startTestWorker, clock, local } = environment;
  const queue = await seedQueue([], { deadLetter: true, maxReceives: 2 });
  const { endpoint } = await startStubServer((request) => intercept?.(request) ?? request.forward(), local.endpoint);
  const sqs = connect({ endpoint });
  const worker = startTestWorker(sqs.queue("jobs", { format: "text" }), handler, {
    backoff: () => 30,
    ...createOptions?.(sqs),
  });
  await clock.advanceSeconds(2);
  const deadLetterTargetArn = (await queue.describe()).redrivePolicy.deadLetterArn;
  const RedrivePolicy = maxReceiveCount ? JSON.stringify({ deadLetterTargetArn, maxReceiveCount }) : "";
  await queue.queueClient.call("SetQueueAttributes", { Attributes: { RedrivePolicy } });
  await queue.send("job");
  const getDelays = () => environment.getLedgerEntries("visibilityChanged").map(({ seconds }) => seconds);
  return { ...environment, worker, getDelays };
}

test.each([
  ["raised", 5, [30, 30, 30, 30, 0]],
  ["removed", undefined, [30, 30, 30, 30, 30]],
])("when maxReceiveCount is %s, a failing job keeps its delays", async (_, maxReceives, expectedDelays) => {
  const { clock, getDelays } = await startWorkerAndChangePolicy(maxReceives, failJob);
  await clock.advanceSeconds(130);
  expect(getDelays()).toEqual(expectedDelays);
});

test.each([5, undefined])("when maxReceiveCount becomes %s, a postponed job keeps its delays", async (maxReceives) => {
  const { clock, worker } = await startWorkerAndChangePolicy(maxReceives, postponeJob);
  await clock.advanceSeconds(145);
  expect(worker.emitted.failed.map(({ retryInSeconds }) => retryInSeconds)).toEqual([30, 30, 30, 30, 30]);
});

test("when maxReceiveCount is raised, the worker does not dead-letter a message early", async () => {
  const createOptions = (sqs) => ({ deadLetter: sqs.queue("jobs-dead") });
  const { worker } = await startWorkerAndChangePolicy(4, failJob, { createOptions });
  expect((await waitForEvent(worker, "deadLettered")).job.receiveCount).toBe(4);
});

test("isLastAttempt reflects a policy change while messages arrive", async () => {
  const { worker, seedQueue, clock } = await startWorkerAndChangePolicy(1, () => {});
  await clock.advanceSeconds(61);
  for (const body of ["wakes it", "sees it"]) await seedQueue([body]).then(() => clock.advanceSeconds(1));
  expect(worker.emitted.started.at(-1).job).toMatchObject({ body: "sees it", isLastAttempt: true });
});

test("if the new policy cannot be read, a message beyond the old maxReceiveCount is not released with a delay of 0", async () => {
  let readCount = 0;
  const intercept = ({ action }) => (action === "GetQueueAttributes" && ++readCount > 1 ? { status: 500 } : undefined);
  const { clock, getDelays, worker } = await startWorkerAndChangePolicy(undefined, failJob, { intercept });
  await clock.advanceSeconds(100);
  expect(getDelays()).toEqual([30, 0, 30, 30, 30]);
  expect(worker.emitted.started.at(-1).job.isLastAttempt).toBeUndefined();
});
