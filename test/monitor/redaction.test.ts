import { inspect } from "node:util";
import { SQSClient } from "@aws-sdk/client-sqs";
import { expect, onTestFinished, test, vi } from "vitest";
import { command, PermanentError, Sqs, startWorker } from "../../src/index.js";
import { redactError, redactSecrets } from "../../src/util/redact.js";
import { createTestEnvironment } from "../support/test-environment.js";

const SECRET = "c2VjcmV0LXZhbHVl0123456789";

test.each([
  "https://b.s3.amazonaws.com/a.mp4?X-Amz-Credential=$&X-Amz-Expires=60&X-Amz-Security-Token=$&X-Amz-Signature=$: 403",
  "https://d1.cloudfront.net/a.mp4?Expires=1&Signature=$&Key-Pair-Id=K1",
  "https://a.blob.core.windows.net/c/a.mp4?sv=2024&sig=$",
  "GET /a?access_token=$&api_key=$ failed.",
  "/fetch?url=https%3A%2F%2Fb%2Fa%3FX-Amz-Signature%3D$",
  "postgres://app:$@db:5432/videos and redis://:$@cache",
  "Authorization: Basic $\nx-amz-security-token:$\nX-Api-Key: $",
  "sent Bearer $.",
  'AWS_SECRET_ACCESS_KEY=$ PASSWORD="$" aws_session_token = $',
  String.raw`{"SessionToken":"$","body":"{\"client_secret\":\"$\"}"} { password: '$' }`,
])("the secrets in %j are redacted", (template) => {
  expect(redactSecrets(template.replaceAll("$", SECRET))).toBe(template.replaceAll("$", "[redacted]"));
});

test.each([
  '{\n    "SecretAccessKey": "$",\n    "SessionToken": "$",\n    "Expiration": "2027"\n}',
  '{ "SecretAccessKey" : "$", "Token" : "$" }',
  "{ secretAccessKey: '$', sessionToken: '$', password: '$', token: '$' } Map(1) { 'password' => '$' }",
  "Credentials:\n  SecretAccessKey: $\n  SessionToken: $\n",
  "<SignatureProvided>$</SignatureProvided><Token-0>$</Token-0><CanonicalRequestBytes>$</CanonicalRequestBytes>",
  "<SecretAccessKey>$</SecretAccessKey><SessionToken>$</SessionToken><Code>ExpiredToken</Code>",
  "Cookie: $\r\nSet-Cookie: $\r\nHost: a",
  `{ cookie: '$', "Authorization": "$" }`,
])("short secrets in %j are redacted, and a second pass changes nothing", (template) => {
  const expected = template.replaceAll("$", "[redacted]");
  expect(redactSecrets(template.replaceAll("$", "a=b"))).toBe(expected);
  expect(redactSecrets(expected)).toBe(expected);
});

test.each([
  ["Cookie: theme=dark; session=abc", "Cookie: [redacted]"],
  [inspect({ "set-cookie": ["a=1", "b=2"] }), "{ 'set-cookie': [[redacted]] }"],
  [inspect({ password: "it's" }), '{ password: "[redacted]" }'],
  [inspect({ password: `a'b"c` }), "{ password: `[redacted]` }"],
  [JSON.stringify({ password: 'a"b\\', user: "ann" }), '{"password":"[redacted]","user":"ann"}'],
])("the whole value in %j is redacted", (text, expected) => expect(redactSecrets(text)).toBe(expected));

test("a JSON Web Token is redacted without a name", () => {
  expect(redactSecrets("rejected eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln")).toBe("rejected [redacted]");
});

test.each([
  "Unexpected token: '}' in JSON, invalid token: expired",
  "Bearer authentication failed. Authorization: denied",
  "https://example.com:8080/a@b?key=videos/a.mp4&tokens=5",
  "Invalid cookie: expired",
  "The request signature does not match",
])("%j is unchanged", (text) => expect(redactSecrets(text)).toBe(text));

test("a credential in the environment is redacted, also if it is URL-encoded", () => {
  vi.stubEnv("AWS_SESSION_TOKEN", `${SECRET}/+`);
  expect(redactSecrets(`a ${SECRET}/+ b ${SECRET}%2F%2B`)).toBe("a [redacted] b [redacted]");
});

test("an error is copied without the secrets in its stack, causes and fields", () => {
  const url = new URL(`https://example.com/?token=${SECRET}`);
  const cause = new AggregateError([new DOMException(`GET ${url}`, "TimeoutError")]);
  const error = Object.assign(new RangeError(`GET ${url}`, { cause }), { status: 403, url });
  error.config = { headers: { Authorization: SECRET }, href: url.href, error };
  const copy = redactError(error);
  expect(inspect(copy, { depth: null, showHidden: true })).not.toContain(SECRET);
  expect(copy).toMatchObject({ name: "RangeError", status: 403, cause: { errors: [{ name: "TimeoutError" }] } });
  expect(error.message).toContain(SECRET);
});

/** Resolves to the reason in the dead letter of a job that `handler` fails, and to its log line. */
async function failJob(handler, clientOptions = {}) {
  const { sqs, seedQueue, startTestWorker } = await createTestEnvironment({}, clientOptions);
  const deadLetter = await sqs.createQueue("dead", { format: "text" });
  const worker = startTestWorker(await seedQueue(["a"]), handler, { deadLetter, stopAfter: { jobs: 1 } });
  await worker.done;
  const [message] = await deadLetter.receive();
  return { reason: message.deadLetter.reason, summary: worker.emitted.failed[0].summary };
}

test("the credentials from the worker's provider reach neither a dead letter nor the log", async () => {
  const credentials = {
    accessKeyId: "ASIAPROVIDER00000001",
    secretAccessKey: `${SECRET}a`,
    sessionToken: `b${SECRET}`,
  };
  const handler = () => Promise.reject(new PermanentError(Object.values(credentials).join(" ")));
  const { reason, summary } = await failJob(handler, { credentials: async () => credentials });
  expect(reason).toBe("[redacted] [redacted] [redacted]");
  expect(summary).toContain(reason);
});

test.each([
  ["is longer than the tail", 1, /: https:\/\/b\/a\?X-Amz-Security-Token=\[redacted\]: 403$/],
  ["is split by the start of the retained output", 12, /^[^Z]+Token=\[redacted\]: 403$/],
])("a token in a command's standard error that %s is redacted", async (_, lineCount, expected) => {
  vi.spyOn(process.stderr, "write").mockImplementation((_chunk, onWritten) => onWritten?.() ?? true);
  const line = `https://b/a?X-Amz-Security-Token=${"Z".repeat(2000)}: 403`;
  const script = `for i in $(seq ${lineCount}); do echo "$0" >&2; done; exit 65`;
  const { reason } = await failJob(command(["sh", "-c", script, line]));
  expect(reason).toMatch(expected);
});

test.each([
  ["static", (credentials) => credentials],
  ["provider", (credentials) => async () => credentials],
])("the %s credentials of sdkClient do not reach a dead letter", async (name, toOption) => {
  vi.spyOn(console, "error").mockReturnValue();
  const { local } = await createTestEnvironment();
  const values = ["id", "key", "session"].map((field) => `${name}${field}0123456789`);
  const [accessKeyId, secretAccessKey, sessionToken] = values;
  const credentials = toOption({ accessKeyId, secretAccessKey, sessionToken });
  const sdkClient = new SQSClient({ endpoint: local.endpoint, credentials });
  onTestFinished(() => sdkClient.destroy());
  await using sqs = new Sqs({ sdkClient });
  const queue = await sqs.createQueue("jobs", { deadLetter: true });
  await queue.send(1);
  await startWorker(queue, () => Promise.reject(new PermanentError(values.join(" "))), { stopAfter: { jobs: 1 } }).done;
  const [message] = await sqs.queue("jobs-dead").receive();
  expect(message.deadLetter.reason).toBe("[redacted] [redacted] [redacted]");
});
