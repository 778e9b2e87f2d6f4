// Every host name here is reached through a proxy on loopback, which connects each tunnel to a test server.
import { hash } from "node:crypto";
import { once } from "node:events";
import { createSecureServer } from "node:http2";
import { createServer } from "node:https";
import { connect } from "node:net";
import { Agent } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { Sqs, startWorker } from "../../src/index.js";
import { stubEnvFile, stubEnvs } from "../support/aws-files.js";
import { createCertificate } from "../support/certificate.js";
import { startStubServer } from "../support/test-environment.js";

const STS_RESPONSE = `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId>
  <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>`;
const rejectConnect = (status) => (socket) => socket.end(`HTTP/1.1 ${status} No\r\nContent-Length: 0\r\n\r\n`);

/** Each of `faults` handles one CONNECT request. Later requests get a tunnel to `upstream`. */
async function startProxy(upstream, faults = []) {
  const { server, endpoint } = await startStubServer(() => ({ status: 500 }));
  const tunnels = [];
  server.on("connect", (request, socket) => {
    tunnels.push(request);
    socket.on("error", () => {});
    if (faults.length > 0) return faults.shift()(socket);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(new URL(upstream).port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  stubEnvs({ HTTP_PROXY: endpoint });
  return { endpoint, tunnels };
}

function createClient(options) {
  const sqs = new Sqs({ retry: { baseMs: 1 }, ...options });
  onTestFinished(() => sqs.close());
  return sqs;
}

/** Starts an HTTPS server on loopback, with the self-signed certificate `pem`. */
async function startTlsServer(body) {
  const pem = createCertificate();
  const server = createServer({ key: pem, cert: pem }, (_, response) => response.end(body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { pem, endpoint: `https://127.0.0.1:${server.address().port}` };
}

/** Returns a function that sends a request as a role assumed at `stsEndpoint`, and resolves to its Authorization. */
async function createRoleCaller(stsEndpoint, settings = "") {
  stubEnvs({ AWS_ACCESS_KEY_ID: undefined, AWS_ENDPOINT_URL_STS: stsEndpoint });
  stubEnvFile("AWS_SHARED_CREDENTIALS_FILE", "[base]\naws_access_key_id = BASE\naws_secret_access_key = s\n");
  const role = "role_arn = arn:aws:iam::123456789012:role/jobs\nsource_profile = base";
  stubEnvFile("AWS_CONFIG_FILE", `[profile role]\n${role}\n${settings}\n`);
  const { endpoint, receivedRequests } = await startStubServer(() => ({ body: {} }));
  const sqs = createClient({ endpoint, profile: "role", retry: { maxAttempts: 1 } });
  return () => sqs.listQueues().then(() => receivedRequests.at(-1).headers.authorization);
}

test.each([
  ["returns 503", rejectConnect(503)],
  ["returns 429", rejectConnect(429)],
  ["closes the connection", (socket) => socket.end()],
  ["resets the connection", (socket) => socket.resetAndDestroy()],
  ["drops the tunnel", (socket) => socket.end("HTTP/1.1 200 OK\r\n\r\n")],
])("a worker starts although the proxy at first %s", async (_, fault) => {
  const responses = {
    GetQueueUrl: { QueueUrl: "http://sqs.test/1/jobs" },
    GetQueueAttributes: { Attributes: { VisibilityTimeout: "30" } },
    ReceiveMessage: { Messages: [{ MessageId: "m", ReceiptHandle: "r", Body: "1", MD5OfBody: hash("md5", "1") }] },
  };
  const upstream = await startStubServer(({ action }) => ({
    body: responses[action] ?? { Successful: [{ Id: "0" }] },
  }));
  const faults = [fault, fault, fault];
  await startProxy(upstream.endpoint, faults);
  const queue = createClient({ endpoint: "http://sqs.test" }).queue("jobs");
  const result = await startWorker(queue, () => {}, { stopAfter: { jobs: 1 } }).on("error", () => {}).done;
  expect(result.succeeded).toBe(1);
  expect(faults).toEqual([]);
});

test.each([403, 407])("a proxy's %i is not retried, and is reported as ProxyRefused", async (status) => {
  await startProxy(undefined, [rejectConnect(status)]);
  await expect(createClient({ endpoint: "https://sqs.test" }).listQueues()).rejects.toMatchObject({
    code: "ProxyRefused",
    attempts: 1,
    maybeApplied: false,
    message: expect.stringContaining(`status ${status}`),
  });
});

test.each([
  ["", undefined],
  ["me:pw@", `Basic ${btoa("me:pw")}`],
])("a proxy may be specified as %shost:port", async (userInfo, authorization) => {
  const upstream = await startStubServer(() => ({ body: { QueueUrls: ["proxied"] } }));
  const { endpoint, tunnels } = await startProxy(upstream.endpoint);
  stubEnvs({ http_proxy: "", HTTP_PROXY: `${userInfo}localhost:${new URL(endpoint).port}` });
  expect(await createClient({ endpoint: "http://sqs.test" }).listQueues()).toEqual(["proxied"]);
  expect(tunnels.map(({ headers }) => headers["proxy-authorization"])).toEqual([authorization]);
});

test.each([
  [503, true],
  [403, false],
])("after a proxy's %i for an STS request, retryable is %s", async (status, retryable) => {
  await startProxy(undefined, Array(10).fill(rejectConnect(status)));
  const getAuthorization = await createRoleCaller("https://sts.test");
  await expect(getAuthorization()).rejects.toMatchObject({ code: "CredentialsUnavailable", retryable });
});

test("STS is trusted by AWS_CA_BUNDLE or the profile's ca_bundle, and not without", async () => {
  const { pem, endpoint } = await startTlsServer(STS_RESPONSE);
  await expect((await createRoleCaller(endpoint))()).rejects.toThrow("self-signed");
  stubEnvFile("AWS_CA_BUNDLE", pem);
  expect(await (await createRoleCaller(endpoint))()).toContain("Credential=ROLE/");
  const setting = `ca_bundle = ${process.env.AWS_CA_BUNDLE}`;
  stubEnvs({ AWS_CA_BUNDLE: undefined });
  expect(await (await createRoleCaller(endpoint, setting))()).toContain("Credential=ROLE/");
});

test("SQS is trusted by the profile's ca_bundle, which AWS_CA_BUNDLE overrides", async () => {
  const { pem, endpoint } = await startTlsServer('{"QueueUrls":["direct"]}');
  stubEnvFile("AWS_CA_BUNDLE", pem);
  const path = process.env.AWS_CA_BUNDLE;
  stubEnvFile("AWS_CONFIG_FILE", `[default]\nca_bundle = ${path}\n`);
  stubEnvs({ AWS_CA_BUNDLE: undefined });
  expect(await createClient({ endpoint }).listQueues()).toEqual(["direct"]);
  stubEnvs({ AWS_CA_BUNDLE: `${path}.missing` });
  await expect(createClient({ endpoint }).listQueues()).rejects.toThrow("AWS_CA_BUNDLE or ca_bundle cannot be read");
});

test.each(["directly", "through a proxy"])("a server that offers HTTP/2 is called %s over HTTP/1.1", async (route) => {
  const pem = createCertificate();
  const server = createSecureServer({ key: pem, cert: pem, allowHTTP1: true }, (request, response) => {
    response.end(JSON.stringify({ QueueUrls: [request.httpVersion] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const directEndpoint = `https://127.0.0.1:${server.address().port}`;
  stubEnvFile("AWS_CA_BUNDLE", pem);
  await startProxy(directEndpoint);
  expect(
    await createClient({ endpoint: route === "directly" ? directEndpoint : "https://sqs.test" }).listQueues(),
  ).toEqual(["1.1"]);
});

test("an untrusted certificate gets the applicable remediation, with and without a dispatcher", async () => {
  const { pem: ca, endpoint } = await startTlsServer('{"QueueUrls":["direct"]}');
  await expect(createClient({ endpoint }).listQueues()).rejects.toThrow("in AWS_CA_BUNDLE");
  await expect(createClient({ endpoint, dispatcher: new Agent() }).listQueues()).rejects.toThrow("{ connect: { ca } }");
  expect(await createClient({ endpoint, dispatcher: new Agent({ connect: { ca } }) }).listQueues()).toEqual(["direct"]);
});
