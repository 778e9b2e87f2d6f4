import { expect, onTestFinished, test, vi } from "vitest";
import { idempotent, memoryStore, startWorker } from "../../src/index.js";
import { testJob } from "../../src/job/testing.js";
import { startLocalSqs } from "../../src/local/index.js";

test("it has the fields and values of a worker's job", async () => {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  const [body, attributes] = [
    { id: 17, name: "é" },
    { tenant: "acme", size: 3, hash: Buffer.from("ab") },
  ];
  const queue = await local.sqs.createQueue("test", { deadLetter: true });
  await queue.send(body, { attributes });
  const handler = vi.fn();
  await startWorker(queue, handler, { stopAfter: { jobs: 1 } }).done;

  const text = expect.any(String);
  expect(testJob(body, { attributes })).toStrictEqual({
    ...Object.fromEntries(Object.entries(handler.mock.calls[0][0])),
    ...{ id: text, messageId: text, receipt: text, queueUrl: text },
    ...{ sentAt: expect.any(Date), signal: expect.any(AbortSignal), progress: expect.any(Function) },
    ...{ stopping: expect.any(AbortSignal), saveCheckpoint: expect.any(Function) },
  });
});

test("overrides replace fields, add others, and carry over to the fields that follow from them", () => {
  const fail = vi.fn();
  const rawAttributes = { size: { DataType: "Number.int", StringValue: "3" } };
  expect(testJob("a", { queue: "videos", isLastAttempt: undefined, rawAttributes, fail })).toMatchObject({
    queueUrl: expect.stringMatching(/\/videos$/),
    isLastAttempt: undefined,
    attributes: { size: 3 },
    fail,
  });
});

test("each job has an id of its own, and works under idempotent", async () => {
  const handler = vi.fn();
  const once = idempotent(handler, { store: memoryStore(), key: (job) => job.id });
  const first = testJob(1);
  for (const job of [first, first, testJob(1)]) await once(job);
  expect(handler).toHaveBeenCalledTimes(2);
});

test("a body that only a schema could make needs its text", () => {
  const body = { tags: new Set(["a"]) };
  expect(() => testJob(body)).toThrow(/needs the override "text".*body.tags/);
  expect(testJob(body, { text: '{"tags":"a"}' }).body).toBe(body);
});

test("progress rejects what a worker would", () => {
  expect(() => testJob(1).progress("50%")).toThrow(/number from 0 to 1/);
});
