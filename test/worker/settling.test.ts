import { describe, expect, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import {
  createTestEnvironment,
  failEntries,
  getBodies,
  startStubServer,
  waitForEvent,
} from "../support/test-environment.js";

const RENEWAL_ACTIONS = ["ChangeMessageVisibilityBatch"];
const failPermanently = () => Promise.reject(new PermanentError("corrupt"));

describe("moving to a dead-letter queue", () => {
  test("a message whose lease is lost is neither moved nor deleted", async () => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["job"], { deadLetter: true });
    local.setFaults({ serverError: 1, actions: RENEWAL_ACTIONS });
    const worker = startTestWorker(queue, () => clock.advanceSeconds(40).then(failPermanently), {
      stopAfter: { jobs: 1 },
    });
    expect(await worker.done).toMatchObject({ leasesLost: 1, failed: 1, deadLettered: 0 });
    expect(getLedgerEntries("sent", "jobs-dead")).toEqual([]);
    expect(getLedgerEntries("deleted")).toEqual([]);
  });

  test("a message with a checksum mismatch is not moved, even at maxReceives", async () => {
    const { seedQueue, connect, startTestWorker, local, getLedgerEntries } = await createTestEnvironment();
    await seedQueue(["the original"]);
    const deadLetter = await seedQueue([], { name: "jobs-dead" });
    const corruptResponse = async (request) => {
      const response = await request.forward();
      return { ...response, body: response.body.replace("the original", "something else") };
    };
    const { endpoint } = await startStubServer(corruptResponse, local.endpoint);
    const queue = connect({ endpoint }).queue("jobs", { format: "text" });
    const worker = startTestWorker(queue, () => {}, { deadLetter, maxReceives: 1, stopAfter: { jobs: 1 } });
    await worker.done;
    expect(worker.emitted.failed).toMatchObject([{ error: { code: "ChecksumMismatch" } }]);
    expect(getLedgerEntries("sent", "jobs-dead")).toEqual([]);
    expect(getLedgerEntries("deleted")).toEqual([]);
  });

  test("a PermanentError follows the redrive policy to a new target", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["before"], { deadLetter: true });
    const { arn } = await (await seedQueue([], { name: "other-dead" })).describe();
    const worker = startTestWorker(queue, failPermanently);
    await waitForEvent(worker, "deadLettered").then(() => clock.advanceSeconds(2));
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn, maxReceiveCount: 10 });
    await queue.queueClient.call("SetQueueAttributes", { Attributes: { RedrivePolicy } });
    await Promise.all([waitForEvent(worker, "deadLettered"), queue.send("after")]);
    expect(getBodies(getLedgerEntries("sent", "jobs-dead"))).toEqual(["before"]);
    expect(getBodies(getLedgerEntries("sent", "other-dead"))).toEqual(["after"]);
  });
});

describe("failed requests", () => {
  test("renewal retries speed up near expiry, so the lease survives an outage that ends just before it", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    local.setFaults({ serverError: 1, actions: RENEWAL_ACTIONS });
    const worker = startTestWorker(queue, () => clock.advanceSeconds(60), { stopAfter: { jobs: 1 } });
    await clock.advanceSeconds(29.5);
    local.setFaults({});
    expect(await worker.done).toMatchObject({ succeeded: 1, leasesLost: 0 });
  });

  test("a rejected release is retried, even if its batch included an expired lease", async () => {
    const { seedQueue, connect, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["lapses"]);
    let changeCount = 0;
    const { endpoint } = await startStubServer(
      (request) =>
        RENEWAL_ACTIONS.includes(request.action) && ++changeCount === 1
          ? failEntries(request, () => true)
          : request.forward(),
      local.endpoint,
    );
    const failure = clock.advanceSeconds(8).then(() => Promise.reject(new Error("no")));
    const options = { concurrency: 2, backoff: () => 100, stopAfter: { jobs: 2 } };
    const worker = startTestWorker(connect({ endpoint }).queue("jobs", { format: "text" }), () => failure, options);
    // Both releases are now queued in one batch. The leases expire at 30 s and 35 s.
    worker.on("failed", ({ job }) => job.text === "holds" && clock.blockEventLoop(24));
    await clock.advanceSeconds(5);
    await queue.send("holds");
    await worker.done;
    expect(getLedgerEntries("visibilityChanged")).toMatchObject([{ body: "holds", seconds: 100 }]);
  });

  test("a release that a stop abandons does not count as undeleted", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue(["job"], { visibilitySeconds: 300 });
    local.setFaults({ throttle: 1, actions: RENEWAL_ACTIONS });
    const worker = startTestWorker(queue, failPermanently, { stopAfter: { jobs: 1 } });
    expect(await worker.done).toMatchObject({ failed: 1, undeleted: 0 });
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(30);
  });
});
