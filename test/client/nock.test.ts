// nock as an application's tests use it: see docs/testing.md.
import { SQSClient } from "@aws-sdk/client-sqs";
import nock from "nock";
import { expect, test, vi } from "vitest";
import { Sqs, startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { NOCK_ENDPOINT, stubAction } from "../support/nock.js";

const QUEUE_URL = `${NOCK_ENDPOINT}/123456789012/videos`;

test.each(["http", "https"])("a send over %s is stubbed", async (scheme) => {
  const endpoint = NOCK_ENDPOINT.replace("http", scheme);
  nock.disableNetConnect();
  const scope = nock(endpoint)
    .post("/", ({ Entries }) => Entries[0].MessageBody === '{"height":720}')
    .matchHeader("x-amz-target", "AmazonSQS.SendMessageBatch")
    .reply(200, { Successful: [{ Id: "0", MessageId: "id-1" }] });
  await using sqs = new Sqs({ endpoint, checksums: false });
  expect(await sqs.queue(QUEUE_URL).send({ height: 720 })).toEqual({ id: "id-1" });
  scope.done();
});

test.each([
  ["the default client", () => ({})],
  ["sdkClient", () => ({ sdkClient: new SQSClient() })],
])("with %s, a request that disableNetConnect blocks fails at once", async (_, createOptions) => {
  nock.disableNetConnect();
  await using sqs = new Sqs(createOptions());
  await expect(sqs.queue(QUEUE_URL).send(1)).rejects.toMatchObject({
    code: "NetConnectNotAllowedError",
    attempts: 1,
    message: expect.stringContaining(`nock("${NOCK_ENDPOINT}")`),
  });
});

test("a worker whose requests are blocked ends with the error", async () => {
  nock.disableNetConnect();
  await using sqs = new Sqs();
  await expect(startWorker(sqs.queue("videos"), () => {}).done).rejects.toMatchObject({
    code: "NetConnectNotAllowedError",
  });
});

test.each([
  ["the default client", () => ({})],
  ["sdkClient", () => ({ sdkClient: new SQSClient() })],
])("with %s, a request that matches no stub fails at once, and shows its body", async (_, createOptions) => {
  stubAction("PurgeQueue").reply(200);
  await using sqs = new Sqs(createOptions());
  await expect(sqs.queue(QUEUE_URL).send(720)).rejects.toMatchObject({
    code: "ERR_NOCK_NO_MATCH",
    attempts: 1,
    message: expect.stringMatching(/^[^\\]*No match[^\\]*"MessageBody":"720".*Stub SendMessageBatch/),
  });
});

const MESSAGES = [{ MessageId: "m", ReceiptHandle: "r", Body: "1" }];

test("a worker whose delete has no stub ends with the error", async () => {
  vi.spyOn(console, "error").mockReturnValue();
  stubAction("GetQueueAttributes").reply(200, {});
  stubAction("ReceiveMessage").reply(200, { Messages: MESSAGES });
  await using sqs = new Sqs({ checksums: false });
  const { done } = startWorker(sqs.queue(QUEUE_URL), () => {}, { stopAfter: { jobs: 1 } });
  await expect(done).rejects.toThrow("Stub DeleteMessageBatch");
});

test("the error for a stub without a digest names the option checksums", async () => {
  stubAction("SendMessageBatch").reply(200, { Successful: [{ Id: "0", MessageId: "m" }] });
  stubAction("ReceiveMessage").reply(200, { Messages: MESSAGES });
  await using sqs = new Sqs();
  await expect(sqs.queue(QUEUE_URL).send(1)).rejects.toThrow("checksums: false");
  expect((await sqs.queue(QUEUE_URL).receive())[0].error.message).toContain("checksums: false");
});

test("a stubbed network error is retried", async () => {
  stubAction("ListQueues").replyWithError(Object.assign(new Error("unreachable"), { code: "ENETUNREACH" }));
  stubAction("ListQueues").reply(200, { QueueUrls: [QUEUE_URL] });
  await using sqs = new Sqs();
  expect(await sqs.listQueues()).toEqual([QUEUE_URL]);
});

test("a worker runs on the local server, if nock allows its host", async () => {
  nock.disableNetConnect();
  nock.enableNetConnect("127.0.0.1");
  const local = await startLocalSqs();
  const queue = await local.sqs.createQueue("videos");
  await queue.sendAll([1, 2, 3]);
  expect(await startWorker(queue, () => {}, { stopAfter: { jobs: 3 } }).done).toMatchObject({ succeeded: 3 });
  await local.close();
});
