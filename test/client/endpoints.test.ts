import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:https";
import { connect } from "node:net";
import { inspect } from "node:util";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Agent } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { resolveMetadataOrigin } from "../../src/client/config/metadata.js";
import { Sqs } from "../../src/index.js";
import { stubEnvFile, stubEnvs } from "../support/aws-files.js";
import { startMetadataStub } from "../support/metadata.js";
import { startStubServer, TEST_CREDENTIALS } from "../support/test-environment.js";

const RESPONSE = { body: { QueueUrl: "https://sqs.us-east-1.amazonaws.com/123456789012/q" } };
const createUrl = (host) => `https://${host}/123456789012/q`;
const createArn = (region, partition = "aws") => `arn:${partition}:sqs:${region}:123456789012:q`;

/** Purges `queue`, and returns the request's destination and signing region. All requests go to loopback. */
async function captureRequest(queue, env = {}, options = {}) {
  stubEnvs({ AWS_ENDPOINT_URL: undefined, ...env });
  const { endpoint, receivedRequests } = await startStubServer(() => RESPONSE);
  const origins = [];
  const dispatcher = new Agent().compose((dispatch) => (request, handler) => {
    origins.push(request.origin);
    return dispatch({ ...request, origin: endpoint, servername: "127.0.0.1" }, handler);
  });
  await new Sqs({ dispatcher, credentials: TEST_CREDENTIALS, ...options }).queue(queue).purge();
  const { headers, path, body } = receivedRequests.at(-1);
  expect(headers.host).toBe(new URL(origins[0]).host);
  const destination = origins[0] + path.replace(/\/$/, "");
  return {
    destination,
    region: headers.authorization.split("/")[2],
    requestCount: receivedRequests.length,
    queueUrl: JSON.parse(body).QueueUrl,
  };
}

const FIPS = { AWS_USE_FIPS_ENDPOINT: "true" };
const DUAL_STACK = { AWS_USE_DUALSTACK_ENDPOINT: "true" };

test.each([
  ["q", {}, "sqs.us-east-1.amazonaws.com", "us-east-1"],
  ["q", { AWS_REGION: undefined, AWS_DEFAULT_REGION: "eu-west-1" }, "sqs.eu-west-1.amazonaws.com", "eu-west-1"],
  ["q", { AWS_DEFAULT_REGION: "eu-west-1" }, "sqs.us-east-1.amazonaws.com", "us-east-1"],
  [createUrl("sqs.ap-south-1.amazonaws.com"), {}, "sqs.ap-south-1.amazonaws.com", "ap-south-1"],
  [createUrl("eu-west-2.queue.amazonaws.com"), {}, "sqs.eu-west-2.amazonaws.com", "eu-west-2"],
  [createUrl("queue.amazonaws.com"), { AWS_REGION: "eu-west-1" }, "sqs.us-east-1.amazonaws.com", "us-east-1"],
  [createUrl("vpce-1a.sqs.eu-west-3.vpce.amazonaws.com"), {}, "vpce-1a.sqs.eu-west-3.vpce.amazonaws.com", "eu-west-3"],
  [createUrl("sqs-fips.us-west-2.amazonaws.com"), {}, "sqs-fips.us-west-2.amazonaws.com", "us-west-2"],
  [createUrl("sqs.fr-par.example.test"), {}, "sqs.fr-par.example.test", "us-east-1"],
  [createUrl("sqs.us-west-2.amazonaws.com"), FIPS, "sqs-fips.us-west-2.amazonaws.com", "us-west-2"],
  [createArn("cn-north-1", "aws-cn"), {}, "sqs.cn-north-1.amazonaws.com.cn", "cn-north-1"],
  [createArn("cn-north-1", "aws-cn"), DUAL_STACK, "sqs.cn-north-1.api.amazonwebservices.com.cn", "cn-north-1"],
  [createArn("us-gov-west-1", "aws-us-gov"), FIPS, "sqs.us-gov-west-1.amazonaws.com", "us-gov-west-1"],
  [createArn("eusc-de-east-1", "aws-eusc"), {}, "sqs.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1"],
  [createArn("us-east-2"), { ...FIPS, ...DUAL_STACK }, "sqs-fips.us-east-2.api.aws", "us-east-2"],
  [createUrl("sqs.us-iso-east-1.c2s.ic.gov"), {}, "sqs.us-iso-east-1.c2s.ic.gov", "us-iso-east-1"],
  [createUrl("sqs.us-isob-east-1.sc2s.sgov.gov"), FIPS, "sqs-fips.us-isob-east-1.sc2s.sgov.gov", "us-isob-east-1"],
  [createArn("us-west-2"), { AWS_REGION: "fips-us-east-1" }, "sqs-fips.us-west-2.amazonaws.com", "us-west-2"],
])("%s with %j resolves to %s", async (queue, env, host, region) => {
  expect(await captureRequest(queue, env)).toMatchObject({
    destination: `https://${host}`,
    region,
    requestCount: queue === "q" ? 2 : 1,
  });
});

// biome-ignore format: one list
test.each([
  "us-east-1", "cn-northwest-1", "us-gov-east-1", "eusc-de-east-1", "us-iso-west-1", "us-isob-east-1", "eu-isoe-west-1",
  "us-isof-south-1", "fips-us-east-2", "us-west-1-fips", "fips-us-gov-west-1", "xx-new-1",
])("in %s, each variant of the host is the one that the AWS SDK resolves", async (region) => {
  for (const [useFipsEndpoint, useDualstackEndpoint] of [[false, false], [false, true], [true, false], [true, true]]) {
    const { config } = new SQSClient({ region, useFipsEndpoint, useDualstackEndpoint, credentials: TEST_CREDENTIALS });
    const Region = await config.region();
    const parameters = { Region, UseFIPS: await config.useFipsEndpoint(), UseDualStack: useDualstackEndpoint };
    const env = { AWS_USE_FIPS_ENDPOINT: `${useFipsEndpoint}`, AWS_USE_DUALSTACK_ENDPOINT: `${useDualstackEndpoint}` };
    const destination = config.endpointProvider(parameters).url.origin;
    expect(await captureRequest("q", env, { region })).toMatchObject({ destination, region: Region });
  }
});

test("the credentials file's region takes precedence over the config file's", async () => {
  stubEnvFile("AWS_CONFIG_FILE", "[default]\nregion = eu-west-1\n");
  stubEnvFile("AWS_SHARED_CREDENTIALS_FILE", "[default]\nregion = us-west-2\n");
  expect((await captureRequest("q", { AWS_REGION: undefined })).region).toBe("us-west-2");
});

test.each([
  [{}, "", "http://169.254.169.254"],
  [{ AWS_PROFILE: "missing" }, "", "http://169.254.169.254"],
  [{ AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE: "IPv6" }, "", "http://[fd00:ec2::254]"],
  [{}, "ec2_metadata_service_endpoint_mode = IPv6", "http://[fd00:ec2::254]"],
  [
    { AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE: "IPv4" },
    "ec2_metadata_service_endpoint_mode = IPv6",
    "http://169.254.169.254",
  ],
  [
    { AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE: "IPv6" },
    "ec2_metadata_service_endpoint = http://a.test/",
    "http://a.test",
  ],
  [
    { AWS_EC2_METADATA_SERVICE_ENDPOINT: "http://b.test" },
    "ec2_metadata_service_endpoint = http://a.test",
    "http://b.test",
  ],
  [{ AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE: "v6" }, "", expect.stringContaining('IPv4 or IPv6, got "v6"')],
])("the metadata origin is resolved from %j and %j without a request", async (env, setting, origin) => {
  stubEnvs({ AWS_EC2_METADATA_SERVICE_ENDPOINT: undefined, ...env });
  stubEnvFile("AWS_CONFIG_FILE", `[default]\n${setting}\n`);
  expect(await Promise.try(resolveMetadataOrigin).catch((error) => error.message)).toEqual(origin);
});

test("an ARN determines the queue's URL and region, with no region set", async () => {
  const { queueUrl } = await captureRequest(createArn("eu-north-1"), { AWS_REGION: undefined });
  expect(queueUrl).toBe(createUrl("sqs.eu-north-1.amazonaws.com"));
});

test("endpoint settings have the AWS SDKs' precedence, and override the queue URL's host", async () => {
  stubEnvFile(
    "AWS_CONFIG_FILE",
    `[default]\nendpoint_url = http://profile.test\n[profile tuned]\nendpoint_url = http://profile.test\nservices = mine\n[services mine]\nsqs =\n  endpoint_url = http://services.test\n`,
  );
  const getDestination = async (env, options) =>
    (await captureRequest(createUrl("chosen.test"), env, options)).destination;
  const bothVariables = { AWS_ENDPOINT_URL: "http://all.test", AWS_ENDPOINT_URL_SQS: "http://sqs.test" };
  expect(await getDestination({})).toBe("http://profile.test");
  expect(await getDestination({}, { profile: "tuned" })).toBe("http://services.test");
  expect(await getDestination({ AWS_ENDPOINT_URL: "http://all.test" })).toBe("http://all.test");
  expect(await getDestination(bothVariables)).toBe("http://sqs.test");
  expect(await getDestination(bothVariables, { endpoint: "http://option.test:81/prefix" })).toBe(
    "http://option.test:81/prefix",
  );
  expect(await getDestination({ ...bothVariables, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "true" })).toBe(
    "https://chosen.test",
  );
});

test("a named profile that ignores configured endpoints ignores the environment's too", async () => {
  stubEnvFile(
    "AWS_CONFIG_FILE",
    "[profile strict]\nignore_configured_endpoint_urls = true\n[profile plain]\nregion = eu-west-1\n",
  );
  const getDestination = async (profile) =>
    (await captureRequest(createUrl("chosen.test"), { AWS_ENDPOINT_URL: "http://all.test" }, { profile })).destination;
  expect(await getDestination("strict")).toBe("https://chosen.test");
  expect(await getDestination("plain")).toBe("http://all.test");
});

test("the region comes from the profile, then from the instance", async () => {
  await startMetadataStub({ "placement/region": "sa-east-1" });
  stubEnvFile("AWS_CONFIG_FILE", "[profile work]\nregion = ca-central-1\n");
  expect((await captureRequest("q", { AWS_REGION: undefined })).region).toBe("sa-east-1");
  expect((await captureRequest("q", { AWS_PROFILE: "work" })).region).toBe("ca-central-1");
});

test("a missing region or profile fails with a remediation", async () => {
  await expect(captureRequest("q", { AWS_REGION: undefined })).rejects.toMatchObject({
    code: "RegionMissing",
    message: expect.stringContaining("AWS_REGION"),
  });
  await expect(captureRequest("q", {}, { profile: "typo" })).rejects.toThrow('profile "typo" is in neither');
});

test.each(["", "my queue", "a".repeat(81), "https://host.test/", "arn:aws:sns:us-east-1:1:topic", undefined])(
  "%j is rejected as a queue",
  (queue) => expect(() => new Sqs().queue(queue)).toThrow("queue must be a URL, an ARN or a name"),
);

test("HTTPS uses the proxy and trusts AWS_CA_BUNDLE, and loopback bypasses the proxy", async () => {
  const openssl = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=sqs.test";
  const pem = execFileSync("openssl", openssl.split(" "), { stdio: ["ignore", "pipe", "ignore"] });
  const tlsServer = createServer({ key: pem, cert: pem }, (_, response) => response.end('{"QueueUrls":["proxied"]}'));
  await once(tlsServer.listen(0, "127.0.0.1"), "listening");
  const proxy = await startStubServer(() => ({ status: 500 }));
  const tunnels = [];
  proxy.server.on("connect", (request, socket) => {
    tunnels.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket
      .pipe(connect(tlsServer.address().port, "127.0.0.1").on("error", () => {}))
      .pipe(socket.on("error", () => {}));
  });
  const loopbackServer = await startStubServer(() => ({ body: { QueueUrls: ["direct"] } }));
  stubEnvs({ HTTPS_PROXY: proxy.endpoint, HTTP_PROXY: proxy.endpoint });
  const listQueues = async (endpoint) => {
    const sqs = new Sqs({ endpoint });
    return sqs.listQueues().finally(() => sqs.close());
  };
  onTestFinished(() => tlsServer.close());

  await expect(listQueues("https://sqs.test")).rejects.toMatchObject({
    code: "DEPTH_ZERO_SELF_SIGNED_CERT",
    attempts: 1,
  });
  stubEnvFile("AWS_CA_BUNDLE", pem);
  expect(await listQueues("https://sqs.test")).toEqual(["proxied"]);
  expect(await listQueues(loopbackServer.endpoint)).toEqual(["direct"]);
  expect(tunnels).toEqual(["sqs.test:443", "sqs.test:443"]);
});

test("a malformed proxy URL is rejected without its password", async () => {
  stubEnvs({ HTTPS_PROXY: "http://user:hunter2@[bad" });
  const error = await new Sqs({ endpoint: "https://sqs.test" }).listQueues().catch((thrown) => thrown);
  expect(error.message).toContain("HTTPS_PROXY");
  expect(inspect(error)).not.toContain("hunter2");
});
