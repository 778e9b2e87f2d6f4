import { expect, test } from "vitest";
import { createTestEnvironment, TEST_CREDENTIALS } from "../support/test-environment.js";

test.each(["json", "query"])(
  "an unknown access key is an UnrecognizedClientException in the %s protocol",
  async (protocol) => {
    const { sqs } = await createTestEnvironment(
      { credentials: { ...TEST_CREDENTIALS, accessKeyId: "AKIAOTHER" } },
      { protocol },
    );
    await expect(sqs.listQueues()).rejects.toMatchObject({
      code: "UnrecognizedClientException",
      retryable: false,
      message: expect.stringContaining("Check the access key"),
    });
  },
);

test("QueueDoesNotExist mentions a possibly missing IAM permission", async () => {
  const { sqs } = await createTestEnvironment();
  await expect(sqs.queue("jobs").url()).rejects.toThrow(/may lack the IAM action sqs:GetQueueUrl\. .* URL or ARN/);
});

test("long-lived errors are marked retryable, but are not retried", async () => {
  const { sqs, seedQueue, clock } = await createTestEnvironment();
  const createExpectedError = (code) => ({ code, retryable: true, attempts: 1 });
  const queue = await seedQueue([]);
  await queue.purge();
  await expect(queue.purge()).rejects.toMatchObject(createExpectedError("PurgeQueueInProgress"));

  await sqs.deleteQueue(queue);
  await expect(sqs.createQueue("jobs")).rejects.toMatchObject(createExpectedError("QueueDeletedRecently"));
  await clock.advanceSeconds(61);
  expect((await sqs.createQueue("jobs")).name).toBe("jobs");
});
