import { expect, test } from "vitest";
import { createRedrivePolicy, formatArn, getOutcome, startTestServer } from "./setup.js";

test("a new queue has SQS's default attributes, returned only when requested", async () => {
  const { createQueue, server } = await startTestServer();
  const queue = await createQueue();

  expect(queue.QueueUrl).toBe(`${server.endpoint}/000000000000/jobs`);
  expect(await queue.getAttributes("All")).toMatchObject({
    QueueArn: formatArn("jobs"),
    VisibilityTimeout: "30",
    MaximumMessageSize: "1048576",
    MessageRetentionPeriod: "345600",
  });
  expect(await queue.getAttributes("DelaySeconds", "RedrivePolicy")).toEqual({ DelaySeconds: "0" });
  expect(await queue.getAttributes()).toBeUndefined();
  expect(await getOutcome(queue.getAttributes("FifoQueue"))).toBe("400 InvalidAttributeName");
});

test("creating an existing queue succeeds if all provided attributes match", async () => {
  const { createQueue } = await startTestServer();
  const { QueueUrl } = await createQueue("jobs", { DelaySeconds: "5" });

  expect(await createQueue("jobs", { VisibilityTimeout: "30" })).toMatchObject({ QueueUrl });
  expect(await getOutcome(createQueue("jobs", { DelaySeconds: "6" }))).toBe("400 QueueAlreadyExists");
});

test("invalid names and attributes are rejected and have no effect", async () => {
  const { createQueue, sdk } = await startTestServer();
  const queue = await createQueue();
  await createQueue("dead.fifo");

  for (const QueueName of ["a b", "a".repeat(81), "unflagged.fifo"]) {
    expect(await getOutcome(sdk.createQueue({ QueueName }))).toBe("400 InvalidParameterValue");
  }
  expect(await getOutcome(createQueue("unsuffixed", { FifoQueue: "true" }))).toBe("400 InvalidParameterValue");
  for (const [attributes, code] of [
    [{ Colour: "red" }, "InvalidAttributeName"],
    [{ ContentBasedDeduplication: "true" }, "InvalidAttributeName"],
    [{ VisibilityTimeout: "43201" }, "InvalidAttributeValue"],
    [{ RedrivePolicy: "{" }, "InvalidParameterValue"],
    [createRedrivePolicy("missing", 1), "InvalidParameterValue"],
    [createRedrivePolicy("dead.fifo", 1), "InvalidParameterValue"],
    [createRedrivePolicy("jobs", 0), "InvalidParameterValue"],
  ]) {
    expect(await getOutcome(queue.setAttributes({ DelaySeconds: "9", ...attributes }))).toBe(`400 ${code}`);
  }
  expect(await queue.getAttributes("DelaySeconds")).toEqual({ DelaySeconds: "0" });
});

test("a redrive policy is normalised, listed and removable", async () => {
  const { createQueue, sdk } = await startTestServer();
  const { QueueUrl } = await createQueue("dead");
  const queue = await createQueue("jobs", createRedrivePolicy("dead", "3"));

  expect(await queue.getAttributes("RedrivePolicy")).toEqual(createRedrivePolicy("dead", 3));
  expect((await sdk.listDeadLetterSourceQueues({ QueueUrl })).queueUrls).toEqual([queue.QueueUrl]);
  await queue.setAttributes({ RedrivePolicy: "" });
  expect((await sdk.listDeadLetterSourceQueues({ QueueUrl })).queueUrls).toBeUndefined();
});

test("queues are listed by prefix, in pages", async () => {
  const { createQueue, sdk } = await startTestServer();
  for (const name of ["v3", "audio", "v1", "v2"]) await createQueue(name);
  const getQueueNames = ({ QueueUrls }) => QueueUrls.map((url) => url.split("/").at(-1));

  const firstPage = await sdk.listQueues({ QueueNamePrefix: "v", MaxResults: 2 });
  const lastPage = await sdk.listQueues({ QueueNamePrefix: "v", MaxResults: 2, NextToken: firstPage.NextToken });

  expect(getQueueNames(firstPage)).toEqual(["v1", "v2"]);
  expect(getQueueNames(lastPage)).toEqual(["v3"]);
  expect(lastPage.NextToken).toBeUndefined();
  expect(await getOutcome(sdk.listQueues({ NextToken: "nonsense" }))).toBe("400 InvalidParameterValue");
});

test("a queue is resolved by the path of its URL, or by its name", async () => {
  const { createQueue, sdk } = await startTestServer();
  const queue = await createQueue();
  const sendToUrl = (QueueUrl) => getOutcome(sdk.sendMessage({ QueueUrl, MessageBody: "x" }));

  expect(await sendToUrl("http://localhost:1/000000000000/jobs")).toBe("accepted");
  expect(await sendToUrl("jobs")).toBe("accepted");
  expect(await sendToUrl(`${queue.QueueUrl}2`)).toBe("400 ~NonExistentQueue");
  expect(await sendToUrl("http://localhost:1/123456789012/jobs")).toBe("404 InvalidAddress");
  expect(await sdk.getQueueUrl({ QueueName: "jobs" })).toMatchObject({ QueueUrl: queue.QueueUrl });
});

test("deleting a queue ends its long polls, and blocks reuse of its name for 60 s", async () => {
  const { createQueue, sdk, advanceSeconds } = await startTestServer();
  const queue = await createQueue();
  const { response } = await queue.startLongPoll();

  await sdk.deleteQueue({ QueueUrl: queue.QueueUrl });

  expect(await response).toEqual([]);
  expect(await getOutcome(queue.receive())).toBe("400 ~NonExistentQueue");
  advanceSeconds(59);
  expect(await getOutcome(createQueue())).toBe("400 ~QueueDeletedRecently");
  advanceSeconds(1);
  expect(await getOutcome(createQueue())).toBe("accepted");
});

test("a purge deletes all messages and those sent within purgeEatsSeconds, and is limited to one per 60 s", async () => {
  const { createQueue, sdk, advanceSeconds } = await startTestServer({ purgeEatsSeconds: 1 });
  const queue = await createQueue();
  const purgeQueue = () => getOutcome(sdk.purgeQueue({ QueueUrl: queue.QueueUrl }));
  await queue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }, { MessageBody: "c", DelaySeconds: 9 }]);
  await queue.receive({ MaxNumberOfMessages: 1 });

  expect(await purgeQueue()).toBe("accepted");
  await queue.send("purged");
  expect(await queue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  advanceSeconds(1);
  await queue.send("kept");
  advanceSeconds(58);
  expect(await purgeQueue()).toBe("403 ~PurgeQueueInProgress");
  expect(await queue.receiveBodies()).toEqual(["kept"]);
  advanceSeconds(1);
  expect(await purgeQueue()).toBe("accepted");
});
