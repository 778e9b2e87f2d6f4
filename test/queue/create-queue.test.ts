import { ListQueueTagsCommand, SQSClient } from "@aws-sdk/client-sqs";
import { Agent } from "undici";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createTestEnvironment } from "../support/test-environment.js";

test.each([
  ["https", 1000],
  ["http", 0],
])("over %s, createQueue waits %i ms after creating each queue", async (scheme, waitMs) => {
  const { local, connect, clock } = await createTestEnvironment();
  const calls = [];
  const agent = new Agent();
  onTestFinished(() => agent.destroy());
  const dispatcher = agent.compose((dispatch) => (request, handler) => {
    calls.push([request.headers["X-Amz-Target"].split(".")[1], clock.monotonicMs()]);
    return dispatch({ ...request, origin: local.endpoint }, handler);
  });
  const sqs = connect({ endpoint: local.endpoint.replace("http", scheme), dispatcher });
  await (await sqs.createQueue("jobs", { deadLetter: true })).send(1);
  expect(calls).toEqual([
    ["CreateQueue", 0],
    ["GetQueueAttributes", waitMs],
    ["CreateQueue", waitMs],
    ["SendMessageBatch", 2 * waitMs],
  ]);
});

async function getTags({ endpoint }, queue) {
  const sdkClient = new SQSClient({ endpoint });
  onTestFinished(() => sdkClient.destroy());
  return (await sdkClient.send(new ListQueueTagsCommand({ QueueUrl: await queue.url() }))).Tags;
}

test.each([{ kmsKeyId: "alias/jobs" }, { attributes: { KmsMasterKeyId: "alias/jobs" } }])(
  "with %j, the dead-letter queue gets the key",
  async (settings) => {
    const { sqs } = await createTestEnvironment();
    await sqs.createQueue("jobs.fifo", { deadLetter: true, ...settings });
    expect(await sqs.queue("jobs-dead.fifo").describe()).toMatchObject({ kmsKeyId: "alias/jobs" });
  },
);

test("an existing dead-letter queue without the key is used unchanged, with a warning", async () => {
  const logError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { sqs } = await createTestEnvironment();
  const deadLetters = await sqs.createQueue("shared");
  await sqs.createQueue("jobs", { deadLetter: "shared", kmsKeyId: "alias/jobs" });
  expect(await deadLetters.describe()).toMatchObject({ kmsKeyId: undefined });
  expect(logError).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("dead-letter queue shared has none"));
});

test.each(["json", "query"])(
  "in the %s protocol, both queues get the tags, and an update adds more",
  async (protocol) => {
    const { sqs, local } = await createTestEnvironment({}, { protocol });
    const queue = await sqs.createQueue("jobs", { deadLetter: true, tags: { team: "media & news" } });
    await sqs.updateQueue(queue, { tags: { stage: "test" } });
    expect(await getTags(local, queue)).toEqual({ team: "media & news", stage: "test" });
    expect(await getTags(local, sqs.queue("jobs-dead"))).toEqual({ team: "media & news" });
  },
);

test.each([
  [{ tags: { count: 1 } }, "tags must be an object whose values are strings"],
  [{ tags: [] }, "tags must be an object"],
  [{ kmsKeyId: "" }, "kmsKeyId must be the ID"],
  [{ maxReceives: 3 }, "maxReceives needs deadLetter"],
  [{ deadLetter: "other.fifo" }, "with .fifo on both or neither"],
  [{ visibility: 3 }, "option 'visibility'"],
])("createQueue and updateQueue reject %j", async (settings, message) => {
  const { sqs } = await createTestEnvironment();
  await expect(sqs.createQueue("jobs", settings)).rejects.toThrow(message);
  expect(await sqs.listQueues()).toEqual([]);
  await expect(sqs.updateQueue(await sqs.createQueue("jobs"), settings)).rejects.toThrow(message);
});

describe("updateQueue", () => {
  const createPolicy = (name, maxReceives) => ({ deadLetterArn: expect.stringMatching(`:${name}$`), maxReceives });

  test.each([
    [{ visibilitySeconds: 90 }, createPolicy("failed", 4)],
    [{ maxReceives: 2 }, createPolicy("failed", 2)],
    [{ deadLetter: true }, createPolicy("failed", 4)],
    [{ deadLetter: "other" }, createPolicy("other", 4)],
    [{ deadLetter: false }, undefined],
  ])("%j changes nothing else", async (settings, redrivePolicy) => {
    const { sqs } = await createTestEnvironment({}, { protocol: "query" });
    const queue = await sqs.createQueue("jobs", { deadLetter: "failed", maxReceives: 4, retentionSeconds: 600 });
    await sqs.updateQueue("jobs", settings);
    const visibilitySeconds = settings.visibilitySeconds ?? 30;
    expect(await queue.describe()).toMatchObject({ visibilitySeconds, retentionSeconds: 600, redrivePolicy });
  });

  test("a new dead-letter queue gets the queue's current key", async () => {
    const { sqs } = await createTestEnvironment();
    await sqs.updateQueue(await sqs.createQueue("jobs", { kmsKeyId: "alias/jobs" }), { deadLetter: true });
    expect(await sqs.queue("jobs-dead").describe()).toMatchObject({ kmsKeyId: "alias/jobs" });
  });

  test("an open queue follows a change of its deduplication", async () => {
    const { sqs, local } = await createTestEnvironment();
    const queue = await sqs.createQueue("jobs.fifo", { contentBasedDeduplication: true });
    await queue.send(1, { groupId: "a" });
    await sqs.updateQueue("jobs.fifo", { contentBasedDeduplication: false });
    await queue.send(1, { groupId: "a" });
    expect(local.depth("jobs.fifo").visible).toBe(2);
  });
});
