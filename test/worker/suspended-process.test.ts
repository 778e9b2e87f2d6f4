import { expect, test } from "vitest";
import { createTestEnvironment, getBodies, startStubServer, waitForEvent } from "../support/test-environment.js";

/**
 * Suspends an idle worker for `seconds`, from when SQS responds to its poll, and starts a second worker. With
 * `isSystemSleep`, the suspended worker's monotonic clock excludes that time.
 */
async function runSuspendedWorker(seconds, { visibilitySeconds = 30, isSystemSleep = false } = {}) {
  const environment = await createTestEnvironment({ falseEmpties: 0 });
  const { seedQueue, connect, startTestWorker, clock, local } = environment;
  const queue = await seedQueue([], { visibilitySeconds });
  let sleepMs = 0;
  let wasSuspended = false;
  const { endpoint } = await startStubServer(async (request) => {
    const response = await request.forward();
    if (response.body.includes("MD5OfBody") && !wasSuspended) {
      wasSuspended = true;
      environment.otherWorker = startTestWorker(queue, () => clock.advanceSeconds(60));
      await clock.advanceSeconds(seconds);
      if (isSystemSleep) sleepMs = seconds * 1000;
    }
    return response;
  }, local.endpoint);
  const workerClock = { ...clock, monotonicMs: () => clock.monotonicMs() - sleepMs };
  const sqs = connect({ endpoint, clock: workerClock, timeoutMs: 600_000 });
  environment.suspendedWorker = startTestWorker(sqs.queue("jobs", { format: "text" }), () => clock.advanceSeconds(60), {
    stopAfter: { seconds: 35 + seconds },
  });
  // Send just after the start of a 20 s poll.
  await clock.advanceSeconds(32);
  await queue.send("job");
  await clock.advanceSeconds(200);
  return environment;
}

test.each([
  ["is stopped", 31, {}],
  ["is stopped", 45, {}],
  ["is stopped", 31, { visibilitySeconds: 5 }],
  ["sleeps", 40, { isSystemSleep: true }],
])(
  "a worker that %s for %i s during a poll does not start a job that another worker holds (%j)",
  async (_, seconds, options) => {
    const { suspendedWorker, otherWorker, getLedgerEntries } = await runSuspendedWorker(seconds, options);
    expect(suspendedWorker.emitted.started).toEqual([]);
    expect(getBodies(otherWorker.emitted.succeeded)).toEqual(["job"]);
    expect(getLedgerEntries("received")).toHaveLength(2);
  },
);

test("a lease that is close to expiry is renewed before the job starts", async () => {
  const { suspendedWorker, getLedgerEntries } = await runSuspendedWorker(25);
  expect(suspendedWorker.emitted.succeeded).toHaveLength(1);
  expect(getLedgerEntries("received")).toHaveLength(1);
  expect(getLedgerEntries("visibilityChanged")[0].atMs).toBeLessThanOrEqual(suspendedWorker.emitted.started[0].atMs);
});

test.each([1, 5, 30])(
  "with %i s of visibility, a message at the end of a long poll runs immediately",
  async (visibilitySeconds) => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({
      latencyMs: 0,
      falseEmpties: 0,
    });
    const queue = await seedQueue([], { visibilitySeconds });
    const worker = startTestWorker(queue, () => {});
    await clock.advanceSeconds(50.9);
    await Promise.all([queue.send("job"), waitForEvent(worker, "succeeded")]);
    await clock.advanceSeconds(60);
    expect(worker.emitted.started[0].atMs).toBe(50_900);
    expect(getLedgerEntries("received")).toHaveLength(1);
    expect(getLedgerEntries("visibilityChanged")).toEqual([]);
  },
);
