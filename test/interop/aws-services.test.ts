// moto's SNS and S3 generate these events, independently of this project's fixtures.
import {
  CreateBucketCommand,
  ListObjectsV2Command,
  PutBucketNotificationConfigurationCommand,
  PutObjectCommand,
  S3Client,
} from "@aws-sdk/client-s3";
import { CreateTopicCommand, PublishCommand, SNSClient, SubscribeCommand } from "@aws-sdk/client-sns";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { s3Bodies } from "../../src/aws/s3.js";
import { Sqs, startWorker } from "../../src/index.js";
import { waitUntil } from "../handlers/support.js";
import { createPointerArguments } from "../support/s3.js";
import { EMPTY_STATS } from "../support/test-environment.js";
import { startMoto } from "./moto-server.js";

let [moto, sqs, s3, sns] = [{}, {}, {}, {}];
beforeAll(async () => {
  // moto's signature verification rejects some S3 requests that the AWS SDK signs.
  moto = await startMoto(["*"], { verifiesSignatures: false });
  const options = { endpoint: moto.endpoint, region: "us-east-1", credentials: moto.credentials };
  [sqs, s3, sns] = [new Sqs(options), new S3Client(options), new SNSClient(options)];
});
afterAll(async () => {
  s3.destroy?.();
  sns.destroy?.();
  await sqs.close?.();
  await moto.stop?.();
});

/** Consumes `queue` until `count` jobs have run and it is empty, and resolves to those jobs. */
async function consumeJobs(queue, count) {
  const jobs = [];
  const worker = startWorker(queue, (job) => void jobs.push(job), { idleWaitSeconds: 1 });
  onTestFinished(() => worker.stop({ graceSeconds: 0 }));
  await waitUntil(async () => {
    expect(jobs).toHaveLength(count);
    expect(await queue.stats()).toEqual(EMPTY_STATS);
  });
  await worker.stop();
  return jobs;
}

async function subscribeToNewTopic(queue) {
  const { TopicArn } = await sns.send(new CreateTopicCommand({ Name: queue.name }));
  await sns.send(new SubscribeCommand({ TopicArn, Protocol: "sqs", Endpoint: (await queue.describe()).arn }));
  return TopicArn;
}

test("an SNS notification is unwrapped to its message and attributes", async () => {
  const queue = await sqs.createQueue("news", { envelope: "sns" });
  const TopicArn = await subscribeToNewTopic(queue);
  const body = { text: 'é "日本語" \\ 🎬\n' };
  const MessageAttributes = {
    colour: { DataType: "String", StringValue: "red" },
    size: { DataType: "Number", StringValue: "12" },
    bytes: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) },
  };
  const { MessageId } = await sns.send(
    new PublishCommand({ TopicArn, Subject: "Hi", Message: JSON.stringify(body), MessageAttributes }),
  );
  expect(await consumeJobs(queue, 1)).toMatchObject([
    {
      body,
      attributes: { colour: "red", size: 12, bytes: Buffer.of(0, 255) },
      envelope: { sns: { TopicArn, MessageId, Subject: "Hi" } },
    },
  ]);
});

test.each(["direct", "through-sns"])(
  "an S3 event has a decoded key, and the test event runs no job (%s)",
  async (Bucket) => {
    const queue = await sqs.createQueue(Bucket, { envelope: "s3" });
    const Events = ["s3:ObjectCreated:*"];
    const NotificationConfiguration =
      Bucket === "direct"
        ? { QueueConfigurations: [{ Events, QueueArn: (await queue.describe()).arn }] }
        : { TopicConfigurations: [{ Events, TopicArn: await subscribeToNewTopic(queue) }] };
    await s3.send(new CreateBucketCommand({ Bucket }));
    await s3.send(new PutBucketNotificationConfigurationCommand({ Bucket, NotificationConfiguration }));
    expect(await queue.stats()).toMatchObject({ visible: 1 });
    const key = "films/é a+b 100%.mov";
    await s3.send(new PutObjectCommand({ Bucket, Key: key, Body: "seven b" }));
    expect(await consumeJobs(queue, 1)).toMatchObject([
      { body: [{ event: "ObjectCreated:Put", bucket: Bucket, key, size: 7 }] },
    ]);
  },
);

test("bodies of 3 MB keep their FIFO order among small ones, and a missing one is invalid", async () => {
  await s3.send(new CreateBucketCommand({ Bucket: "bodies" }));
  const largeBodies = s3Bodies({ client: s3, bucket: "bodies" });
  const queue = await sqs.createQueue("large.fifo", { format: "text", largeBodies });
  const bodies = ["日".repeat(1_000_000), "small", "x".repeat(3_000_000)];
  await queue.sendAll(bodies, { each: () => ({ groupId: "g" }) });
  expect((await consumeJobs(queue, 3)).map(({ body }) => bodies.indexOf(body))).toEqual([0, 1, 2]);
  const { Contents } = await s3.send(new ListObjectsV2Command({ Bucket: "bodies" }));
  expect(Contents.map(({ Size }) => Size)).toEqual([3_000_000, 3_000_000]);

  const [text, options] = createPointerArguments("bodies", "gone");
  await queue.send(text, { ...options, groupId: "g" });
  expect((await queue.receive())[0].error).toMatchObject({
    code: "InvalidMessage",
    message: expect.stringMatching(/does not exist/),
  });
});
