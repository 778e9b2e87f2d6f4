import { expect, test } from "vitest";
// Preloaded, because the virtual clock does not wait for a dynamic import.
import "../../src/worker/shutdown/ec2.js";
import { startMetadataStub } from "../support/metadata.js";
import { createTestEnvironment, waitForAbort, waitForEvent } from "../support/test-environment.js";

const RELEASED_RESULT = { reason: "ec2Notice", succeeded: 0, released: 1 };
const FINISHED_RESULT = { reason: "ec2Notice", succeeded: 1, released: 0 };

test.each([
  ["Terminated", RELEASED_RESULT],
  ["Warmed:Terminated", RELEASED_RESULT],
  ["Warmed:Stopped", RELEASED_RESULT],
  ["Warmed:Hibernated", RELEASED_RESULT],
  ["Warmed:Running", FINISHED_RESULT],
  ["Standby", FINISHED_RESULT],
  ["Detached", FINISHED_RESULT],
  ["InService", { reason: "jobs", succeeded: 2 }],
])("the lifecycle state %s during a long job results in %j", async (state, expectedResult) => {
  const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
  const metadata = await startMetadataStub({});
  const handler = (job) => Promise.race([clock.advanceSeconds(300), waitForAbort(job)]);
  const worker = startTestWorker(await seedQueue(["a", "b"]), handler, { stopAfter: { jobs: 2 } });
  await waitForEvent(worker, "started");
  metadata.items["autoscaling/target-lifecycle-state"] = state;
  expect(await worker.stopOnEc2Notice().done).toMatchObject(expectedResult);
});

test("a worker that starts on a terminating instance receives no message", async () => {
  const { seedQueue, startTestWorker, getRequestCount } = await createTestEnvironment();
  await startMetadataStub({ "autoscaling/target-lifecycle-state": "Terminated" });
  await startTestWorker(await seedQueue(["a"]), () => {}).stopOnEc2Notice().done;
  expect(getRequestCount("ReceiveMessage")).toBe(0);
});
