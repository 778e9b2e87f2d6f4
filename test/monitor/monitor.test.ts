import { once } from "node:events";
import { createServer } from "node:http";
import { register } from "@prometheus-io/client";
import { expect, onTestFinished, test, vi } from "vitest";
import { monitor, PermanentError, RetryAfter, startWorker } from "../../src/index.js";
import { createTestEnvironment, waitForEvent } from "../support/test-environment.js";

async function startServer(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return (path, options) => fetch(`http://127.0.0.1:${server.address().port}${path}`, options);
}

/** Returns the samples by name and label, without the common prefix and the required `queue` label. */
async function scrapeMetrics(fetchPath, queue = "jobs") {
  const response = await fetchPath("/metrics");
  expect(response.headers.get("content-type")).toContain("text/plain; version=0.0.4");
  const lines = (await response.text()).split("\n").filter((line) => /^\w/.test(line));
  const samplePattern = new RegExp(`^sqs_crew_(\\w+)\\{(?:\\w+="([^"]+)",)?queue="${queue}"\\} (\\S+)$`);
  const samples = lines.map((line) => line.match(samplePattern) ?? expect.unreachable(line));
  return Object.fromEntries(
    samples.map(([, name, label, value]) => [label ? `${name} ${label}` : name, Number(value)]),
  );
}

/** Creates a handler that occupies its slot until the test ends. */
function createBlockingHandler() {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  return () => controller.signal.aborted || once(controller.signal, "abort");
}

test("metrics count outcomes and requests, and time the first wait and every attempt", async () => {
  const { clock, seedQueue, startTestWorker, getRequestCount } = await createTestEnvironment();
  vi.spyOn(Date, "now").mockImplementation(clock.epochMs);
  const queue = await seedQueue(["fine", "flaky", "later", "broken"], { deadLetter: true });
  await clock.advanceSeconds(100);
  async function handler({ body, receiveCount }) {
    await clock.advanceSeconds(2);
    if (body === "broken") throw new PermanentError("broken");
    if (body !== "fine" && receiveCount === 1) throw body === "later" ? new RetryAfter(5) : new Error("flaky");
  }
  const worker = startTestWorker(queue, handler, { concurrency: 4, stopAfter: { jobs: 6 } });
  const fetchPath = await startServer(monitor(worker));
  await worker.done;

  const metrics = await scrapeMetrics(fetchPath);
  expect(metrics).toMatchObject({
    "jobs_total succeeded": 3,
    "jobs_total failed": 2,
    "jobs_total postponed": 1,
    "incidents_total dead_lettered": 1,
    "incidents_total lease_lost": 0,
    "requests_total receive": getRequestCount("ReceiveMessage"),
    "requests_total delete": getRequestCount("DeleteMessageBatch"),
    "requests_total change_visibility": getRequestCount("ChangeMessageVisibilityBatch"),
    job_duration_seconds_count: 6,
    "job_duration_seconds_bucket 1": 0,
    "job_duration_seconds_bucket 2.5": 6,
    queue_wait_seconds_count: 4,
    "queue_wait_seconds_bucket 60": 0,
    "queue_wait_seconds_bucket 120": 4,
  });
  expect(await scrapeMetrics(fetchPath)).toEqual(metrics);
});

test("each worker has its own metrics, and the application's registry stays empty", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const busyWorker = startTestWorker(await seedQueue(["a", "b"]), createBlockingHandler(), { concurrency: 3 });
  await waitForEvent(busyWorker, "started", 2);
  const idleWorker = startTestWorker(await seedQueue([], { name: "other" }), createBlockingHandler());
  expect(await scrapeMetrics(await startServer(monitor(busyWorker)))).toMatchObject({
    slots: 3,
    slots_in_use: 2,
    healthy: 1,
  });
  expect(await scrapeMetrics(await startServer(monitor(idleWorker)), "other")).toMatchObject({
    slots: 1,
    slots_in_use: 0,
  });
  expect(register.getMetricsAsArray()).toEqual([]);
});

test("/healthz reports an outage, the recovery and the stop", async () => {
  const { local, seedQueue, startTestWorker } = await createTestEnvironment();
  const queue = await seedQueue(["a"]);
  const worker = startTestWorker(queue, () => {});
  const succeeded = waitForEvent(worker, "succeeded");
  const fetchPath = await startServer(monitor(worker));
  const fetchHealth = () =>
    fetchPath("/healthz?from=probe").then(async (response) => ({
      statusCode: response.status,
      body: await response.json(),
    }));
  await succeeded;
  expect(await fetchHealth()).toEqual({ statusCode: 200, body: { ok: true, status: "idle", stuckJobs: 0 } });

  local.setFaults({ serverError: 1, actions: ["ReceiveMessage"] });
  await waitForEvent(worker, "error");
  expect(await fetchHealth()).toMatchObject({
    statusCode: 503,
    body: { status: "cannotPoll", reason: expect.stringContaining("ReceiveMessage") },
  });
  expect(await scrapeMetrics(fetchPath)).toMatchObject({ healthy: 0 });

  local.setFaults({});
  await Promise.all([waitForEvent(worker, "succeeded"), queue.send("b")]);
  expect(await fetchHealth()).toMatchObject({ statusCode: 200, body: { ok: true } });
  await worker.stop();
  expect(await fetchHealth()).toMatchObject({ statusCode: 503, body: { status: "stopped" } });
});

test("other paths get a 404, or are passed to next", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const listener = monitor(startTestWorker(await seedQueue([]), () => {}));
  const fetchStandalone = await startServer(listener);
  const fetchMounted = await startServer((request, response) =>
    listener(request, response, () => response.end("the app")),
  );
  expect((await fetchStandalone("/metrics/more")).status).toBe(404);
  expect(await (await fetchMounted("/videos")).text()).toBe("the app");
  expect((await fetchMounted("/healthz", { method: "HEAD" })).headers.get("content-type")).toBe("application/json");
});

test("failures are still logged to stderr", async () => {
  const errorSpy = vi.spyOn(console, "error").mockImplementation(() => {});
  const { seedQueue } = await createTestEnvironment();
  const worker = startWorker(await seedQueue(["a"]), () => Promise.reject(new Error("no disk")), {
    stopAfter: { jobs: 1 },
  });
  monitor(worker);
  await worker.done;
  expect(errorSpy).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("no disk"));
});

test("an argument that is not a Worker is rejected", () => {
  expect(() => monitor({})).toThrow("worker must be a Worker");
});
