import { once } from "node:events";
import { inspect } from "node:util";
import { ListQueuesCommand, SQSClient } from "@aws-sdk/client-sqs";
import { expect, onTestFinished, test, vi } from "vitest";
import { Sqs, startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import {
  createBodies,
  createErrorResponse,
  EMPTY_STATS,
  failEntries,
  startStubServer,
  TEST_CREDENTIALS,
} from "../support/test-environment.js";

const CREDENTIALS = { ...TEST_CREDENTIALS, sessionToken: "session-token-secret" };

/** An `SQSClient` whose requests go to `intercept`, and by default on to the local server. */
async function createSdkEnvironment(intercept = () => undefined, options = {}) {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  const stub = await startStubServer((request) => intercept(request) ?? request.forward(), local.endpoint);
  const sdkClient = new SQSClient({ endpoint: stub.endpoint, region: "eu-west-1", credentials: { ...CREDENTIALS } });
  onTestFinished(() => sdkClient.destroy());
  const sqs = new Sqs({ sdkClient, retry: { maxAttempts: 2, baseMs: 0 }, ...options });
  await local.sqs.createQueue("jobs");
  return { ...stub, local, sdkClient, sqs, queue: sqs.queue("arn:aws:sqs:eu-west-1:000000000000:jobs") };
}

const neverRespond = () => new Promise(() => {});

test("every request of a producer and a worker passes through the client's middleware", async () => {
  const { sqs, sdkClient, local, receivedRequests } = await createSdkEnvironment();
  const commandNames = [];
  sdkClient.middlewareStack.add((next, { commandName }) => (args) => {
    commandNames.push(commandName);
    return next(args);
  });
  const queue = await sqs.createQueue("videos", { deadLetter: true });
  await queue.sendAll(createBodies(25));
  const result = await startWorker(queue, () => {}, { concurrency: 5, stopAfter: { jobs: 25 } }).done;
  expect(result.succeeded).toBe(25);
  expect(local.depth("videos")).toEqual(EMPTY_STATS);
  expect(commandNames.sort()).toEqual(receivedRequests.map(({ action }) => `${action}Command`).sort());
});

test("binary attributes arrive unchanged, also with checksums on", async () => {
  const { queue, local } = await createSdkEnvironment(undefined, { checksums: true });
  const attributes = { bytes: Buffer.from([0, 255, 7]), count: 3 };
  await queue.sendAll([1, 2], { each: () => ({ attributes }) });
  for (const receiver of [queue, local.sqs.queue("jobs")]) {
    const [message] = await receiver.receive();
    expect([...message.attributes.bytes]).toEqual([0, 255, 7]);
  }
});

test("a wrong attribute digest is detected", async () => {
  const Successful = [{ Id: "0", MessageId: "m", MD5OfMessageAttributes: "0".repeat(32) }];
  const { queue } = await createSdkEnvironment(() => ({ body: { Successful } }), { checksums: true });
  await expect(queue.send(1, { attributes: { tenant: "a" } })).rejects.toMatchObject({ code: "ChecksumMismatch" });
});

test.each([false, true])("middleware may add a message attribute, with checksums: %s", async (checksums) => {
  const { queue, sdkClient } = await createSdkEnvironment(undefined, { checksums });
  sdkClient.middlewareStack.add((next) => (args) => {
    for (const entry of args.input.Entries ?? [])
      entry.MessageAttributes.traceparent = { DataType: "String", StringValue: "00-1" };
    return next(args);
  });
  await queue.send(1, { attributes: { tenant: "a" } });
  expect((await queue.receive())[0].attributes).toEqual({ tenant: "a", traceparent: "00-1" });
});

test("retries do not multiply, and the application's own calls keep the SDK's", async () => {
  const { sqs, sdkClient, receivedRequests } = await createSdkEnvironment(() => ({ status: 500 }));
  await expect(sqs.listQueues()).rejects.toMatchObject({ name: "SqsError", attempts: 2 });
  expect(receivedRequests).toHaveLength(2);
  await expect(sdkClient.send(new ListQueuesCommand())).rejects.toMatchObject({ $metadata: { attempts: 3 } });
});

test("only the failed entry of a batch is sent again", async () => {
  const { queue, receivedRequests } = await createSdkEnvironment((request) =>
    request.index === 0 ? failEntries(request, ({ Id }) => Id === "1") : undefined,
  );
  expect(await queue.sendAll([1, 2, 3])).toEqual({ sent: 3 });
  expect(JSON.parse(receivedRequests[1].body).Entries).toMatchObject([{ MessageBody: "2" }]);
});

test.each([
  ["a missing queue", () => createErrorResponse("QueueDoesNotExist")],
  ["a denial", () => createErrorResponse("AccessDeniedException", 403)],
  ["throttling", () => createErrorResponse("RequestThrottled", 403)],
  ["a server error", () => createErrorResponse("InternalFailure", 500)],
  ["a proxy's page", () => ({ status: 502, body: "<html>Bad gateway</html>" })],
  ["an empty response", () => ({ status: 503 })],
  ["an incomplete result", () => ({ body: { Successful: [{ Id: "0" }] } })],
  ["a wrong digest", () => ({ body: { Successful: [{ Id: "0", MessageId: "m", MD5OfMessageBody: "0" }] } })],
  ["no response", neverRespond],
])("%s is classified as by the default client", async (_, respond) => {
  const options = { timeoutMs: respond === neverRespond ? 50 : 15_000, retry: { maxAttempts: 2, baseMs: 0 } };
  const { sqs, endpoint } = await createSdkEnvironment(respond, options);
  await using defaultSqs = new Sqs({ endpoint, ...options });
  const getFields = async (client) => {
    const send = client.queue(`${endpoint}/1/jobs`).send(1);
    const { name, code, retryable, attempts, maybeApplied } = await send.catch((error) => error);
    return { name, code, retryable, attempts, maybeApplied };
  };
  expect(await getFields(sqs)).toEqual({ ...(await getFields(defaultSqs)), name: "SqsError" });
});

test("a refused connection is retried, and was not applied", async () => {
  const { queue, server } = await createSdkEnvironment();
  server.close();
  await expect(queue.send(1)).rejects.toMatchObject({ code: "ECONNREFUSED", attempts: 2, maybeApplied: false });
});

test("a connection that is reset may have been applied", async () => {
  const { queue } = await createSdkEnvironment(({ socket }) => socket.destroy() && neverRespond());
  await expect(queue.send(1)).rejects.toMatchObject({ code: "ECONNRESET", attempts: 2, maybeApplied: true });
});

test("an error that quotes the session token does not contain it", async () => {
  const { sqs } = await createSdkEnvironment(({ headers }) =>
    createErrorResponse("InvalidSignatureException", 403, `bad token ${headers["x-amz-security-token"]}`),
  );
  const error = await sqs.listQueues().catch((thrown) => thrown);
  expect(error.message).toContain("bad token [redacted]");
  expect(inspect(error, { depth: 20, showHidden: true })).not.toContain(CREDENTIALS.sessionToken);
});

test.each([
  ["Aborted", ({ controller }) => controller.abort()],
  ["ClientClosed", ({ sqs }) => sqs.close()],
])("an open poll ends as %s, and its socket is closed", async (code, interrupt) => {
  const { promise: arrival, resolve } = Promise.withResolvers();
  const { sqs, queue } = await createSdkEnvironment((request) => resolve(request) ?? neverRespond());
  const controller = new AbortController();
  const poll = queue.receive({ signal: controller.signal }).catch((error) => error);
  const socketClosed = once((await arrival).socket, "close");
  await interrupt({ sqs, controller });
  expect(await poll).toMatchObject({ code });
  await socketClosed;
});

test("open polls leave the SDK's 50 sockets to other requests", async () => {
  const { promise: allArrived, resolve } = Promise.withResolvers();
  let pollCount = 0;
  const { sqs, queue, sdkClient } = await createSdkEnvironment(
    ({ action }) => {
      if (action !== "ReceiveMessage") return undefined;
      if (++pollCount === 50) resolve();
      return neverRespond();
    },
    { timeoutMs: 2000 },
  );
  await queue.describe();
  const polls = Promise.allSettled(Array.from({ length: 50 }, () => queue.receive()));
  await allArrived;
  expect(await queue.send(1)).toEqual({ id: expect.any(String) });
  await sqs.close();
  await polls;
  expect(sdkClient.config.requestHandler.httpHandlerConfigs().httpAgent.maxSockets).toBe(100);
});

test("close leaves the SQSClient usable, and rejects later calls", async () => {
  const { sqs, sdkClient } = await createSdkEnvironment();
  const destroy = vi.spyOn(sdkClient, "destroy");
  await sqs.close();
  await expect(sqs.listQueues()).rejects.toMatchObject({ code: "ClientClosed" });
  expect(destroy).not.toHaveBeenCalled();
});

test("missing credentials are reported as by the default client", async () => {
  vi.stubEnv("AWS_ACCESS_KEY_ID", undefined);
  const sqs = new Sqs({ sdkClient: new SQSClient() });
  await expect(sqs.listQueues()).rejects.toMatchObject({ code: "CredentialsUnavailable", attempts: 1 });
});

test.each([
  [{ sdkClient: {} }, "sdkClient must be an SQSClient"],
  [{ sdkClient: null }, "sdkClient must be an SQSClient"],
  [{ sdkClient: { send() {}, config: { serviceId: "S3" } } }, "sdkClient must be an SQSClient"],
  [{ sdkClient: new SQSClient(), endpoint: "http://127.0.0.1:1" }, "endpoint cannot be combined with sdkClient"],
])("invalid options are rejected: %#", (options, message) => {
  expect(() => new Sqs(options)).toThrow(message);
});
