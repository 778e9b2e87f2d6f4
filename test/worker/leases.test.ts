import { describe, expect, test } from "vitest";
import { RetryAfter } from "../../src/index.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  failEntries,
  getActualDepth,
  getBodies,
  matchApproximateMs,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const HEARTBEAT_ACTIONS = ["ChangeMessageVisibilityBatch"];
const DELETE_ACTIONS = ["DeleteMessageBatch"];

describe("heartbeats", () => {
  test("jobs several times longer than the visibility timeout run once, and renewals share batches", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries, getRequestCount } = await createTestEnvironment({
      latencyMs: 10,
    });
    const queue = await seedQueue(createBodies(20));
    const worker = startTestWorker(queue, () => clock.advanceSeconds(200), { concurrency: 20 });
    await waitForEvent(worker, "started", 20);
    const otherWorker = startTestWorker(queue, () => {});
    await clock.advanceSeconds(400);
    expect(getLedgerEntries("received")).toHaveLength(20);
    expect(getLedgerEntries("deleted")).toHaveLength(20);
    expect(otherWorker.emitted.started).toEqual([]);
    expect(getLedgerEntries("visibilityChanged").length / getRequestCount("ChangeMessageVisibilityBatch")).toBe(10);
    expect(getLedgerEntries("visibilityChanged").at(-1).atMs).toBeLessThan(getLedgerEntries("deleted")[0].atMs);
  });

  test("a lease is renewed after a third of its duration, and grows to half the job's age, up to 15 minutes", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    await startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(7200), { stopAfter: { jobs: 1 } }).done;
    let previousEntry = getLedgerEntries("received")[0];
    for (const renewal of getLedgerEntries("visibilityChanged")) {
      expect(Math.abs(renewal.atMs - previousEntry.atMs - (previousEntry.seconds * 1000) / 3)).toBeLessThan(50);
      const ageMs = renewal.atMs - getLedgerEntries("received")[0].atMs;
      expect(Math.abs(renewal.seconds - Math.min(900, Math.max(30, ageMs / 2000)))).toBeLessThan(1.1);
      previousEntry = renewal;
    }
    expect(previousEntry.seconds).toBe(900);
  });

  test("a 5-minute outage does not abort a 1-hour job", async () => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(3600), {
      stopAfter: { jobs: 1 },
    });
    await clock.advanceSeconds(2000);
    local.setFaults({ drop: 0.5, serverError: 0.5 });
    await clock.advanceSeconds(300);
    local.setFaults({});
    expect(await worker.done).toMatchObject({ succeeded: 1, leasesLost: 0 });
    expect(getLedgerEntries("received")).toHaveLength(1);
  });

  test("a queue with a visibility timeout of 0 uses a 30 s lease", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
    await startTestWorker(await seedQueue(["job"], { visibilitySeconds: 0 }), () => {}, { stopAfter: { jobs: 1 } })
      .done;
    expect(getLedgerEntries("received")).toMatchObject([{ seconds: 30 }]);
  });

  test.each([
    ["delete", () => {}, ["visibilityChanged:30", "deleted:undefined"]],
    ["retry delay", () => Promise.reject(new Error("no")), ["visibilityChanged:30", "visibilityChanged:500"]],
  ])("a slow heartbeat is never applied after the %s", async (_, finishJob, expected) => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue(["1"]);
    const { endpoint } = await startStubServer(async (request) => {
      if (request.action === HEARTBEAT_ACTIONS[0] && JSON.parse(request.body).Entries[0].VisibilityTimeout === 30)
        await clock.advanceSeconds(5);
      return request.forward();
    }, local.endpoint);
    const options = { backoff: () => 500, stopAfter: { jobs: 1 } };
    await startTestWorker(connect({ endpoint }).queue("jobs"), () => clock.advanceSeconds(11).then(finishJob), options)
      .done;
    expect(local.ledger.slice(2).map(({ event, seconds }) => `${event}:${seconds}`)).toEqual(expected);
    expect(local.ledger[2].atMs).toEqual(matchApproximateMs(15_000));
  });

  test("a renewed lease is measured from the request, not from the response", async () => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue(["1"]);
    const { endpoint } = await startStubServer(async (request) => {
      const response = await request.forward();
      if (request.action === HEARTBEAT_ACTIONS[0] && response.status === 200) {
        local.setFaults({ serverError: 1, actions: HEARTBEAT_ACTIONS });
        await clock.advanceSeconds(6);
      }
      return response;
    }, local.endpoint);
    await waitForEvent(startTestWorker(connect({ endpoint }).queue("jobs"), waitForAbort), "leaseLost");
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(40_000));
  });

  test("handlers that never yield do not starve the heartbeats", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    let startedCount = 0;
    const handler = () => ++startedCount > 50 && clock.blockEventLoop(4);
    const worker = startTestWorker(await seedQueue(createBodies(80)), handler, {
      concurrency: 2,
      stopAfter: { jobs: 80 },
    });
    expect(await worker.done).toMatchObject({ succeeded: 80, leasesLost: 0 });
    expect(getLedgerEntries("deleted")).toHaveLength(80);
  });
});

describe("deletes", () => {
  test.each([
    ["500s for 5 s", { serverError: 1 }, 5],
    ["failed entries for 5 s", { failEntry: 1 }, 5],
    ["hangs for a minute", { hang: 1 }, 60],
    ["throttling for 20 minutes", { throttle: 1 }, 1200],
  ])("%s cause no duplicate", async (_, faults, seconds) => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(15), { visibilitySeconds: 4 });
    local.setFaults({ ...faults, actions: DELETE_ACTIONS });
    const worker = startTestWorker(queue, () => {}, { concurrency: 5 });
    await clock.advanceSeconds(seconds);
    local.setFaults({});
    await clock.advanceSeconds(60);
    expect(getLedgerEntries("received")).toHaveLength(15);
    expect(getLedgerEntries("deleted")).toHaveLength(15);
    expect(worker.stats()).toMatchObject({ succeeded: 15, undeleted: 0, leasesLost: 0 });
  });

  test("a delete that is rejected with an unknown error code is reported", async () => {
    const { seedQueue, connect, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    await seedQueue(["1"]);
    const shouldReject = ({ action }) => action === DELETE_ACTIONS[0] && clock.monotonicMs() < 60_000;
    const rejectEntries = (request) => failEntries(request, () => true, { Code: "Odd", SenderFault: true });
    const { endpoint } = await startStubServer(
      (request) => (shouldReject(request) ? rejectEntries(request) : request.forward()),
      local.endpoint,
    );
    const worker = startTestWorker(connect({ endpoint }).queue("jobs"), () => {});
    await clock.advanceSeconds(100);
    expect(worker.emitted.error[0]?.code).toBe("Odd");
    expect(getLedgerEntries("received")).toHaveLength(1);
    expect(getLedgerEntries("deleted")).toHaveLength(1);
  });

  test("while deletes fail, backpressure bounds the number of undeleted jobs", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment({ ledger: false });
    const queue = await seedQueue(createBodies(4000));
    local.setFaults({ serverError: 1, actions: DELETE_ACTIONS });
    const worker = startTestWorker(queue, () => {}, { concurrency: 10 });
    await clock.advanceSeconds(3);
    expect(worker.stats().succeeded).toBeLessThan(3300);
    expect(worker.health()).toMatchObject({ ok: false, status: "cannotPoll" });
  });

  test("any return value of a handler is a success", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(4));
    const results = [undefined, false, null, new Error("returned")];
    await startTestWorker(queue, () => results.pop(), { stopAfter: { jobs: 4 } }).done;
    expect(getActualDepth(queue)).toEqual(EMPTY_STATS);
  });
});

describe("releases", () => {
  test.each([0, 1])(
    "a release of %i s whose response is lost does not make the message visible while another consumer holds it",
    async (seconds) => {
      const { seedQueue, connect, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
      const queue = await seedQueue(["1"]);
      let changeCount = 0;
      const { endpoint } = await startStubServer(async (request) => {
        const response = await request.forward();
        return request.action === HEARTBEAT_ACTIONS[0] && ++changeCount === 1 ? undefined : response;
      }, local.endpoint);
      const options = { backoff: () => seconds, stopAfter: { jobs: 1 } };
      await waitForEvent(
        startTestWorker(connect({ endpoint }).queue("jobs"), () => Promise.reject("no"), options),
        "failed",
      );
      startTestWorker(queue, () => clock.advanceSeconds(60), { concurrency: 2 });
      await clock.advanceSeconds(100);
      expect(getLedgerEntries("received")).toHaveLength(2);
    },
  );

  test.each([
    ["was rejected", "jobs", { throttle: 1 }, 0],
    ["has an unexpired delay", "jobs", { serverError: 1 }, 500],
    ["cannot affect another FIFO consumer", "jobs.fifo", { serverError: 1 }, 0],
  ])("a release that %s is retried", async (_, name, faults, seconds) => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["job"], { name });
    local.setFaults({ ...faults, actions: HEARTBEAT_ACTIONS });
    const worker = startTestWorker(queue, () => Promise.reject("no"), {
      backoff: () => seconds,
      stopAfter: { jobs: 1 },
    });
    await clock.advanceSeconds(2);
    local.setFaults({});
    await worker.done;
    expect(getLedgerEntries("visibilityChanged")).toMatchObject([{ seconds }]);
  });
});

describe("aborts", () => {
  test("a lost lease aborts the job with the cause, and does not change the visibility timeout", async () => {
    const { seedQueue, startTestWorker, clock, local, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    local.setFaults({ serverError: 1, actions: HEARTBEAT_ACTIONS });
    const worker = startTestWorker(queue, waitForAbort, { stopAfter: { jobs: 1 } });
    const { error } = await waitForEvent(worker, "leaseLost");
    local.setFaults({});
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(30_000));
    expect(error.code).toBe("LeaseLost");
    expect(error.cause.status).toBe(500);
    expect(await worker.done).toMatchObject({ succeeded: 0, failed: 1, leasesLost: 1 });
    expect(worker.emitted.started[0].job.signal.reason).toEqual(error);
    expect(getLedgerEntries("visibilityChanged")).toEqual([]);
    expect(getLedgerEntries("deleted")).toEqual([]);
  });

  test("a blocked event loop is reported as EventLoopBlocked", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), (job) => {
      if (job.receiveCount === 1) clock.blockEventLoop(45);
      return waitForAbort(job);
    });
    expect((await waitForEvent(worker, "leaseLost")).error).toMatchObject({
      code: "EventLoopBlocked",
      message: expect.stringMatching(/event loop was blocked.*isolated/),
    });
  });

  test("a message received after its lease expired does not run, and is reported as LeaseLost", async () => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    await seedQueue(["1"], { visibilitySeconds: 5 });
    const { endpoint } = await startStubServer(async (request) => {
      const response = await request.forward();
      if (request.action === "ReceiveMessage" && clock.monotonicMs() < 1000) await clock.advanceSeconds(12);
      return response;
    }, local.endpoint);
    const worker = startTestWorker(connect({ endpoint }).queue("jobs"), () => {}, { stopAfter: { jobs: 1 } });
    await worker.done;
    expect(worker.emitted).toMatchObject({
      leaseLost: [{ error: { code: "LeaseLost" } }],
      started: [{ job: { receiveCount: 2 } }],
    });
  });

  test("deleting the message aborts its job", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const worker = startTestWorker(queue, (job) => queue.delete(job).then(() => waitForAbort(job)));
    expect((await waitForEvent(worker, "leaseLost")).error.code).toBe("LeaseLost");
  });

  test.each([30, 43_200])(
    "with %i s of visibility, the 12-hour cap aborts the job and no renewal is rejected",
    async (visibilitySeconds) => {
      const { seedQueue, startTestWorker, clock, getLedgerEntries, getRequestCount } = await createTestEnvironment();
      const worker = startTestWorker(await seedQueue(["job"]), waitForAbort, {
        visibilitySeconds,
        stopAfter: { jobs: 1 },
      });
      expect((await waitForEvent(worker, "leaseLost")).error.code).toBe("LeaseCap");
      expect(Math.round(clock.monotonicMs() / 60_000)).toBe(720);
      expect(getLedgerEntries("visibilityChanged")).toHaveLength(getRequestCount("ChangeMessageVisibilityBatch"));
    },
  );

  test("a retry delay is clamped to the remainder of the 12-hour cap", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const handler = () => clock.advanceSeconds(43_000).then(() => Promise.reject(new Error("late")));
    await startTestWorker(await seedQueue(["job"]), handler, { backoff: () => 900, stopAfter: { jobs: 1 } }).done;
    expect(getLedgerEntries("visibilityChanged").at(-1)).toMatchObject({
      atMs: matchApproximateMs(43_000_000),
      seconds: expect.toBeOneOf([184, 185]),
    });
  });

  test("the maximum RetryAfter reports the clamped delay", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment({ latencyMs: 700 });
    const worker = startTestWorker(await seedQueue(["job"]), () => Promise.reject(new RetryAfter(43_200)), {
      stopAfter: { jobs: 1 },
    });
    await worker.done;
    const [{ seconds }] = getLedgerEntries("visibilityChanged");
    expect(seconds).toBeGreaterThan(43_170);
    expect(worker.emitted.failed).toMatchObject([{ retryInSeconds: seconds, next: `Next attempt in ${seconds} s.` }]);
  });

  test("after a timeout, only a handler that never read the signal can succeed", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const handler = (job) => (job.body === "listens" ? waitForAbort(job) : clock.advanceSeconds(8));
    const worker = startTestWorker(await seedQueue(["listens", "deaf"]), handler, {
      timeoutSeconds: 5,
      stopAfter: { jobs: 2 },
    });
    await worker.done;
    expect(worker.emitted.failed).toMatchObject([
      { job: { body: "listens" }, error: { code: "Timeout" }, durationMs: 5000 },
    ]);
    expect(getBodies(getLedgerEntries("deleted"))).toEqual(["deaf"]);
  });

  test("an aborted job keeps its slot and lease until the handler returns, and health reports it as stuck", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const handler = (job) => waitForAbort(job).then(() => clock.advanceSeconds(100));
    const worker = startTestWorker(await seedQueue(createBodies(2)), handler, { timeoutSeconds: 5 });
    await clock.advanceSeconds(100);
    expect(worker.health()).toMatchObject({ ok: false, status: "stuck", stuckJobs: 1 });
    expect(worker.emitted.error).toMatchObject([{ message: expect.stringContaining("keeps its slot") }]);
    expect(getLedgerEntries("received")).toHaveLength(1);
    expect(worker.emitted.failed).toEqual([]);
    await waitForEvent(worker, "failed");
    expect(worker.health().stuckJobs).toBe(0);
  });
});
