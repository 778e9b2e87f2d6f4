import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { formatEndpoint } from "../../src/local/http/host-allowlist.js";
import { startLocalSqs } from "../../src/local/index.js";
import { test } from "../cli/support.js";
import { createRedrivePolicy, startTestServer } from "./setup.js";

async function listQueues(endpoint, headers, method = "POST") {
  const formHeaders = { "content-type": "application/x-www-form-urlencoded", ...headers };
  const [response] = await once(
    request(`${endpoint}/?Action=ListQueues`, { method, headers: formHeaders }).end(),
    "response",
  );
  return { status: response.statusCode, body: await text(response) };
}

async function startWithQueue(options) {
  const local = await startLocalSqs({ queues: ["jobs"], ...options });
  onTestFinished(() => local.close());
  return local;
}

// Only Linux has all of 127.0.0.0/8 on its loopback interface.
test.runIf(process.platform === "linux")(
  "the server listens on host, and local.sqs connects to that address",
  async () => {
    const local = await startWithQueue({ host: "127.0.0.2" });

    expect(local.endpoint).toMatch(/^http:\/\/127\.0\.0\.2:\d+$/);
    expect(await local.sqs.listQueues()).toEqual([`${local.endpoint}/000000000000/jobs`]);
  },
);

test("the endpoint of a wildcard address is the loopback address", () => {
  expect(formatEndpoint({ address: "0.0.0.0", port: 5 })).toBe("http://127.0.0.1:5");
  expect(formatEndpoint({ address: "::", port: 5 })).toBe("http://[::1]:5");
});

test("queue URLs use the request's Host header, if it is allowed", async () => {
  const { endpoint } = await startWithQueue({ allowHosts: ["SQS"] });

  expect((await listQueues(endpoint, { host: "sqs:9324" })).body).toContain(">http://sqs:9324/000000000000/jobs<");
  expect(await listQueues(endpoint, { host: "other:9324" })).toMatchObject({
    status: 403,
    body: expect.stringContaining("Host other:9324 is not in --allow-host"),
  });
  for (const host of ["sqs.rebound.test", "sqs/x", "x@sqs"])
    expect((await listQueues(endpoint, { host })).status).toBe(403);
});

test("any IP address is an allowed Host once the host option is set", async () => {
  const [defaultServer, explicitHostServer] = [await startWithQueue(), await startWithQueue({ host: "127.0.0.1" })];

  for (const host of ["192.0.2.7:9324", "[2001:db8::7]:9324"]) {
    expect((await listQueues(defaultServer.endpoint, { host })).status).toBe(403);
    expect((await listQueues(explicitHostServer.endpoint, { host })).status).toBe(200);
  }
  expect((await listQueues(explicitHostServer.endpoint, { host: "rebound.test" })).status).toBe(403);
});

test("an allowed Host still rejects requests with an Origin, and unsigned GET and HEAD requests", async () => {
  const { endpoint } = await startWithQueue({ allowHosts: ["sqs"] });
  const getStatus = async (method, headers) => (await listQueues(endpoint, { host: "sqs", ...headers }, method)).status;

  expect(await getStatus("POST", { origin: "null" })).toBe(403);
  expect(await getStatus("GET")).toBe(403);
  expect(await getStatus("HEAD")).toBe(403);
  expect(await getStatus("GET", { authorization: "Basic YTpi" })).toBe(403);
  expect(await getStatus("GET", { authorization: "AWS4-HMAC-SHA256 Credential=a" })).toBe(200);
});

test("initial queues are created at startup, with the defaults of createQueue", async () => {
  const queues = ["plain", { name: "a.fifo", deadLetter: true }, { name: "b", deadLetter: "lost", maxReceives: 2 }];
  const { getQueue, server } = await startTestServer({ queues });
  expect(server.counts().requests).toEqual({});

  expect(await getQueue("plain").getAttributes("MessageRetentionPeriod")).toEqual({
    MessageRetentionPeriod: "1209600",
  });
  expect(await getQueue("a.fifo").getAttributes("RedrivePolicy")).toEqual(createRedrivePolicy("a-dead.fifo", 10));
  expect(await getQueue("b").getAttributes("RedrivePolicy")).toEqual(createRedrivePolicy("lost", 2));
});

test("the local command accepts --host, --allow-host and --queue", async ({ open }) => {
  const { start, run } = await open();
  const local = start("local --port 0 --host 127.0.0.1 --allow-host a,b --allow-host c --queue x,y --queue z:z-dead:3");
  const [endpoint] = await local.waitForOutput("stdout", /http:\/\/[\d.:]+(?=\n)/);

  for (const host of ["a", "c"])
    expect((await listQueues(endpoint, { host })).body.match(/<QueueUrl>/g)).toHaveLength(4);
  const policyResponse = await fetch(
    `${endpoint}/000000000000/z?Action=GetQueueAttributes&AttributeName.1=RedrivePolicy`,
  );
  expect(await policyResponse.text()).toMatch(/:z-dead&quot;,&quot;maxReceiveCount&quot;:3/);
  expect(await run("local --port 0 --queue a:b:0")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("NAME[:DEAD_NAME[:RECEIVES]]"),
  });
  expect(await run("local --port 0 --queue a!")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--queue cannot create "a!"'),
  });
  expect(await run("local --port 0 --allow-host a:1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--allow-host must"),
  });
});
