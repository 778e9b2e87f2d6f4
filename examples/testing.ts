// Tests a handler in three ways: alone with testJob, under a worker on the local server, and as a Lambda function.
// Run it with: node examples/testing.ts
import assert from "node:assert/strict";
import { test } from "node:test";
import { type Job, PermanentError, startWorker } from "sqs-crew";
import { lambdaHandler } from "sqs-crew/lambda";
import { startLocalSqs } from "sqs-crew/local";
import { testJob } from "sqs-crew/testing";

async function encode({ body, signal, progress }: Job<{ height: number }>): Promise<void> {
  if (body.height > 2160) throw new PermanentError(`height must be at most 2160, got ${body.height}`);
  signal.throwIfAborted();
  progress(1, `encoded at ${body.height}p`);
}

test("a video above the height limit is not retried", async () => {
  await assert.rejects(encode(testJob({ height: 4320 })), PermanentError);
});

test("an aborted job stops before it reports progress", async (t) => {
  const progress = t.mock.fn();
  await assert.rejects(encode(testJob({ height: 720 }, { signal: AbortSignal.abort(), progress })));
  assert.equal(progress.mock.callCount(), 0);
});

test("a valid video is deleted, and an invalid one is dead-lettered", async () => {
  await using local = await startLocalSqs();
  const videos = await local.sqs.createQueue<{ height: number }>("videos", { deadLetter: true });
  await videos.sendAll([{ height: 720 }, { height: 4320 }]);

  const { succeeded } = await startWorker(videos, encode, { stopAfter: { jobs: 2 } }).done;

  assert.equal(succeeded, 1);
  const [message] = await local.sqs.queue("videos-dead").receive();
  assert.equal(message?.deadLetter?.reason, "height must be at most 2160, got 4320");
});

test("a Lambda function reports the video that failed", async () => {
  await using local = await startLocalSqs();
  const videos = await local.sqs.createQueue<{ height: number }>("videos");
  await videos.send({ height: 720 });
  const oversized = await videos.send({ height: 4320 });
  const { arn } = await videos.describe();
  const Records = (await videos.receive({ max: 2 })).map((message) => ({
    messageId: message.id,
    receiptHandle: message.receipt,
    body: message.text,
    attributes: { ApproximateReceiveCount: "1", SentTimestamp: `${message.sentAt.getTime()}` },
    eventSourceARN: arn,
  }));
  const handler = lambdaHandler(encode, { sqs: local.sqs, reportBatchItemFailures: true });

  assert.deepEqual(await handler({ Records }), { batchItemFailures: [{ itemIdentifier: oversized.id }] });
});
