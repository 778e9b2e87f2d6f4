import { expect, test } from "vitest";
import { type Queue, startBatchWorker, startWorker } from "../../src/index.js";
import { createTestEnvironment, EMPTY_STATS, getActualDepth, waitForEvent } from "../support/test-environment.js";

test("await using closes the client after its pending sends", async () => {
  const { connect, seedQueue } = await createTestEnvironment();
  await seedQueue([]);
  let queue: Queue;
  {
    await using sqs = connect();
    queue = sqs.queue("jobs");
    void queue.send(1);
  }
  expect(getActualDepth(queue).visible).toBe(1);
  await expect(queue.send(2)).rejects.toMatchObject({ code: "ClientClosed" });
});

test.each([startWorker, startBatchWorker])("await using stops a worker after its running job: %o", async (start) => {
  const { seedQueue, clock } = await createTestEnvironment();
  const queue = await seedQueue(["a"]);
  let done: Promise<unknown>;
  {
    await using worker = start(queue, () => clock.advanceSeconds(5));
    done = worker.done;
    await waitForEvent(worker, "started");
  }
  expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  expect(await done).toMatchObject({ reason: "stop", succeeded: 1 });
});
