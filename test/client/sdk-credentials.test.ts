import { SQSClient } from "@aws-sdk/client-sqs";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { expect, onTestFinished, test } from "vitest";
import { Sqs } from "../../src/index.js";
import { stubEnvs } from "../support/aws-files.js";
import { startStubServer } from "../support/test-environment.js";

const ROLE = { AccessKeyId: "POD", SecretAccessKey: "s", Token: "t", Expiration: "2999-01-01T00:00:00Z" };

async function createPodIdentityClient(respond, host, maxAttempts) {
  const agent = await startStubServer(respond, undefined, host);
  const { endpoint } = await startStubServer(() => ({ body: {} }));
  stubEnvs({
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: agent.endpoint,
  });
  // The SDK's own retries would take 3 s.
  const sdkClient = new SQSClient({ endpoint, credentials: defaultProvider({ maxRetries: 0 }) });
  onTestFinished(() => sdkClient.destroy());
  return new Sqs({ sdkClient, retry: { maxAttempts, baseMs: 0 } });
}

// The SDK's fallback provider accepts the first host. It rejects the second, as it does the real agent's address.
test.each([
  ["127.0.0.1", 2],
  ["127.0.0.1", 5],
  ["127.0.0.2", 1],
  ["127.0.0.2", 5],
])("a pod identity agent on %s may respond with 503 to %i requests", async (host, failureCount) => {
  const respond = ({ index }) => (index < failureCount ? { status: 503 } : { body: ROLE });
  expect(await (await createPodIdentityClient(respond, host, 8)).listQueues()).toEqual([]);
});

test.each([
  ["127.0.0.1", 503, true],
  ["127.0.0.2", 503, true],
  ["127.0.0.2", 403, false],
])("the error for an agent on %s that always responds with %i names the agent", async (host, status, retryable) => {
  const sqs = await createPodIdentityClient(() => ({ status }), host, 1);
  await expect(sqs.listQueues()).rejects.toMatchObject({
    code: "CredentialsUnavailable",
    retryable,
    message: expect.stringMatching(`status: ${status}.*Pod Identity agent`),
  });
});
