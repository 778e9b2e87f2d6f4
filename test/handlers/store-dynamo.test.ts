// AWS's client against stubbed responses. test/interop checks the condition expressions against moto.
import { once } from "node:events";
import { json } from "node:stream/consumers";
import { inspect } from "node:util";
import { S3Client } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test, vi } from "vitest";
import { dynamoStore } from "../../src/aws/dynamodb.js";
import { FatalError, idempotent, startWorker } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { createDynamoClient, startDynamoStub } from "./store-dynamo-support.js";
import { createManualClock } from "./store-suite.js";
import { createTestJob } from "./support.js";

const NOW = createManualClock().epochMs() / 1000;
const createItem = (record, expiresAt) => ({ record: { S: record }, expiresAt: { N: String(expiresAt) } });
const createErrorBody = (name, fields) => ({
  __type: `com.amazonaws.dynamodb.v20120810#${name}`,
  message: "No.",
  ...fields,
});

/** Responds to each request with the next of `responses`. */
async function createStubbedStore(...responses) {
  const requests = [];
  const endpoint = await startDynamoStub(async (request, response) => {
    requests.push({ action: request.headers["x-amz-target"].split(".")[1], ...(await json(request)) });
    const body = responses.shift();
    response.writeHead(body.__type ? 400 : 200).end(JSON.stringify(body));
  });
  const clock = createManualClock();
  const store = dynamoStore({ client: createDynamoClient({ endpoint }), table: "keys", clock });
  return { store, requests, clock, claim: () => store.swap("k", "running-a", "running-a", 30) };
}

test("an item that has expired counts as none, and an unexpired one is returned", async () => {
  const { claim } = await createStubbedStore(
    {},
    { Attributes: createItem("done", NOW) },
    { Attributes: createItem("running-a", NOW + 1) },
    createErrorBody("ConditionalCheckFailedException", { Item: createItem("done", NOW + 1) }),
  );
  const found = [await claim(), await claim(), await claim(), await claim()];
  expect(found).toEqual([undefined, undefined, "running-a", "done"]);
});

test("a claim ends on a whole second and never early, and a release deletes it", async () => {
  const { store, claim, clock, requests } = await createStubbedStore({}, {});
  clock.advanceSeconds(0.25);
  await claim();
  await store.swap("k", "running-a", undefined, 30);
  const target = { TableName: "keys", Key: { id: { S: "sqs-crew:k" } } };
  expect(requests).toMatchObject([
    { action: "UpdateItem", ...target, ExpressionAttributeValues: { ":expiresAt": { N: String(NOW + 31) } } },
    { action: "DeleteItem", ...target },
  ]);
});

test("a failed condition without a record is never treated as a free key", async () => {
  const { claim } = await createStubbedStore(createErrorBody("ConditionalCheckFailedException"));
  await expect(claim()).rejects.toThrow(/rejected a write and returned no record/);
});

test.each([
  ["ResourceNotFoundException", /"keys".*must exist/],
  ["ValidationException", /"keys".*partition key "id"/],
  ["AccessDeniedException", /"keys".*dynamodb:UpdateItem/],
])("%s at the start ends the worker, and the job is released without running", async (name, message) => {
  const { store } = await createStubbedStore(createErrorBody(name));
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  const queue = await local.sqs.createQueue("jobs");
  await queue.send(17);
  const handler = vi.fn();
  const worker = startWorker(queue, idempotent(handler, { store, key: (job) => job.body })).on("failed", () => {});
  await expect(worker.done).rejects.toThrow(FatalError);
  await expect(worker.done).rejects.toThrow(message);
  expect(handler).not.toHaveBeenCalled();
  expect(local.depth("jobs")).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
});

test("after the first response, the same error is an outage and marking the key done is retried", async () => {
  const warnings = vi.spyOn(console, "error").mockImplementation(() => {});
  const { store, requests } = await createStubbedStore({}, createErrorBody("ResourceNotFoundException"), {});
  await idempotent(() => {}, { store, key: () => "a" })(createTestJob(""));
  expect(requests.at(2).ExpressionAttributeValues[":next"]).toEqual({ S: "done" });
  expect(warnings).toHaveBeenCalledWith(expect.stringMatching(/store is failing.*must exist/));
});

test("a signature error does not pass on the session token that it quotes", async () => {
  const message = "The signature does not match.\n\nThe Canonical String was\nx-amz-security-token:SECRET";
  const { claim } = await createStubbedStore(createErrorBody("InvalidSignatureException", { message }));
  const error = await claim().catch((thrown) => thrown);
  expect(error.message).toMatch(/The signature does not match.$/);
  expect(inspect(error)).not.toContain("SECRET");
});

test("a request that hangs closes its socket at the timeout, and is not retried", async () => {
  const deadline = new AbortController();
  vi.spyOn(AbortSignal, "timeout").mockReturnValue(deadline.signal);
  const closeEvents = [];
  const endpoint = await startDynamoStub((request) => {
    closeEvents.push(once(request.resume().socket, "close"));
    deadline.abort(new DOMException("Timed out", "TimeoutError"));
  });
  const store = dynamoStore({ client: createDynamoClient({ endpoint }), table: "keys" });
  await expect(store.swap("k", "running-a", "running-a", 30)).rejects.toThrow(/"keys".*abort/);
  expect(await Promise.all(closeEvents)).toHaveLength(1);
});

test("it rejects invalid options", () => {
  const client = { send() {} };
  expect(() => dynamoStore({ client: "eu-west-1", table: "keys" })).toThrow(/client must be a DynamoDBClient/);
  expect(() => dynamoStore({ client: new S3Client(), table: "keys" })).toThrow(/client must be a DynamoDBClient/);
  expect(() => dynamoStore({ client, table: undefined })).toThrow(/table must be the name or ARN/);
  expect(() => dynamoStore({ client, tableName: "keys" })).toThrow(/Unknown dynamoStore option 'tableName'/);
});
