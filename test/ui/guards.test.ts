import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { monitor } from "../../src/index.js";
import { test as cliTest } from "../cli/support.js";
import { createTestEnvironment } from "../support/test-environment.js";
import { getTotalRequestCount, sendDeadLetters, sendRequest, startTestUi } from "./support.js";

const SEND_INPUT = { queue: "jobs", text: "1", format: "json" };

async function setUpUi(options = {}) {
  const { sqs, local, seedQueue } = await createTestEnvironment();
  const jobsQueue = await seedQueue(["a"], { deadLetter: true });
  const ids = await sendDeadLetters(sqs, jobsQueue, [["b", "boom"]]);
  return { local, ids, ...(await startTestUi(sqs, options)) };
}

test("serves the page on loopback, with a Content Security Policy that blocks other origins", async () => {
  const { url } = await setUpUi();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{36}\/$/);
  const { status, headers, body } = await sendRequest(url);
  expect(status).toBe(200);
  expect(body).toContain("page.js");
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  expect((await sendRequest(`${url}page.js`)).body).toMatch(/\/\*! preact.*Copyright.*\/\*! uplot.*Copyright/s);
  expect((await sendRequest(url.slice(0, -1))).headers.location).toBe(new URL(url).pathname);
  for (const path of ["index.d.ts", "..%2Fcli%2Fmain.js", "api/getConfig"])
    expect((await sendRequest(url + path)).status).toBe(404);
});

test("rejects a missing token, a truncated token and another server's token", async () => {
  const [{ origin, url, local }, otherUi] = [await setUpUi(), await setUpUi()];
  const initialRequestCount = getTotalRequestCount(local);
  for (const path of ["/", `${new URL(url).pathname.slice(0, -2)}/`, new URL(otherUi.url).pathname]) {
    expect(await sendRequest(origin + path)).toMatchObject({
      status: 403,
      body: expect.stringContaining("Invalid token"),
    });
    const response = await sendRequest(
      `${origin}${path}api/sendMessage`,
      { method: "POST", headers: { origin } },
      JSON.stringify(SEND_INPUT),
    );
    expect(response.status).toBe(403);
  }
  expect(getTotalRequestCount(local)).toBe(initialRequestCount);
});

test("rejects a foreign Host or Origin header, even with a valid token", async () => {
  const { url, postJson, local } = await setUpUi();
  const initialRequestCount = getTotalRequestCount(local);
  for (const headers of [
    { origin: "http://elsewhere.test" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { host: "elsewhere.test", origin: "http://elsewhere.test" },
    { host: "localhost.elsewhere.test", origin: "http://localhost.elsewhere.test" },
  ]) {
    expect((await postJson("sendMessage", SEND_INPUT, headers)).status).toBe(403);
    expect((await sendRequest(url, { headers })).status).toBe(403);
  }
  expect((await sendRequest(`${url}api/sendMessage`, { method: "POST" }, JSON.stringify(SEND_INPUT))).status).toBe(403);
  expect(getTotalRequestCount(local)).toBe(initialRequestCount);
  // An SSH tunnel changes the port in Host and Origin.
  expect(
    (await postJson("sendMessage", SEND_INPUT, { host: "localhost:9000", origin: "http://localhost:9000" })).status,
  ).toBe(200);
});

test("read-only mode rejects writes, and loads from a queue with a redrive policy", async () => {
  const { postJson, callApi, ids, local } = await setUpUi({ readOnly: true });
  for (const [method, input] of [
    ["sendMessage", SEND_INPUT],
    ["redriveMessages", { queue: "jobs-dead" }],
    ["redriveMessages", { queue: "jobs-dead", ids, text: "c", force: true }],
    ["deleteMessages", { queue: "jobs-dead", ids, sentBeforeMs: 0, force: true }],
    ["deleteMessages", { queue: "jobs", sentBeforeMs: 0, purge: true }],
    ["loadMessages", { queue: "jobs", maxCount: 10, force: true }],
  ]) {
    expect(await postJson(method, input)).toMatchObject({ status: 403, body: expect.stringContaining("read-only") });
  }
  expect(local.ledger.map(({ event }) => event)).toEqual(["sent", "sent"]);
  await callApi("loadMessages", { queue: "jobs-dead", maxCount: 10 });
  expect((await callApi("searchMessages", { queue: "jobs-dead", search: "", rowCount: 10 })).ids).toEqual(ids);
});

test("rejects a body that is too large, has no Content-Length, or is not a JSON object", async () => {
  const { url, origin } = await setUpUi();
  const fetchStatus = async (headers, body) =>
    (await sendRequest(`${url}api/sendMessage`, { method: "POST", headers: { origin, ...headers } }, body)).status;
  // The body is never completed, so the 413 must be based on Content-Length alone.
  expect(await fetchStatus({ "content-length": 8 * 2 ** 20 + 1 }, "{")).toBe(413);
  expect(await fetchStatus({ "transfer-encoding": "chunked" }, "{}")).toBe(411);
  for (const body of ["{", "null", "7"]) expect(await fetchStatus({}, body)).toBe(400);
});

test.for([
  ["sendMessage", { ...SEND_INPUT, queue: "http://127.0.0.1:1/000000000000/jobs" }, 400, "only letters"],
  ["redriveMessages", { queue: "jobs-dead", to: "arn:aws:sqs:eu-west-1:000000000000:jobs" }, 400, "only letters"],
  ["deleteMessages", { queue: "jobs-dead", sentBeforeMs: 0, ids: [] }, 400, "ids: Too small"],
  ["deleteMessages", { queue: "jobs-dead", sentBeforeMs: 0, ids: null }, 400, "ids: Invalid input"],
  ["deleteMessages", { queue: "jobs-dead", sentBeforeMs: 0, ids: ["a"], purge: true }, 400, "combined with ids"],
  ["deleteMessages", { queue: "jobs-dead", sentBeforeMs: 0, purge: "false" }, 400, "purge: Invalid input"],
  ["deleteMessages", { queue: "jobs-dead", sentBeforeMs: 1e15 }, 400, "sentBeforeMs"],
  ["redriveMessages", { queue: "jobs-dead", text: "the same for all" }, 400, "exactly 1 message ID"],
  ["redriveMessages", { queue: "jobs-dead", to: "jbos" }, 502, "jbos"],
  ["sendMessage", { ...SEND_INPUT, text: "{" }, 400, "not valid JSON"],
  ["sendMessage", { ...SEND_INPUT, text: `"${"x".repeat(2 ** 20)}"` }, 400, "1048576"],
  ["loadMessages", { queue: "jobs-dead", maxCount: 10_001 }, 400, "maxCount: Too big"],
  ["constructor", {}, 404, "No route for POST /api/constructor"],
])(
  "rejects an invalid request (%#: %s) without affecting any message",
  async ([method, input, status, expectedError]) => {
    const { postJson, local } = await setUpUi();
    expect(await postJson(method, input)).toMatchObject({ status, body: expect.stringContaining(expectedError) });
    expect(local.ledger.map(({ event }) => event)).toEqual(["sent", "sent"]);
  },
);

test("a worker's /jobs rejects a loopback request with a foreign Host header", async () => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const server = createServer(monitor(startTestWorker(await seedQueue([]), () => {}))).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const fetchStatus = async (path, host) =>
    (await sendRequest(`http://127.0.0.1:${server.address().port}${path}`, { headers: { host } })).status;
  expect(await fetchStatus("/jobs", "elsewhere.test")).toBe(403);
  expect(await fetchStatus("/jobs", "localhost:80")).toBe(200);
  expect(await fetchStatus("/healthz", "elsewhere.test")).toBe(200);
});

cliTest("the command prints its URL, sends no SQS request, and reports invalid flags", async ({ open }) => {
  const { start, run, server } = await open();
  const { child, ended, waitForOutput } = start("ui --read-only");
  const [url] = await waitForOutput("stdout", /http\S+(?=\n)/);
  const { origin, port } = new URL(url);
  const response = await sendRequest(
    `${url}api/sendMessage`,
    { method: "POST", headers: { origin } },
    JSON.stringify(SEND_INPUT),
  );
  expect(response.body).toContain("read-only");
  expect(await run(`ui --port ${port}`)).toMatchObject({ code: 1, stderr: expect.stringContaining("with --port") });
  const { code, stderr } = await run("ui --worker http://me:secret@127.0.0.1:1");
  expect(code).toBe(2);
  expect(stderr).toContain("--worker must be a URL");
  expect(stderr).not.toContain("secret");
  child.kill("SIGINT");
  expect((await ended).code).toBe(0);
  expect(getTotalRequestCount(server)).toBe(0);
});

test("a scan of a FIFO queue with a redrive policy must be confirmed", async () => {
  const { postJson, local } = await setUpUi();
  await local.sqs.createQueue("orders.fifo", { deadLetter: true });
  const input = { queue: "orders.fifo", maxCount: 10 };
  expect(await postJson("loadMessages", input)).toMatchObject({
    status: 403,
    body: expect.stringContaining("must be confirmed"),
  });
  expect(await postJson("loadMessages", { ...input, force: true })).toMatchObject({
    status: 200,
    body: expect.stringContaining('"result"'),
  });
});
