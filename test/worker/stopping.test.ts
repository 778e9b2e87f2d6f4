import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Agent } from "undici";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { idempotent, memoryStore } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import "../../src/worker/shutdown/ec2.js";
import { startMetadataStub } from "../support/metadata.js";
import {
  createBodies,
  createTestEnvironment,
  EMPTY_STATS,
  getActualDepth,
  getBodies,
  matchApproximateMs,
  startStubServer,
  waitForAbort,
  waitForEvent,
} from "../support/test-environment.js";

const noop = () => {};
const waitForever = () => new Promise(noop);

describe("stop", () => {
  test("during a job, it waits for the job and its delete, and starts no new job", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(5));
    const worker = startTestWorker(queue, () => clock.advanceSeconds(100), { concurrency: 2 });
    await waitForEvent(worker, "started", 2);
    const stopPromise = worker.stop();
    expect(worker.health().status).toBe("stopping");
    expect(await stopPromise).toMatchObject({ succeeded: 2, running: 0, undeleted: 0, abandoned: 0, reason: "stop" });
    expect(clock.getPendingTimerCount()).toBe(0);
    expect(await worker.done).toEqual(await stopPromise);
    expect(await worker.stop()).toEqual(await stopPromise);
    expect(getLedgerEntries("received")).toHaveLength(2);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 3 });
  });

  test("a message that an open poll returns after the call is released, not run or copied", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue([]);
    const worker = startTestWorker(queue, noop);
    await clock.advanceSeconds(40);
    const stopPromise = worker.stop();
    await clock.advanceSeconds(5);
    await queue.send("late");
    expect(await stopPromise).toMatchObject({ succeeded: 0, released: 1 });
    expect(getLedgerEntries("sent")).toHaveLength(1);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
  });

  test("buffered messages are released only after the worker's open polls have ended", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const queue = await seedQueue(createBodies(60));
    let startedCount = 0;
    const worker = startTestWorker(queue, () => clock.advanceSeconds(++startedCount > 50 ? 3 : 0.001), {
      concurrency: 2,
    });
    await waitForEvent(worker, "started", 52);
    expect(await worker.stop()).toMatchObject({ succeeded: 52, released: 8 });
    expect(getLedgerEntries("received")).toHaveLength(60);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 8 });
  });

  test("a message on its last receive is run, not released", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue([], { deadLetter: true, maxReceives: 1 });
    const worker = startTestWorker(queue, noop);
    await clock.advanceSeconds(40);
    const stopPromise = worker.stop();
    await queue.send("last");
    expect(await stopPromise).toMatchObject({ succeeded: 1, released: 0 });
  });

  test("after the grace period, jobs are aborted and released, and the worker's aborted poll cannot receive them", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const worker = startTestWorker(queue, waitForAbort, { concurrency: 2 });
    await clock.advanceSeconds(35);
    void worker.stop({ graceSeconds: 600 });
    expect(await worker.stop({ graceSeconds: 2 })).toMatchObject({
      succeeded: 0,
      failed: 0,
      released: 1,
      abandoned: 0,
    });
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(37_000));
    expect(worker.emitted.started[0].job.signal.reason.code).toBe("Shutdown");
    await clock.advanceSeconds(21);
    expect(getLedgerEntries("received")).toHaveLength(1);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
  });

  test("a handler that ignores the abort is abandoned, and its message is not released", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    const worker = startTestWorker(queue, waitForever);
    await waitForEvent(worker, "started");
    expect(await worker.stop({ graceSeconds: 1 })).toMatchObject({ abandoned: 1, released: 0 });
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(6000));
    expect(clock.getPendingTimerCount()).toBe(0);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, inFlight: 1 });
  });

  test("the grace period applies while a poll waits for credentials", async () => {
    const { seedQueue, connect, startTestWorker, clock } = await createTestEnvironment();
    await seedQueue(["1"]);
    const sqs = connect();
    const worker = startTestWorker(sqs.queue("jobs"), waitForAbort, { concurrency: 2 });
    const { job } = await waitForEvent(worker, "started");
    const { client } = sqs.queue("jobs").queueClient;
    const originalAttempt = client.attempt.bind(client);
    // Simulates a pending credential lookup, which ignores the poll's abort signal.
    client.attempt = (...args) => (args[1] === "ReceiveMessage" ? waitForever() : originalAttempt(...args));
    await clock.advanceSeconds(2);
    expect(await worker.stop({ graceSeconds: 1 })).toMatchObject({ released: 1, abandoned: 0 });
    expect(job.signal.reason.code).toBe("Shutdown");
  });

  test("it does not wait for the initial credentials, and emits no error afterwards", async () => {
    const { connect, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(connect({ credentials: waitForever }).queue("jobs"), noop);
    await clock.advanceSeconds(1);
    await worker.stop();
    expect(clock.monotonicMs()).toBe(1000);
    await clock.advanceSeconds(60);
    expect(worker.emitted.error).toEqual([]);
  });

  test("a message with a pending schema validation is released immediately", async () => {
    const { seedQueue, sqs, startTestWorker, clock } = await createTestEnvironment();
    const queue = await seedQueue(["1"]);
    const worker = startTestWorker(sqs.queue("jobs", { schema: z.number().refine(waitForever) }), noop);
    await clock.advanceSeconds(1);
    expect(await worker.stop({ graceSeconds: 1 })).toMatchObject({ released: 1, failed: 0 });
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(1000));
    expect(clock.getPendingTimerCount()).toBe(0);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 1 });
  });

  test.each([
    [10, { deadLettered: 1, undeleted: 0 }],
    [100, { deadLettered: 0, undeleted: 1 }],
  ])("a dead-letter copy that takes %i s is awaited, or counted as undeleted", async (seconds, counts) => {
    const { seedQueue, connect, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue(["job"]);
    await seedQueue([], { name: "dead" });
    const { endpoint } = await startStubServer(async (request) => {
      if (request.action === "SendMessageBatch") await clock.advanceSeconds(seconds);
      return request.forward();
    }, local.endpoint);
    const sqs = connect({ endpoint, timeoutMs: 200_000 });
    const options = { deadLetter: sqs.queue("dead"), maxReceives: 1, stopAfter: { jobs: 1 } };
    expect(await startTestWorker(queue, () => Promise.reject("no"), options).done).toMatchObject(counts);
    await sqs.close();
  });

  test("failing deletes are retried for 30 s, and counted as undeleted", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(3));
    local.setFaults({ serverError: 1, actions: ["DeleteMessageBatch"] });
    const counts = await startTestWorker(queue, noop, { stopAfter: { jobs: 3 } }).done;
    expect(counts.undeleted).toBe(3);
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(30);
    expect(clock.getPendingTimerCount()).toBe(0);
  });

  test.each([0, 300])("it resolves immediately %i s into an outage", async (seconds) => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue([]);
    local.setFaults({ serverError: 1 });
    const worker = startTestWorker(queue, noop);
    if (seconds) await clock.advanceSeconds(seconds);
    await worker.stop();
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(seconds * 1000, 100));
  });

  test("a paused worker stops, and a stopped one does not resume", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"]), noop);
    worker.pause();
    await clock.advanceSeconds(10);
    await worker.stop();
    worker.resume();
    await clock.advanceSeconds(10);
    expect(worker.stats().requests.receive).toBe(0);
    expect(worker.health()).toEqual({ ok: false, status: "stopped", stuckJobs: 0 });
  });
});

describe("an idle worker", () => {
  test.each([
    [undefined, 2],
    [7, 7],
  ])("with idleWaitSeconds %s on an emulator, polls for and stops within %i s", async (idleWaitSeconds, seconds) => {
    const { seedQueue, startTestWorker, clock, getRequestCount } = await createTestEnvironment({ latencyMs: 0 });
    const worker = startTestWorker(await seedQueue([]), noop, { idleWaitSeconds });
    await clock.advanceSeconds(30.5);
    const initialCount = getRequestCount("ReceiveMessage");
    await clock.advanceSeconds(10 * seconds);
    expect(getRequestCount("ReceiveMessage") - initialCount).toBe(10);
    const stopPromise = worker.stop();
    expect(worker.health().reason).toMatch(/^Waiting for an open poll \(up to \d s\)\.$/);
    await stopPromise;
    expect(clock.monotonicMs()).toBeLessThanOrEqual((30.5 + 11 * seconds) * 1000);
  });

  test("polls for 20 s on any other endpoint", async () => {
    const { connect, startTestWorker, clock, local, seedQueue } = await createTestEnvironment();
    await seedQueue([]);
    const { endpoint, receivedRequests } = await startStubServer((request) => request.forward(), local.endpoint);
    const agent = new Agent();
    onTestFinished(() => agent.destroy());
    const dispatcher = agent.compose(
      (dispatch) => (request, handler) => dispatch({ ...request, origin: endpoint }, handler),
    );
    const sqs = connect({ endpoint: endpoint.replace("http:", "https:"), dispatcher });
    startTestWorker(sqs.queue("jobs"), noop, { idleWaitSeconds: undefined });
    await clock.advanceSeconds(60);
    expect(JSON.parse(receivedRequests.at(-1).body).WaitTimeSeconds).toBe(20);
  });
});

describe("jobs that wait for their idempotency key", () => {
  const key = ({ body }) => body;

  test("while the store is unavailable, are reported by health and released by a stop", async () => {
    vi.spyOn(console, "error").mockImplementation(noop);
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(2));
    const store = { swap: () => Promise.reject(new Error("connection refused")) };
    const idempotentHandler = idempotent(noop, { store, key, clock });
    const worker = startTestWorker(queue, (job) => idempotentHandler({ ...job }), { concurrency: 2 });
    await clock.advanceSeconds(10);
    expect(worker.health()).toMatchObject({
      ok: false,
      status: "cannotRun",
      reason: expect.stringContaining("connection refused"),
    });
    expect(await worker.stop()).toMatchObject({ released: 2, failed: 0, succeeded: 0, abandoned: 0 });
    expect(clock.monotonicMs()).toEqual(matchApproximateMs(10_000));
    expect(getLedgerEntries("deleted")).toEqual([]);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 2 });
  });

  test("while a duplicate is running, are released by a stop that lets the duplicate finish", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const idempotentHandler = idempotent(() => clock.advanceSeconds(100), {
      store: memoryStore({ clock }),
      key,
      clock,
    });
    const worker = startTestWorker(await seedQueue(["same", "same"]), idempotentHandler, { concurrency: 2 });
    await clock.advanceSeconds(10);
    expect(worker.health().status).toBe("working");
    expect(await worker.stop()).toMatchObject({ released: 1, succeeded: 1, failed: 0 });
  });
});

describe("stopAfter", () => {
  test("jobs: the worker receives no more messages than the limit", async () => {
    const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment({ latencyMs: 10 });
    const counts = await startTestWorker(await seedQueue(createBodies(500)), noop, {
      concurrency: 50,
      stopAfter: { jobs: 123 },
    }).done;
    expect(counts.succeeded).toBe(123);
    expect(counts.reason).toBe("jobs");
    expect(getLedgerEntries("received")).toHaveLength(123);
  });

  test("seconds: no poll extends beyond the limit", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const { reason } = await startTestWorker(await seedQueue([]), noop, { stopAfter: { seconds: 100 } }).done;
    expect(reason).toBe("seconds");
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(100);
  });

  test("idleSeconds: counted from the end of the last job", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const options = { concurrency: 2, stopAfter: { idleSeconds: 45 } };
    const { reason } = await startTestWorker(await seedQueue(["job"]), () => clock.advanceSeconds(100), options).done;
    expect(reason).toBe("idleSeconds");
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(145);
  });

  test("idleSeconds: an outage at the start does not count", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment();
    const queue = await seedQueue([]);
    local.setFaults({ serverError: 1 });
    const worker = startTestWorker(queue, noop, { stopAfter: { idleSeconds: 100 } });
    await clock.advanceSeconds(300);
    local.setFaults({});
    await worker.done;
    expect(clock.monotonicMs()).toBeGreaterThanOrEqual(380_000);
  });

  test("idleSeconds: a pause does not count, even for the poll that was open", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue([]), noop, { stopAfter: { idleSeconds: 50 } });
    await clock.advanceSeconds(35);
    worker.pause();
    await clock.advanceSeconds(100);
    expect(worker.health().status).toBe("paused");
  });

  test("memoryMb: checked after each job", async () => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue(createBodies(5));
    expect(await startTestWorker(queue, noop, { stopAfter: { memoryMb: 1 } }).done).toMatchObject({
      reason: "memoryMb",
      succeeded: 1,
    });
    expect(await startTestWorker(queue, noop, { stopAfter: { memoryMb: 1e6, jobs: 4 } }).done).toMatchObject({
      reason: "jobs",
    });
  });
});

describe("stopOnEc2Notice", () => {
  const createTimedHandler = (clock) => (job) =>
    Promise.race([clock.advanceSeconds(Number(job.body)), waitForAbort(job)]);

  test("on a Spot notice, it stops receiving, finishes short jobs and releases the rest before the deadline", async () => {
    const { seedQueue, startTestWorker, clock, getLedgerEntries } = await createTestEnvironment();
    const metadata = await startMetadataStub({ "autoscaling/target-lifecycle-state": "InService" });
    const queue = await seedQueue(["100", "1000", "1"]);
    const worker = startTestWorker(queue, createTimedHandler(clock), { concurrency: 2 }).stopOnEc2Notice();
    await clock.advanceSeconds(31);
    metadata.token = "token-2";
    metadata.items["spot/instance-action"] = { action: "terminate", time: new Date(clock.epochMs() + 120_000) };

    expect(await worker.done).toMatchObject({ reason: "ec2Notice", succeeded: 1, released: 1 });
    expect(Math.round(clock.monotonicMs() / 1000)).toBe(131);
    expect(worker.emitted.error).toEqual([]);
    expect(getBodies(getLedgerEntries("received"))).toEqual(["100", "1000"]);
    expect(getActualDepth(queue)).toEqual({ ...EMPTY_STATS, visible: 2 });
  });

  test("on an Auto Scaling termination, the deadline is terminationSeconds", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const metadata = await startMetadataStub({});
    const worker = startTestWorker(await seedQueue(["500"]), createTimedHandler(clock)).stopOnEc2Notice({
      terminationSeconds: 600,
    });
    await clock.advanceSeconds(12);
    metadata.items["autoscaling/target-lifecycle-state"] = "Terminated";
    expect(await worker.done).toMatchObject({ reason: "ec2Notice", succeeded: 1 });
  });

  test("if the metadata is unavailable, it reports one error and continues", async () => {
    const { seedQueue, startTestWorker, clock } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["60"]), createTimedHandler(clock)).stopOnEc2Notice();
    await waitForEvent(worker, "succeeded");
    expect(worker.emitted.error).toMatchObject([{ message: expect.stringContaining("AWS_EC2_METADATA_DISABLED") }]);
  });
});

describe("stopOnSignals, in a process that must exit without process.exit", () => {
  async function spawnWorkerProcess() {
    const local = await startLocalSqs();
    const queue = await local.sqs.createQueue("jobs");
    await queue.sendAll([1, 2]);
    const env = { ...process.env, AWS_ENDPOINT_URL: local.endpoint };
    const child = spawn(process.execPath, ["test/worker/signal-worker.js"], {
      env,
      stdio: ["pipe", "pipe", "inherit"],
    });
    onTestFinished(() => {
      child.kill("SIGKILL");
      return local.close();
    });
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    return { child, queue, exitPromise: once(child, "exit"), readLine: async () => (await lines.next()).value };
  }

  test("one signal lets the job finish", async () => {
    const { child, queue, exitPromise, readLine } = await spawnWorkerProcess();
    expect(await readLine()).toBe("started");
    child.kill("SIGINT");
    expect(await readLine()).toBe("stopping");
    child.stdin.end();
    expect(JSON.parse(await readLine())).toMatchObject({ reason: "signal", succeeded: 1 });
    expect(await exitPromise).toEqual([0, null]);
    expect(await queue.stats()).toEqual({ ...EMPTY_STATS, visible: 1 });
  });

  test("a second signal aborts the job", async () => {
    const { child, queue, exitPromise, readLine } = await spawnWorkerProcess();
    await readLine();
    child.kill("SIGTERM");
    await readLine();
    child.kill("SIGTERM");
    expect(JSON.parse(await readLine())).toMatchObject({ succeeded: 0, released: 1 });
    expect(await exitPromise).toEqual([0, null]);
    expect(await queue.stats()).toEqual({ ...EMPTY_STATS, visible: 2 });
  });
});
