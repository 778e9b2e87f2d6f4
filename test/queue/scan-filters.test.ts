import { describe, expect, test } from "vitest";
import { createTestEnvironment, getBodies } from "../support/test-environment.js";

describe("the source filter", () => {
  /** SQS moves "v1" from videos. The other dead letters have a worker's attribute. */
  async function setUpSharedQueue() {
    const environment = await createTestEnvironment();
    const { seedQueue, sqs, local } = environment;
    const videosQueue = await seedQueue(["v1"], { name: "videos", deadLetter: "dead", maxReceives: 1 });
    const audioQueue = await seedQueue([], { name: "audio", deadLetter: "dead" });
    while (local.depth("videos").visible > 0) await videosQueue.receive({ visibilitySeconds: 0, waitSeconds: 1 });
    const deadQueue = sqs.queue("dead", { format: "text" });
    await deadQueue.send("v2", { attributes: { "sqs-crew.source": await videosQueue.url() } });
    await deadQueue.send("a1", { attributes: { "sqs-crew.source": await audioQueue.url() } });
    await deadQueue.send("stray");
    return { ...environment, videosQueue, deadQueue };
  }

  test.each(["name", "url", "arn"])("selects by the queue's %s", async (field) => {
    const { videosQueue, deadQueue } = await setUpSharedQueue();
    const source = { name: "videos", ...(await videosQueue.describe()) }[field];
    expect((await deadQueue.peek({ filter: { source } })).map(({ text }) => text).sort()).toEqual(["v1", "v2"]);
  });

  test("does not select a queue of the same name in another account", async () => {
    const { deadQueue } = await setUpSharedQueue();
    expect(await deadQueue.peek({ filter: { source: "arn:aws:sqs:us-east-1:111111111111:videos" } })).toEqual([]);
  });

  test("takes a bare name to be in the account of the scanned queue", async () => {
    const { deadQueue } = await setUpSharedQueue();
    const source = "https://sqs.us-east-1.amazonaws.com/111111111111/audio";
    await deadQueue.send("foreign", { attributes: { "sqs-crew.source": source } });
    expect((await deadQueue.peek({ filter: { source: "audio" } })).map(({ text }) => text)).toEqual(["a1"]);
    expect((await deadQueue.flush({ filter: { source } })).sources).toEqual([{ queue: source, count: 1 }]);
  });

  test("limits a flush", async () => {
    const { deadQueue, getLedgerEntries } = await setUpSharedQueue();
    await deadQueue.flush({ filter: { source: "audio" } });
    expect(getBodies(getLedgerEntries("deleted", "dead"))).toEqual(["a1"]);
  });

  test("limits a redrive", async () => {
    const { deadQueue } = await setUpSharedQueue();
    expect(await deadQueue.redrive({ filter: { source: "videos" } })).toMatchObject({ moved: 2, skipped: 2 });
  });

  test("a result counts its messages by source", async () => {
    const { deadQueue } = await setUpSharedQueue();
    expect((await deadQueue.flush()).sources).toEqual([
      { queue: "videos", count: 2 },
      { queue: undefined, count: 1 },
      { queue: "audio", count: 1 },
    ]);
  });

  test.each(["", "two words"])("rejects the source %j", async (source) => {
    const { deadQueue } = await setUpSharedQueue();
    await expect(deadQueue.flush({ filter: { source } })).rejects.toThrow("must be a");
  });
});

test.each([
  ['"n": 7', '{"n":7}', true],
  ['n": 7', '{"n":7}', true],
  ['"n":7', '{ "n" : 7 }', true],
  ['{  "a": [    1,    2  ]', '{"a":[1,2]}', true],
  ["café", '{"name":"caf\\u00e9"}', true],
  ["caf\\u00e9", '{"name":"caf\\u00e9"}', true],
  ["in/a.mov", '"in\\/a.mov"', true],
  ['"id": 12345678901234567891', '{"id":12345678901234567891}', true],
  ['"id": 12345678901234567891', '{"id":12345678901234567890}', false],
  ["a, b", '{"text":"a,b"}', false],
  ['"a, b"', '{"text":"a,b"}', false],
  ['"n": 7', 'not JSON: "n":7', false],
])("whether match %j selects the body %s is %s", async (match, body, isSelected) => {
  const queue = await (await createTestEnvironment()).seedQueue([body]);
  expect(await queue.peek({ filter: { match } })).toHaveLength(Number(isSelected));
});
