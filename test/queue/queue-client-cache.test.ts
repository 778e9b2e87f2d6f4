import { expect, test } from "vitest";
import { createBodies, createTestEnvironment, getBodies } from "../support/test-environment.js";

test("sqs.queue(name).send() in a loop makes one request for each message", async () => {
  const { sqs, local } = await createTestEnvironment();
  await sqs.createQueue("jobs.fifo");
  for (const body of createBodies(5)) await sqs.queue("jobs.fifo").send(body, { groupId: "a" });
  expect(local.counts().requests).toEqual({
    CreateQueue: 1,
    GetQueueUrl: 1,
    GetQueueAttributes: 1,
    SendMessageBatch: 5,
  });
});

test("concurrent sends share a batch, and each keeps its own queue options", async () => {
  const { sqs, getRequestCount, getLedgerEntries } = await createTestEnvironment();
  await sqs.createQueue("jobs");
  await Promise.all([sqs.queue("jobs").send("a"), sqs.queue("jobs", { format: "text" }).send("b")]);
  expect(getRequestCount("SendMessageBatch")).toBe(1);
  expect(getBodies(getLedgerEntries("sent"))).toEqual(['"a"', "b"]);
});

test("a failed lookup is not cached", async () => {
  const { sqs, connect } = await createTestEnvironment();
  await expect(sqs.queue("jobs").url()).rejects.toMatchObject({ code: "QueueDoesNotExist" });
  await connect().createQueue("jobs");
  expect(await sqs.queue("jobs").url()).toMatch(/\/jobs$/);
});

test.each([
  ["at once, if this client deleted it", ({ sqs }) => sqs, 0],
  ["after five minutes, if another client deleted it", ({ connect }) => connect(), 300],
])("a queue is looked up again %s", async (_, getClient, seconds) => {
  const environment = await createTestEnvironment();
  const { sqs, clock } = environment;
  await sqs.createQueue("jobs");
  await getClient(environment).deleteQueue(await sqs.queue("jobs").url());
  await clock.advanceSeconds(seconds);
  await expect(sqs.queue("jobs").url()).rejects.toMatchObject({ code: "QueueDoesNotExist" });
});
