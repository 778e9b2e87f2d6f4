// How the client reads single responses, each stubbed with nock.
import nock from "nock";
import { expect, test } from "vitest";
import { Sqs } from "../../src/index.js";
import { NOCK_ENDPOINT, stubAction } from "../support/nock.js";

const QUEUE_URL = `${NOCK_ENDPOINT}/1/jobs`;
const MESSAGE = { MessageId: "m", ReceiptHandle: "r", Body: "1" };

test.each([
  ["nothing", 502, "", "Http502", 2],
  ["HTML", 503, "<html><body>Bad <br> gateway</body></html>", "Http503", 2],
  ["plain text", 403, "blocked by policy", "Http403", 1],
  ["JSON null", 400, "null", "Http400", 1],
  ["goaws's JSON", 400, '{"Code":"AWS.SimpleQueueService.NonExistentQueue","Message":"m"}', "QueueDoesNotExist", 1],
  ["XML", 400, "<ErrorResponse><Error><Code>KMS.DisabledException</Code></Error></ErrorResponse>", "KmsDisabled", 1],
])("an error body of %s is classified", async (_, status, body, code, attempts) => {
  stubAction("ListQueues").twice().reply(status, body);
  await using sqs = new Sqs({ retry: { maxAttempts: 2, baseMs: 0 } });
  const error = await sqs.listQueues().catch((thrown) => thrown);
  expect(error).toMatchObject({ code, status, attempts });
  if (code.startsWith("Http")) expect(error.message).toContain(body);
});

test.each([
  ["json", 400, "<ErrorResponse><Error><Code>MissingAction</Code></Error></ErrorResponse>", "query"],
  ["json", 200, "<ListQueuesResponse></ListQueuesResponse>", "query"],
  ["query", 404, "<UnknownOperationException/>", "json"],
  ["query", 200, "<ListQueuesResponse><ListQueuesResult>", "json"],
])("a server without the %s protocol causes a hint to use the other", async (protocol, status, body, otherProtocol) => {
  nock(NOCK_ENDPOINT).post("/").reply(status, body);
  await using sqs = new Sqs({ protocol });
  await expect(sqs.listQueues()).rejects.toThrow(`set protocol to "${otherProtocol}"`);
});

test.each([
  '"fine"',
  { Messages: {} },
  { Messages: [null] },
  { Messages: [{ ...MESSAGE, Body: undefined }] },
  { Messages: [{ ...MESSAGE, ReceiptHandle: undefined }] },
  { Messages: [{ ...MESSAGE, MessageAttributes: { a: {} } }] },
  { Messages: [{ ...MESSAGE, MessageAttributes: { a: { DataType: "Number", StringValue: 5 } } }] },
])("the response %j fails as an invalid response", async (body) => {
  stubAction("ReceiveMessage").reply(200, body);
  await using sqs = new Sqs();
  await expect(sqs.queue(QUEUE_URL).receive()).rejects.toMatchObject({ code: "InvalidResponse" });
});

test("OverLimit is marked retryable, but is not retried", async () => {
  stubAction("ReceiveMessage").reply(403, { __type: "com.amazonaws.sqs#OverLimit" });
  await using sqs = new Sqs();
  await expect(sqs.queue(QUEUE_URL).receive()).rejects.toMatchObject({
    code: "OverLimit",
    retryable: true,
    attempts: 1,
  });
});

test("with checksums off, a digest is neither needed nor checked", async () => {
  stubAction("SendMessageBatch").reply(200, { Successful: [{ Id: "0", MessageId: "m" }] });
  stubAction("ReceiveMessage").reply(200, { Messages: [{ ...MESSAGE, MD5OfBody: "wrong" }] });
  await using sqs = new Sqs({ checksums: false });
  expect(await sqs.queue(QUEUE_URL).send(1)).toEqual({ id: "m" });
  expect((await sqs.queue(QUEUE_URL).receive())[0].body).toBe(1);
});
