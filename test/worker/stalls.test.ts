import { expect, test } from "vitest";
import { enqueueBacklog } from "../support/backlog.js";
import { createBodies, createTestEnvironment, waitForEvent } from "../support/test-environment.js";

const failJob = () => Promise.reject(new Error("no"));

test("a FIFO queue that is deleted during a job does not block the other queues", async () => {
  const { seedQueue, startTestWorker, sqs, clock } = await createTestEnvironment();
  const [fifo, other] = [await seedQueue(["a0", "a1"], { name: "jobs.fifo" }), await seedQueue([], { name: "other" })];
  const handler = async ({ body }) => {
    if (body !== "a0") return;
    await sqs.deleteQueue("jobs.fifo");
    await other.send("other");
  };
  const worker = startTestWorker([fifo, other], handler);
  await clock.advanceSeconds(20);
  expect(worker.stats("other").succeeded).toBe(1);
  expect(worker.health().status).toBe("cannotPoll");
});

test("150 failing jobs of one group delay another group by at most 15 s", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const queue = await seedQueue([]);
  await queue.sendAll([...createBodies(150, "a"), "b"], { each: (body) => ({ groupId: body[0] }) });
  await waitForEvent(
    startTestWorker(queue, ({ groupId }) => groupId === "a" && failJob()),
    "succeeded",
  );
  expect(clock.monotonicMs()).toBeLessThanOrEqual(15_000);
});

test("an unhealthy host slows down although all its jobs have one group", async () => {
  const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
  const queue = await seedQueue([]);
  enqueueBacklog(local, queue.name, createBodies(3000), () => "a");
  const worker = startTestWorker(queue, failJob, { backoff: () => 3600 });
  await clock.advanceSeconds(600);
  expect(worker.health().status).toBe("slowed");
  expect(worker.stats().failed).toBeLessThan(1200);
});

test("health is stuck only when a handler still runs 10 s after its timeout", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const worker = startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(30), { timeoutSeconds: 5 });
  await waitForEvent(worker, "started");
  await clock.advanceSeconds(14);
  expect(worker.health()).toEqual({ ok: true, status: "working", stuckJobs: 0 });
  await clock.advanceSeconds(2);
  expect(worker.health()).toMatchObject({ ok: false, status: "stuck", stuckJobs: 1 });
});
