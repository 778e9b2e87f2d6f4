import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Agent } from "undici";
import { expect, inject, onTestFinished } from "vitest";
import { Sqs, startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { enqueueBacklog } from "./backlog.js";
import { createVirtualClock } from "./virtual-clock.js";

export const TEST_CREDENTIALS = { accessKeyId: "AKIAWORLDWORLDWORLD1", secretAccessKey: "world-secret-key" };

/** The receive tests run twice: against the strongly consistent server, and with `realistic: true`. */
export const IS_REALISTIC = inject("realistic") ?? false;

/** Matches a time in ms. With `realistic`, latency and false empty responses can add up to `toleranceMs`. */
export const matchApproximateMs = (ms, toleranceMs = 2500) =>
  IS_REALISTIC ? expect.toSatisfy((actual) => actual >= ms - 50 && actual <= ms + toleranceMs) : ms;

/** From this many bodies, `seedQueue` makes no request to send them. */
const MIN_BACKLOG_COUNT = 30;

const servers = new WeakMap();

/** Returns the exact depth of `queue`, which `stats()` may report late. */
export const getActualDepth = (queue) => servers.get(queue.queueClient.client.clock).depth(queue.name);

/** Starts a local server with a ledger, and a client, on one virtual clock. Both are closed when the test ends. */
export async function createTestEnvironment(serverOptions = {}, clientOptions = {}, registerCleanup = onTestFinished) {
  const clock = createVirtualClock(registerCleanup);
  const local = await startLocalSqs({ clock, ledger: true, realistic: IS_REALISTIC, ...serverOptions });
  servers.set(clock, local);
  const workers = [];
  const clients = [];
  const closeClients = async () => {
    local.setFaults({});
    await Promise.all(workers.map((worker) => worker.stop({ graceSeconds: 0 })));
    await Promise.all(clients.splice(0).map((sqs) => sqs.close()));
  };
  registerCleanup(async () => {
    await closeClients();
    await local.close();
  });
  const connect = (options = {}) => {
    clients.push(
      new Sqs({ endpoint: local.endpoint, credentials: TEST_CREDENTIALS, clock, ...clientOptions, ...options }),
    );
    return clients.at(-1);
  };
  const sqs = connect();

  return {
    clock,
    local,
    sqs,
    connect,
    /** Returns the ledger entries for `event` in `queue`, or by default in all but the dead-letter queues. */
    getLedgerEntries: (event, queue) =>
      local.ledger.filter(
        (entry) => entry.event === event && (queue ? entry.queue === queue : !/dead/.test(entry.queue)),
      ),
    getRequestCount: (action) => local.counts().requests[action] ?? 0,
    /** Creates a queue that contains `bodies`. On FIFO, the first character of a body is its group id. */
    async seedQueue(bodies, { name = "jobs", ...settings } = {}) {
      const queue = await sqs.createQueue(name, { format: "text", ...settings });
      const getGroupId = (body) => (queue.isFifo ? body[0] : undefined);
      const isBacklog = bodies.length >= MIN_BACKLOG_COUNT && !settings.format && !settings.largeBodies;
      if (isBacklog) enqueueBacklog(local, name, bodies, getGroupId);
      else await queue.sendAll(bodies, { each: (body) => ({ groupId: getGroupId(body) }) });
      return queue;
    },
    /** Starts a worker whose events are recorded in `worker.emitted`, each with its `atMs`. */
    startTestWorker(queue, handler, options, start = startWorker) {
      // Use the default for AWS: on an http: endpoint, `idleWaitSeconds` defaults to a shorter time.
      const worker = start(queue, handler, { idleWaitSeconds: 20, ...options });
      worker.emitted = {};
      for (const name of ["started", "succeeded", "failed", "deadLettered", "leaseLost", "busy", "idle", "error"]) {
        worker.emitted[name] = [];
        worker.on(name, (event) => {
          worker.emitted[name].push(event instanceof Error ? event : { ...event, atMs: clock.monotonicMs() });
        });
      }
      workers.push(worker);
      return worker;
    },
  };
}

/** Resolves to the `count`th event `name` that `worker` emits after this call. */
export function waitForEvent(worker, name, count = 1) {
  return new Promise((resolve) => {
    let remainingCount = count;
    worker.on(name, (event) => --remainingCount === 0 && resolve(event));
  });
}

/** Resolves when the job's signal is aborted. */
export async function waitForAbort({ signal }) {
  if (!signal.aborted) await once(signal, "abort");
}

export const createBodies = (count, prefix = "job") => Array.from({ length: count }, (_, index) => `${prefix}${index}`);
export const getBodies = (entries) => entries.map((entry) => entry.body ?? entry.job.text);
export const EMPTY_STATS = { visible: 0, inFlight: 0, delayed: 0 };

/**
 * Starts a stub server on loopback. `respond` receives each request and resolves to `{ status, headers, body }`. With
 * an `upstream`, `request.forward()` resolves to that server's response.
 */
export async function startStubServer(respond, upstream, host = "127.0.0.1") {
  const agent = new Agent();
  const receivedRequests = [];
  const server = createServer(async (incoming, response) => {
    const { method, url: path, headers, socket } = incoming;
    const body = await text(incoming);
    const action = headers["x-amz-target"]?.split(".")[1] ?? new URLSearchParams(body).get("Action");
    const forward = async (forwardedBody = body) => {
      const { connection, "content-length": length, ...forwardedHeaders } = headers;
      const result = await agent.request({
        origin: upstream,
        path,
        method,
        headers: forwardedHeaders,
        body: forwardedBody,
      });
      return { status: result.statusCode, headers: { date: result.headers.date }, body: await result.body.text() };
    };
    const request = { method, path, headers, body, action, socket, forward, index: receivedRequests.length };
    receivedRequests.push(request);
    const result = await Promise.resolve(respond(request)).catch((error) => {
      if (error.code !== "UND_ERR_DESTROYED") throw error;
    });
    if (!result) return;
    response.writeHead(result.status ?? 200, result.headers);
    response.end(typeof result.body === "object" ? JSON.stringify(result.body) : result.body);
  });
  await once(server.listen(0, host), "listening");
  onTestFinished(async () => {
    server.close();
    server.closeAllConnections();
    await agent.destroy();
  });
  return { endpoint: `http://${host}:${server.address().port}`, receivedRequests, server };
}

export const createErrorResponse = (code, status = 400, message = "rejected") => ({
  status,
  body: { __type: `com.amazonaws.sqs#${code}`, message },
});

/** Forwards a batch without the entries that match `shouldFail`, and reports those as failed. */
export async function failEntries(request, shouldFail, failure = { Code: "InternalError", SenderFault: false }) {
  const { Entries, ...rest } = JSON.parse(request.body);
  const failedEntries = Entries.filter(shouldFail);
  const forwardedEntries = Entries.filter((entry) => !failedEntries.includes(entry));
  const result =
    forwardedEntries.length > 0
      ? await request.forward(JSON.stringify({ ...rest, Entries: forwardedEntries }))
      : { body: "{}" };
  return {
    ...result,
    body: { ...JSON.parse(result.body), Failed: failedEntries.map(({ Id }) => ({ Id, ...failure })) },
  };
}

/** A Standard Schema that accepts a value unless `validate(value)` throws or returns `false`. */
export function createSchema(validate) {
  const validateValue = async (value) =>
    (await validate(value)) === false ? { issues: [{ message: "no" }] } : { value };
  return { "~standard": { version: 1, vendor: "test", validate: validateValue } };
}
