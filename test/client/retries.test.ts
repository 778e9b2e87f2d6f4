import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { Sqs } from "../../src/index.js";
import { stubEnvFile } from "../support/aws-files.js";
import {
  createErrorResponse,
  createTestEnvironment,
  EMPTY_STATS,
  startStubServer,
  TEST_CREDENTIALS,
} from "../support/test-environment.js";
import { createVirtualClock } from "../support/virtual-clock.js";

const OK_RESPONSE = { body: {} };

async function createStubClient(respond, options = {}) {
  const clock = createVirtualClock();
  const requestTimes = [];
  const server = await startStubServer((request) => {
    requestTimes.push(clock.monotonicMs());
    return respond(request);
  });
  const sqs = new Sqs({ endpoint: server.endpoint, clock, ...options });
  onTestFinished(() => sqs.close());
  return {
    ...server,
    sqs,
    clock,
    requestTimes,
    getDelays: () => requestTimes.slice(1).map((time, index) => time - requestTimes[index]),
  };
}

test("retry delays double up to the cap, with jitter, and attempts end at the limit", async () => {
  const { sqs, getDelays, receivedRequests } = await createStubClient(
    () => createErrorResponse("InternalFailure", 500),
    {
      retry: { maxAttempts: 7, baseMs: 1000, capMs: 8000 },
    },
  );
  await expect(sqs.listQueues()).rejects.toMatchObject({ code: "InternalFailure", status: 500, attempts: 7 });

  for (const [index, maxDelayMs] of [1000, 2000, 4000, 8000, 8000, 8000].entries()) {
    expect(getDelays()[index]).toBeGreaterThanOrEqual(maxDelayMs / 2);
    expect(getDelays()[index]).toBeLessThanOrEqual(maxDelayMs);
  }
  expect(new Set(getDelays().slice(3)).size).toBe(3);
  expect(new Set(receivedRequests.slice(1).map(({ headers }) => headers.authorization)).size).toBe(6);
});

test.each([
  ["RequestThrottled", 403],
  ["RequestThrottledException", 400],
  ["Throttling", 400],
  ["ThrottlingException", 400],
  ["ThrottledException", 400],
  ["TooManyRequestsException", 400],
  ["RequestLimitExceeded", 400],
  ["KmsThrottled", 400],
  ["KMS.ThrottlingException", 400],
  ["Anything", 429],
])("%s is retried, after a longer delay", async (code, status) => {
  const { sqs, getDelays } = await createStubClient(({ index }) =>
    index === 0 ? createErrorResponse(code, status) : OK_RESPONSE,
  );
  await sqs.listQueues();
  expect(getDelays()[0]).toBeGreaterThanOrEqual(250);
});

test("the server's Retry-After is honoured", async () => {
  const { sqs, getDelays } = await createStubClient(({ index }) =>
    index === 0 ? { status: 503, headers: { "retry-after": "3" } } : OK_RESPONSE,
  );
  await sqs.listQueues();
  expect(getDelays()).toEqual([3000]);
});

test("a request that hangs times out, has its socket closed, and is retried", async () => {
  const { sqs, receivedRequests, getDelays } = await createStubClient(
    ({ index }) => (index === 0 ? undefined : OK_RESPONSE),
    {
      timeoutMs: 2000,
    },
  );
  await sqs.listQueues();
  expect(Math.floor(getDelays()[0] / 1000)).toBe(2);
  expect(receivedRequests[0].socket.destroyed).toBe(true);
});

test("an abort in the delay between attempts is reported as an abort", async () => {
  const { sqs, endpoint, clock } = await createStubClient(() => createErrorResponse("InternalFailure", 500), {
    retry: { baseMs: 10_000 },
  });
  const controller = new AbortController();
  clock.after(1000, () => controller.abort());
  await expect(sqs.queue(`${endpoint}/1/q`).receive({ signal: controller.signal })).rejects.toMatchObject({
    code: "Aborted",
    attempts: 1,
    maybeApplied: true,
    cause: { code: "InternalFailure" },
  });
});

test("a closed keep-alive socket is replaced", async () => {
  const { sqs, receivedRequests } = await createStubClient(({ index, socket }) =>
    index === 1 ? void socket.destroy() : OK_RESPONSE,
  );
  await sqs.listQueues();
  expect(await sqs.listQueues()).toEqual([]);
  expect(receivedRequests).toHaveLength(3);
});

test("maybeApplied is true only if the request was sent", async () => {
  const { sqs, connect, local } = await createTestEnvironment({}, { retry: { maxAttempts: 2 } });
  const queue = await sqs.createQueue("q");
  local.setFaults({ drop: 1 });
  await expect(queue.send(1)).rejects.toMatchObject({ maybeApplied: true, attempts: 2 });
  const unreachableQueue = connect({ endpoint: "http://127.0.0.1:1" }).queue(await queue.url());
  await expect(unreachableQueue.send(1)).rejects.toMatchObject({
    code: "ECONNREFUSED",
    maybeApplied: false,
    attempts: 2,
  });
});

test("with an empty token bucket, retries are limited to 10 per second in total", async () => {
  const { sqs, requestTimes } = await createStubClient(() => createErrorResponse("ServiceUnavailable", 503));
  await Promise.allSettled(Array.from({ length: 100 }, () => sqs.listQueues()));
  const countRetriesWithin = (ms) => requestTimes.filter((time) => time <= ms).length - 100;
  expect(countRetriesWithin(5000)).toBeGreaterThan(100);
  expect(countRetriesWithin(5000)).toBeLessThanOrEqual(150);
});

test.each([
  ["the profile's max_attempts", undefined, {}, 2],
  ["AWS_MAX_ATTEMPTS before the profile", "3", {}, 3],
  ["the option before both", "3", { maxAttempts: 4 }, 4],
])("the attempts are limited by %s", async (_, variable, retry, attempts) => {
  stubEnvFile("AWS_CONFIG_FILE", "[default]\nmax_attempts = 2\n");
  vi.stubEnv("AWS_MAX_ATTEMPTS", variable);
  const { sqs } = await createStubClient(() => ({ status: 500 }), { retry });
  await expect(sqs.listQueues()).rejects.toMatchObject({ attempts });
});

test("an invalid max_attempts is rejected", () => {
  stubEnvFile("AWS_CONFIG_FILE", "[default]\nmax_attempts = 0\n");
  expect(() => new Sqs()).toThrow("(or max_attempts) must be an integer from 1 to 1000, got 0");
});

test("long polls do not block a delete", async () => {
  const { sqs, clock } = await createTestEnvironment();
  const [busyQueue, emptyQueue] = [await sqs.createQueue("busy"), await sqs.createQueue("quiet")];
  await busyQueue.send(1);
  const [message] = await busyQueue.receive();
  const polls = Promise.all(Array.from({ length: 120 }, () => emptyQueue.receive()));
  await clock.advanceSeconds(1);
  await busyQueue.delete(message);
  expect(clock.monotonicMs()).toBe(1000);
  expect(await busyQueue.stats()).toEqual(EMPTY_STATS);
  await polls;
});

test.each([
  ["the canonical string", ({ headers }) => `Mismatch.\nThe Canonical String was\n${JSON.stringify(headers)}`],
  ["the headers", ({ headers }) => encodeURIComponent(JSON.stringify(headers))],
  ["the bare token", ({ headers }) => `\u001b[2Jbad token ${headers["x-amz-security-token"]}`],
])("an error that quotes %s contains no secret and no control character", async (_, formatMessage) => {
  const credentials = { ...TEST_CREDENTIALS, sessionToken: "session/token+secret==" };
  const { sqs } = await createStubClient(
    (request) => createErrorResponse("InvalidSignatureException", 403, formatMessage(request)),
    {
      credentials,
    },
  );
  const error = await sqs.listQueues().catch((thrown) => thrown);
  expect(error.code).toBe("InvalidSignatureException");
  expect(inspect([error, sqs, sqs.queue("q")], { depth: 20 })).not.toMatch(/secret==|secret%3D|world-secret|AKIAWORLD/);
  expect(error.message).not.toContain("\u001b");
});

test.each([
  [{ retry: { maxAttempts: 0 } }, "retry.maxAttempts must be an integer from 1 to 1000, got 0"],
  [{ protocol: "xml" }, "protocol must be one of json, query, got 'xml'"],
  [{ endpoint: "localhost:9324" }, "must be a URL that starts with http"],
  [{ region: "evil.example/" }, "region must be a name such as us-east-1"],
  [null, "Expected an object of Sqs options, got null"],
  [{ timeout: 5 }, "Unknown Sqs option 'timeout'"],
])("the option %j is rejected", (options, message) => {
  expect(() => new Sqs(options)).toThrow(message);
});
