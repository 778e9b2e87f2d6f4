import { describe } from "vitest";
import { startStubServer } from "../support/test-environment.js";
import { createRange, parseJsonLines, test } from "./support.js";

const SHORT_INTERVAL_FLAGS = "--quiet-seconds 0.5 --interval-seconds 0.1";

describe.concurrent("wait", () => {
  test("exits with code 0 when the queue is empty and --max-dead allows the dead letters", async ({ open, expect }) => {
    const { sqs, start } = await open();
    const queue = await sqs.createQueue("videos", { deadLetter: true });
    await Promise.all([queue.sendAll(createRange(3)), sqs.queue("videos-dead").send(1)]);
    const { waitForOutput, ended } = start(`wait videos --max-dead 1 ${SHORT_INTERVAL_FLAGS}`);
    await waitForOutput("stderr", /Waiting ░+ 0 of 3\n/);
    await queue.flush();
    const { code, stdout } = await ended;
    expect(stdout).toMatch(/^videos is empty, after .*\. No job was dead-lettered meanwhile; videos-dead holds 1\.\n$/);
    expect(code).toBe(0);
  });

  test("exits with code 1 if jobs died before its first sample", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("videos", { deadLetter: true });
    await sqs.queue("videos-dead").sendAll(createRange(3));
    const expected = { code: 1, stderr: expect.stringContaining("--max-dead 3") };
    expect(await run(`wait videos ${SHORT_INTERVAL_FLAGS}`)).toMatchObject(expected);
    expect(await run(`wait videos --max-dead 2 ${SHORT_INTERVAL_FLAGS}`)).toMatchObject(expected);
    expect(await run("wait videos --max-dead -1")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--max-dead"),
    });
    expect(await run("wait videos --dead-letter videos")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("another queue"),
    });
  });

  test("counts a shared dead-letter queue once, and exits with code 1", async ({ open, expect }) => {
    const { sqs, start } = await open();
    const [, bulk] = await Promise.all(["paid", "bulk"].map((name) => sqs.createQueue(name, { deadLetter: "dead" })));
    const failed = await sqs.createQueue("failed");
    await bulk.send(1);
    const { waitForOutput, ended } = start(`wait paid,bulk --dead-letter failed --json ${SHORT_INTERVAL_FLAGS}`);
    await waitForOutput("stdout", /"progress".*"visible":1/);
    await Promise.all([sqs.queue("dead").sendAll(createRange(2)), failed.send(1)]);
    await bulk.flush();
    const { code, stdout } = await ended;
    expect(parseJsonLines(stdout).at(-1)).toMatchObject({
      event: "drained",
      queues: ["paid", "bulk"],
      left: 0,
      died: 3,
    });
    expect(code).toBe(1);
  });

  test("ignores the dead letters of a queue that shares its dead-letter queue", async ({ open, expect }) => {
    let canReceive = true;
    const { sqs, run } = await open({ allow: (action) => canReceive || action !== "ReceiveMessage" });
    const [, bulk] = await Promise.all(["paid", "bulk"].map((name) => sqs.createQueue(name, { deadLetter: "dead" })));
    await sqs.queue("dead").send(1, { attributes: { "sqs-crew.source": await bulk.url() } });
    expect(await run("wait paid --quiet-seconds 0")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("dead holds 0, apart from 1 of other queues."),
    });
    expect(await sqs.queue("dead").stats()).toMatchObject({ visible: 1 });
    expect(await run("wait bulk --quiet-seconds 0")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("with --source"),
    });
    canReceive = false;
    expect(await run("wait paid --quiet-seconds 0")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("dead holds 1 (1 unread, which may be from other queues)."),
      stderr: expect.stringContaining("Cannot read the sources in dead"),
    });
  });

  test("reports the remaining jobs on a timeout or a signal", async ({ open, expect }) => {
    const { sqs, run, start } = await open();
    await (await sqs.createQueue("videos")).sendAll(createRange(2));
    const timedOut = await run("wait videos --timeout-seconds 0.2");
    expect(timedOut).toMatchObject({ code: 1, stdout: expect.stringMatching(/^Timed out after /) });
    const { child, waitForOutput, ended } = start("wait videos");
    await waitForOutput("stderr", /0 of 2/);
    child.kill("SIGINT");
    const expectedOutput = /^Interrupted after .*, with about 2 jobs left\. No dead-letter queue was watched/;
    expect(await ended).toMatchObject({ code: 1, stdout: expect.stringMatching(expectedOutput) });
  });

  test("fails if the dead-letter queue is unreadable", async ({ open, expect }) => {
    const { sqs, run } = await open();
    await sqs.createQueue("videos", { deadLetter: true });
    await sqs.deleteQueue("videos-dead");
    expect(await run("wait videos")).toMatchObject({ code: 1, stderr: expect.stringContaining("--no-dead-letter") });
    expect(await run(`wait videos --no-dead-letter ${SHORT_INTERVAL_FLAGS}`)).toMatchObject({ code: 0 });
  });

  test("retries during an outage of the dead-letter queue", async ({ open, expect }) => {
    let failureCount = 0;
    const allow = (_action, queue) => {
      if (queue === "videos-dead" && failureCount++ < 3) throw new Error("down");
      return true;
    };
    const { run } = await open({ allow, queues: [{ name: "videos", deadLetter: true }] });
    expect(await run(`wait videos ${SHORT_INTERVAL_FLAGS}`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("No job was dead-lettered"),
      stderr: expect.stringContaining("Still waiting."),
    });
  });
});

test("wait resolves a bare --dead-letter name in each source's account and region", async ({ open, expect }) => {
  const describedArns = new Set();
  const { endpoint } = await startStubServer(({ action, headers, body }) => {
    const { QueueName, QueueOwnerAWSAccountId = "000000000000", QueueUrl } = JSON.parse(body);
    if (action === "GetQueueUrl") return { body: { QueueUrl: `${endpoint}/${QueueOwnerAWSAccountId}/${QueueName}` } };
    const signingRegion = headers.authorization.split("/")[2];
    const QueueArn = `arn:aws:sqs:${signingRegion}${new URL(QueueUrl).pathname.replaceAll("/", ":")}`;
    describedArns.add(QueueArn);
    return { body: { Attributes: { QueueArn, ApproximateNumberOfMessages: "0" } } };
  });
  const { run } = await open();
  const { code } = await run(
    `wait local,arn:aws:sqs:eu-west-1:111122223333:remote --dead-letter failed ${SHORT_INTERVAL_FLAGS}`,
    { env: { AWS_ENDPOINT_URL: endpoint, AWS_REGION: "us-east-1" } },
  );
  expect(code).toBe(0);
  expect([...describedArns].sort()).toEqual([
    "arn:aws:sqs:eu-west-1:111122223333:failed",
    "arn:aws:sqs:eu-west-1:111122223333:remote",
    "arn:aws:sqs:us-east-1:000000000000:failed",
    "arn:aws:sqs:us-east-1:000000000000:local",
  ]);
});
