// Tests that stub SQS's responses, with nock, msw and aws-sdk-client-mock.
// Run it with: node examples/mocking.ts
import assert from "node:assert/strict";
import { test } from "node:test";
import { SendMessageBatchCommand, SQSClient } from "@aws-sdk/client-sqs";
import { mockClient } from "aws-sdk-client-mock";
import { HttpResponse, http } from "msw";
import { setupServer } from "msw/node";
import nock from "nock";
import { Sqs } from "sqs-crew";

const endpoint = "http://127.0.0.1:9324";
const queueUrl = `${endpoint}/000000000000/videos`;
const credentials = { accessKeyId: "test", secretAccessKey: "test" };
nock.disableNetConnect();

test("nock stubs a send", async () => {
  nock(endpoint)
    .post("/", ({ Entries }) => Entries[0].MessageBody === '{"height":720}')
    .matchHeader("x-amz-target", "AmazonSQS.SendMessageBatch")
    .reply(200, { Successful: [{ Id: "0", MessageId: "id-1" }] });
  await using sqs = new Sqs({ endpoint, region: "us-east-1", credentials, checksums: false });

  assert.deepEqual(await sqs.queue(queueUrl).send({ height: 720 }), { id: "id-1" });
});

test("msw stubs a send", async (t) => {
  // Removes the interceptor of nock, so that the request reaches msw.
  nock.restore();
  const server = setupServer(
    http.post(endpoint, () => HttpResponse.json({ Successful: [{ Id: "0", MessageId: "id-1" }] })),
  );
  server.listen({ onUnhandledFrame: "error" });
  t.after(() => server.close());
  const sqs = new Sqs({ sdkClient: new SQSClient({ endpoint, region: "us-east-1", credentials }) });

  assert.deepEqual(await sqs.queue(queueUrl).send({ height: 720 }), { id: "id-1" });
});

test("aws-sdk-client-mock stubs a send", async () => {
  mockClient(SQSClient)
    .on(SendMessageBatchCommand)
    .resolves({ Successful: [{ Id: "0", MessageId: "id-1", MD5OfMessageBody: undefined }] });
  const sqs = new Sqs({ sdkClient: new SQSClient() });

  assert.deepEqual(await sqs.queue(queueUrl).send({ height: 720 }), { id: "id-1" });
});
