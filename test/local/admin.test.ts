import { expect, test } from "vitest";
import { createRedrivePolicy, formatArn, getOutcome, startTestServer } from "./setup.js";

test("tags can be set at creation, added, replaced and removed", async () => {
  const { sdk } = await startTestServer();
  const { QueueUrl } = await sdk.createQueue({ QueueName: "jobs", tags: { team: "video", old: "x" } });
  const listTags = async () => (await sdk.listQueueTags({ QueueUrl })).Tags;

  await sdk.tagQueue({ QueueUrl, Tags: { team: "audio", Team: "" } });
  await sdk.untagQueue({ QueueUrl, TagKeys: ["old", "unknown"] });
  const invalidTagRequest = sdk.tagQueue({ QueueUrl, Tags: { fine: "x", ["k".repeat(129)]: "x" } });

  expect(await getOutcome(invalidTagRequest)).toBe("400 InvalidParameterValue");
  expect(await listTags()).toEqual({ team: "audio", Team: "" });
  await sdk.untagQueue({ QueueUrl, TagKeys: ["team", "Team"] });
  expect(await listTags()).toBeUndefined();
});

test("CreateQueue rejects an existing queue's name if the request has different tags", async () => {
  const { sdk } = await startTestServer();
  const create = (tags) => sdk.createQueue({ QueueName: "jobs", tags });
  await create({ team: "video" });
  await create({ team: "video" });
  await create(undefined);
  expect(await getOutcome(create({ team: "audio" }))).toBe("400 QueueAlreadyExists");
});

test("AddPermission and RemovePermission edit the Policy attribute", async () => {
  const { sdk, createQueue } = await startTestServer();
  const { QueueUrl, getAttributes, setAttributes } = await createQueue();
  const addPermission = (Label) =>
    sdk.addPermission({ QueueUrl, Label, AWSAccountIds: ["111111111111"], Actions: ["SendMessage", "*"] });
  const getPolicy = async () => JSON.parse((await getAttributes("Policy")).Policy);

  await addPermission("one");

  expect(await getPolicy()).toEqual({
    Version: "2008-10-17",
    Id: `${formatArn("jobs")}/SQSDefaultPolicy`,
    Statement: [
      {
        Sid: "one",
        Effect: "Allow",
        Principal: { AWS: "arn:aws:iam::111111111111:root" },
        Action: ["SQS:SendMessage", "SQS:*"],
        Resource: formatArn("jobs"),
      },
    ],
  });
  await expect(addPermission("one")).rejects.toThrow(
    "Value one for parameter Label is invalid. Reason: Already exists.",
  );
  await sdk.removePermission({ QueueUrl, Label: "one" });
  expect(await getAttributes("Policy")).toBeUndefined();
  await expect(sdk.removePermission({ QueueUrl, Label: "one" })).rejects.toThrow("can't find label");

  await setAttributes({ Policy: JSON.stringify({ Version: "2012-10-17", Statement: { Sid: "mine" } }) });
  await addPermission("two");
  expect(await getPolicy()).toMatchObject({ Version: "2012-10-17", Statement: [{ Sid: "mine" }, { Sid: "two" }] });
});

test.each([
  ["eu-west-1", "aws"],
  ["cn-north-1", "aws-cn"],
])("region %s shares the same queues, with region-specific ARNs", async (region, partition) => {
  const { createClient, createQueue, advanceSeconds } = await startTestServer();
  const regionalSdk = createClient({ region });
  const formatRegionalArn = (name) => `arn:${partition}:sqs:${region}:000000000000:${name}`;
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: formatRegionalArn("dead"), maxReceiveCount: 1 });
  await createQueue("dead");
  await regionalSdk.createQueue({ QueueName: "jobs", Attributes: { RedrivePolicy } });
  const queue = await createQueue("jobs", createRedrivePolicy("dead", 1));
  await queue.send("x");
  await queue.receive();
  advanceSeconds(30);
  await queue.receive();

  const { Attributes } = await regionalSdk.getQueueAttributes({ QueueUrl: "jobs", AttributeNames: ["All"] });
  const { Messages } = await regionalSdk.receiveMessage({ QueueUrl: "dead", MessageSystemAttributeNames: ["All"] });

  expect(Attributes).toMatchObject({ QueueArn: formatRegionalArn("jobs"), RedrivePolicy });
  expect(Messages[0].Attributes.DeadLetterQueueSourceArn).toBe(formatRegionalArn("jobs"));
  expect(await queue.getAttributes("QueueArn", "RedrivePolicy")).toEqual({
    QueueArn: formatArn("jobs"),
    ...createRedrivePolicy("dead", 1),
  });
});

test("SSE-SQS and SSE-KMS are mutually exclusive", async () => {
  const { createQueue } = await startTestServer();
  const queue = await createQueue("jobs", { KmsMasterKeyId: "key" });
  const getEncryption = () =>
    queue.getAttributes("KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds", "SqsManagedSseEnabled");

  const conflictingUpdate = queue.setAttributes({ KmsMasterKeyId: "other", SqsManagedSseEnabled: "true" });

  expect(await getOutcome(conflictingUpdate)).toBe("400 InvalidAttributeName");
  expect(await getEncryption()).toEqual({
    KmsMasterKeyId: "key",
    KmsDataKeyReusePeriodSeconds: "300",
    SqsManagedSseEnabled: "false",
  });
  await queue.setAttributes({ SqsManagedSseEnabled: "true" });
  expect(await getEncryption()).toEqual({ SqsManagedSseEnabled: "true" });
  await queue.setAttributes({ KmsMasterKeyId: "key" });
  await queue.setAttributes({ KmsMasterKeyId: "" });
  expect(await getEncryption()).toEqual({ SqsManagedSseEnabled: "false" });
});

test("an error message includes the invalid value, truncated", async () => {
  const { createQueue } = await startTestServer();
  const queue = await createQueue();
  const getErrorMessage = (request) => request.catch(({ message }) => message);

  expect(await getErrorMessage(queue.receive({ MaxNumberOfMessages: 11 }))).toBe(
    "Value 11 for parameter MaxNumberOfMessages is invalid. Reason: Must be between 1 and 10, if provided.",
  );
  expect(await getErrorMessage(queue.receive({ WaitTimeSeconds: -1 }))).toBe(
    "Value -1 for parameter WaitTimeSeconds is invalid. Reason: Must be >= 0 and <= 20, if provided.",
  );
  expect(await getErrorMessage(queue.delete({ ReceiptHandle: "junk" }))).toContain(
    '"junk" is not a valid receipt handle',
  );
  expect(await getErrorMessage(queue.send("x", { MessageGroupId: "a b" }))).toMatch(
    /^Value a b for parameter MessageGroupId/,
  );
  expect((await getErrorMessage(queue.send("x", { MessageGroupId: "a".repeat(100_000) }))).length).toBeLessThan(500);
});

test("an attribute name may contain non-ASCII letters", async () => {
  const queue = await (await startTestServer()).createQueue();
  const sendWithAttribute = (name) =>
    getOutcome(queue.send("x", { MessageAttributes: { [name]: { DataType: "String", StringValue: "v" } } }));

  expect(await sendWithAttribute("größe.1")).toBe("accepted");
  expect(await sendWithAttribute("a§b")).toBe("400 InvalidParameterValue");
});
