import { expect, test } from "vitest";
import { createTestEnvironment, waitForAbort, waitForEvent } from "../support/test-environment.js";

test("a second stop cannot extend the grace period", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const worker = startTestWorker(await seedQueue(["job"]), waitForAbort);
  await waitForEvent(worker, "started");
  void worker.stop({ graceSeconds: 2 });
  await worker.stop({ graceSeconds: 600 });
  expect(Math.round(clock.monotonicMs() / 1000)).toBe(2);
});

test("an abandoned handler that returns after the stop changes no count and emits nothing", async () => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const worker = startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(20));
  await waitForEvent(worker, "started");
  await worker.stop({ graceSeconds: 1 });
  await clock.advanceSeconds(20);
  expect(worker.stats()).toMatchObject({ abandoned: 1, succeeded: 0 });
  expect(worker.emitted.succeeded).toEqual([]);
});
