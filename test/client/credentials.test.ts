import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { Sqs } from "../../src/index.js";
import { stubEnvFile, stubEnvs } from "../support/aws-files.js";
import { startMetadataStub } from "../support/metadata.js";
import {
  createErrorResponse,
  createTestEnvironment,
  startStubServer,
  TEST_CREDENTIALS,
} from "../support/test-environment.js";
import { createVirtualClock } from "../support/virtual-clock.js";

const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
const getExpiration = () => new Date(Date.now() + 3_600_000).toISOString();
const createRoleResponse = (AccessKeyId) => ({
  AccessKeyId,
  SecretAccessKey: "secret",
  Token: "token",
  Expiration: getExpiration(),
});
const getAccessKeyId = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1];
const STS_RESPONSE = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
  <AccessKeyId>WEB</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
  <Expiration>${getExpiration()}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;

/** `getSigningKey()` sends a request and resolves to the access key ID that signed it. */
async function createClient(options = {}, respond = () => ({ body: {} })) {
  const { endpoint, receivedRequests } = await startStubServer(respond);
  const sqs = new Sqs({ endpoint, ...options });
  onTestFinished(() => sqs.close());
  return {
    sqs,
    receivedRequests,
    getSigningKey: () => sqs.listQueues().then(() => getAccessKeyId(receivedRequests.at(-1))),
  };
}

/** The stub agent is on 127.0.0.2: as with the real agent's address, the SDK's fallback provider rejects that host. */
async function createPodIdentityClient(respond, options = {}) {
  const { endpoint } = await startStubServer(respond, undefined, "127.0.0.2");
  stubEnvs({ ...NO_KEYS, AWS_CONTAINER_CREDENTIALS_FULL_URI: endpoint });
  return createClient(options);
}

/** Creates a provider of credentials named KEY1, KEY2 and so on, each valid for one hour. */
function createRotatingProvider(clock) {
  const provider = vi.fn(async () => {
    const accessKeyId = `KEY${provider.mock.calls.length}`;
    await clock.advanceSeconds(2);
    return { accessKeyId, secretAccessKey: "s", expiration: new Date(clock.epochMs() + 3_600_000) };
  });
  return provider;
}

function stubWebIdentity() {
  stubEnvs({
    ...NO_KEYS,
    AWS_ROLE_ARN: "arn:aws:iam::123456789012:role/jobs",
    AWS_ENDPOINT_URL_STS: "http://sts.test",
  });
  stubEnvFile("AWS_WEB_IDENTITY_TOKEN_FILE", "the-jwt");
}

test("requests are signed with the environment's keys and session token", async () => {
  stubEnvs({ AWS_ACCESS_KEY_ID: "ENV", AWS_SESSION_TOKEN: "the-token" });
  const { getSigningKey, receivedRequests } = await createClient();
  expect(await getSigningKey()).toBe("ENV");
  expect(receivedRequests[0].headers["x-amz-security-token"]).toBe("the-token");
});

test("a named profile takes precedence over keys in the environment", async () => {
  vi.spyOn(console, "warn").mockImplementation(() => {});
  stubEnvFile("AWS_SHARED_CREDENTIALS_FILE", "[laptop]\naws_access_key_id = PROFILE\naws_secret_access_key = s\n");
  expect(await (await createClient({ profile: "laptop" })).getSigningKey()).toBe("PROFILE");
});

test("on ECS, credentials come from the container endpoint", async () => {
  const ecs = await startStubServer(({ headers }) =>
    headers.authorization === "ecs" ? { body: createRoleResponse("TASK") } : { status: 401 },
  );
  stubEnvs({ ...NO_KEYS, AWS_CONTAINER_CREDENTIALS_FULL_URI: ecs.endpoint, AWS_CONTAINER_AUTHORIZATION_TOKEN: "ecs" });
  expect(await (await createClient()).getSigningKey()).toBe("TASK");
});

test.each([
  [503, { retryable: true }],
  [403, { retryable: false }],
])("a persistent %i from the pod identity agent is reported as %j", async (status, fields) => {
  const { sqs } = await createPodIdentityClient(() => ({ status }), { retry: { maxAttempts: 1 } });
  await expect(sqs.listQueues()).rejects.toMatchObject({
    ...fields,
    message: expect.stringMatching(`status: ${status}.*Pod Identity agent`),
  });
});

test("a pod identity agent that recovers from 503 after the SDK's own attempts supplies credentials", async () => {
  const respond = ({ index }) => (index < 5 ? { status: 503 } : { body: createRoleResponse("POD") });
  expect(await (await createPodIdentityClient(respond)).getSigningKey()).toBe("POD");
});

test.each([
  [503, true],
  [403, false],
])("after a %i from the instance metadata service, retryable is %s", async (status, retryable) => {
  const { endpoint } = await startStubServer(() => ({ status }));
  stubEnvs({ ...NO_KEYS, AWS_EC2_METADATA_SERVICE_ENDPOINT: endpoint, AWS_EC2_METADATA_DISABLED: "false" });
  const { sqs } = await createClient({ retry: { maxAttempts: 1 } });
  await expect(sqs.listQueues()).rejects.toMatchObject({ code: "CredentialsUnavailable", retryable });
});

test("a profile with mfa_serial gets advice that applies to it", async () => {
  stubEnvs(NO_KEYS);
  stubEnvFile("AWS_SHARED_CREDENTIALS_FILE", "[base]\naws_access_key_id = BASE\naws_secret_access_key = s\n");
  const role = "role_arn = arn:aws:iam::123456789012:role/admin\nmfa_serial = arn:aws:iam::123456789012:mfa/user";
  stubEnvFile("AWS_CONFIG_FILE", `[profile admin]\nsource_profile = base\n${role}\n`);
  const error = await (await createClient({ profile: "admin" })).getSigningKey().catch((thrown) => thrown);
  expect(error.message).toMatch(/mfa_serial.*aws configure export-credentials/);
  expect(error.message).not.toContain("select a profile");
});

test("on EC2, concurrent requests share one role lookup", async () => {
  stubEnvs(NO_KEYS);
  const path = "iam/security-credentials/";
  const metadata = await startMetadataStub({ [path]: "jobs", [`${path}jobs`]: createRoleResponse("ROLE") });
  const { getSigningKey } = await createClient();
  expect(new Set(await Promise.all(Array.from({ length: 50 }, getSigningKey)))).toEqual(new Set(["ROLE"]));
  expect(metadata.receivedRequests).toHaveLength(3);
});

test("a web identity token is exchanged at STS", async () => {
  stubWebIdentity();
  const sts = await startStubServer(() => ({ body: STS_RESPONSE }));
  stubEnvs({ AWS_ENDPOINT_URL_STS: sts.endpoint });
  expect(await (await createClient()).getSigningKey()).toBe("WEB");
  expect(sts.receivedRequests[0].body).toContain("WebIdentityToken=the-jwt");
});

test("the STS request uses the proxy", async () => {
  stubWebIdentity();
  const proxy = await startStubServer(({ body }) =>
    body.includes("the-jwt") ? { body: STS_RESPONSE } : { status: 400 },
  );
  proxy.server.on("connect", (_, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    proxy.server.emit("connection", socket);
  });
  stubEnvs({ HTTP_PROXY: proxy.endpoint });
  expect(await (await createClient()).getSigningKey()).toBe("WEB");
  expect(proxy.receivedRequests[0].headers.host).toBe("sts.test");
});

test("without credentials, the error lists the possible sources", async () => {
  stubEnvs(NO_KEYS);
  const { getSigningKey, receivedRequests } = await createClient();
  await expect(getSigningKey()).rejects.toMatchObject({
    code: "CredentialsUnavailable",
    message: expect.stringMatching(/AWS_ACCESS_KEY_ID.*profile.*role/),
  });
  await expect((await createClient({ credentials: { accessKeyId: "only" } })).getSigningKey()).rejects.toThrow(
    "secretAccessKey is empty",
  );
  expect(receivedRequests).toEqual([]);
});

test("a provider's error is reported without its properties", async () => {
  const credentials = () => Promise.reject(Object.assign(new Error("vault is sealed"), { token: "hunter2" }));
  const error = await (await createClient({ credentials })).getSigningKey().catch((thrown) => thrown);
  expect(error.message).toContain("vault is sealed");
  expect(inspect(error)).not.toContain("hunter2");
});

test("credentials are refreshed in the background before they expire", async () => {
  const clock = createVirtualClock();
  const credentials = createRotatingProvider(clock);
  const { getSigningKey } = await createClient({ clock, credentials });
  expect(await getSigningKey()).toBe("KEY1");
  await clock.advanceSeconds(3200);
  expect(await getSigningKey()).toBe("KEY1");
  expect(credentials).toHaveBeenCalledTimes(1);
  await clock.advanceSeconds(200);
  expect(await Promise.all([getSigningKey(), getSigningKey()])).toEqual(["KEY1", "KEY1"]);
  await clock.advanceSeconds(3);
  expect(await getSigningKey()).toBe("KEY2");
  expect(credentials).toHaveBeenCalledTimes(2);
});

test("during a provider outage, cached credentials are used and lookups are rate-limited", async () => {
  const clock = createVirtualClock();
  const credentials = createRotatingProvider(clock);
  const { getSigningKey } = await createClient({ clock, credentials });
  await getSigningKey();
  credentials.mockRejectedValue(new Error("down"));
  await clock.advanceSeconds(3400);
  for (let second = 0; second < 190; second++) {
    expect(await getSigningKey()).toBe("KEY1");
    await clock.advanceSeconds(1);
  }
  expect(credentials.mock.calls.length).toBeLessThan(20);
});

test.each(["ExpiredTokenException", "UnrecognizedClientException"])(
  "during a provider outage, expired credentials are used until SQS returns %s",
  async (code) => {
    const clock = createVirtualClock();
    const credentials = createRotatingProvider(clock);
    let isRejected = false;
    const respond = (request) =>
      isRejected && getAccessKeyId(request) === "KEY1" ? createErrorResponse(code, 403) : { body: {} };
    const { getSigningKey } = await createClient({ clock, credentials }, respond);
    await getSigningKey();
    credentials.mockRejectedValue(new Error("down"));
    await clock.advanceSeconds(7200);
    expect(await getSigningKey()).toBe("KEY1");
    isRejected = true;
    await expect(getSigningKey()).rejects.toMatchObject({
      code: "CredentialsUnavailable",
      retryable: true,
      message: expect.stringContaining("down"),
    });
    credentials.mockResolvedValue({ accessKeyId: "FRESH", secretAccessKey: "s" });
    await clock.advanceSeconds(30);
    expect(await getSigningKey()).toBe("FRESH");
  },
);

test("a provider that hangs blocks requests only once", async () => {
  const clock = createVirtualClock();
  const credentials = createRotatingProvider(clock);
  const { getSigningKey } = await createClient({ clock, credentials });
  await getSigningKey();
  credentials.mockReturnValue(new Promise(() => {}));
  await clock.advanceSeconds(3600);
  await getSigningKey();
  await clock.advanceSeconds(60);
  const startMs = clock.monotonicMs();
  expect(await getSigningKey()).toBe("KEY1");
  expect(clock.monotonicMs()).toBe(startMs);
  expect(credentials).toHaveBeenCalledTimes(3);
});

test("whitespace around a credential is trimmed", async () => {
  const { sqs, connect } = await createTestEnvironment(
    { credentials: { ...TEST_CREDENTIALS, sessionToken: "token" } },
    { credentials: undefined },
  );
  stubEnvs({
    AWS_ACCESS_KEY_ID: `\uFEFF${TEST_CREDENTIALS.accessKeyId}\n`,
    AWS_SECRET_ACCESS_KEY: `${TEST_CREDENTIALS.secretAccessKey}\r\n`,
    AWS_SESSION_TOKEN: " token\n",
  });
  expect(await sqs.listQueues()).toEqual([]);
  stubEnvs({ AWS_SECRET_ACCESS_KEY: "another" });
  await expect(connect().listQueues()).rejects.toMatchObject({ code: "InvalidSignatureException" });
});

test.each([
  ["accessKeyId", "hunter2\u201d", "accessKeyId contains the invalid character U+201D"],
  ["secretAccessKey", "hunter2\u200b", "secretAccessKey contains the invalid character U+200B"],
  ["sessionToken", "hunter2\nmore", "sessionToken contains the invalid character U+000A"],
])("an invalid character in %s is reported without the value", async (field, value, expectedMessage) => {
  const { getSigningKey, receivedRequests } = await createClient({
    credentials: { ...TEST_CREDENTIALS, [field]: value },
  });
  const error = await getSigningKey().catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "CredentialsUnavailable", message: expect.stringContaining(expectedMessage) });
  expect(receivedRequests).toEqual([]);
  expect(inspect(error)).not.toContain("hunter2");
});

test("a token that SQS rejects as expired is refreshed, unless the credentials are static", async () => {
  const clock = createVirtualClock();
  const respond = (request) =>
    getAccessKeyId(request) === "KEY1" ? createErrorResponse("ExpiredTokenException", 403) : { body: {} };
  expect(
    await (await createClient({ clock, credentials: createRotatingProvider(clock) }, respond)).getSigningKey(),
  ).toBe("KEY2");
  const staticClient = await createClient(
    { clock, credentials: { accessKeyId: "KEY1", secretAccessKey: "s" } },
    respond,
  );
  await expect(staticClient.getSigningKey()).rejects.toMatchObject({ code: "ExpiredTokenException", attempts: 1 });
});

test("requests that share a failed lookup each have their own maybeApplied", async () => {
  const clock = createVirtualClock();
  const credentials = createRotatingProvider(clock);
  const { endpoint } = await startStubServer(({ index }) => {
    credentials.mockRejectedValue(new Error("down"));
    clock.blockEventLoop(3600);
    return index === 0 ? { status: 500 } : createErrorResponse("ExpiredTokenException", 403);
  });
  const sqs = new Sqs({ endpoint, clock, credentials, retry: { maxAttempts: 3, baseMs: 1 } });
  onTestFinished(() => sqs.close());
  const queue = sqs.queue(`${endpoint}/1/q`);
  await expect(queue.send(1)).rejects.toMatchObject({ code: "CredentialsUnavailable", maybeApplied: true });
  await expect(queue.send(2)).rejects.toMatchObject({ code: "CredentialsUnavailable", maybeApplied: false });
});

test("a string expiration is parsed", async () => {
  const clock = createVirtualClock();
  const credentials = vi.fn(() => ({ accessKeyId: "K", secretAccessKey: "s", expiration: getExpiration() }));
  const { getSigningKey } = await createClient({ clock, credentials });
  await getSigningKey();
  await clock.advanceSeconds(3700);
  expect(await getSigningKey()).toBe("K");
  expect(credentials).toHaveBeenCalledTimes(2);
});

test("a provider that never resolves times out", async () => {
  const { getSigningKey } = await createClient({
    clock: createVirtualClock(),
    credentials: () => new Promise(() => {}),
  });
  await expect(getSigningKey()).rejects.toThrow("No AWS credentials: timed out after 30000 ms");
});
