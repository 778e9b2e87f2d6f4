import { spawn } from "node:child_process";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { SQS } from "@aws-sdk/client-sqs";
import { expect, onTestFinished } from "vitest";
import { CLI_PATH, captureProcess, createRange, test } from "../cli/support.js";
import { credentials } from "./setup.js";

const COMMAND = "local --port 0 --data-dir data --queue jobs";
const QueueUrl = "jobs";

async function spawnServer(start, options) {
  const server = start(COMMAND, options);
  const [endpoint] = await server.waitForOutput("stdout", /http:\/\/[\d.:]+(?=\n)/);
  const sdk = new SQS({ endpoint, region: "us-east-1", credentials: { ...credentials }, maxAttempts: 1 });
  onTestFinished(() => sdk.destroy());
  return { ...server, sdk };
}

test("all acknowledged sends and deletes persist after SIGKILL under load", async ({ open }) => {
  const { start, directory } = await open();
  const [sentIds, deleteRequestedIds, deletedIds] = [new Set(), new Set(), new Set()];
  // Large enough to trigger journal compaction during the test.
  const MessageBody = "x".repeat(100_000);

  for (const sendCount of [7, 60, 130]) {
    const { sdk, child, ended } = await spawnServer(start);
    const targetCount = sentIds.size + sendCount;
    const generateLoad = async () => {
      for (let iteration = 0; iteration < 200; iteration++) {
        sentIds.add((await sdk.sendMessage({ QueueUrl, MessageBody })).MessageId);
        if (sentIds.size >= targetCount) child.kill("SIGKILL");
        if (iteration % 5 === 0) continue;
        const [{ MessageId, ReceiptHandle }] = (await sdk.receiveMessage({ QueueUrl, VisibilityTimeout: 0 })).Messages;
        deleteRequestedIds.add(MessageId);
        await sdk.deleteMessage({ QueueUrl, ReceiptHandle });
        deletedIds.add(MessageId);
      }
    };
    await Promise.allSettled([generateLoad(), generateLoad(), generateLoad(), generateLoad()]);
    expect(sentIds.size).toBeGreaterThanOrEqual(targetCount);
    await ended;
  }

  const { sdk } = await spawnServer(start);
  const recoveredIds = [];
  for (let hasMore = true; hasMore;) {
    const { Messages = [] } = await sdk.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, VisibilityTimeout: 600 });
    recoveredIds.push(...Messages.map(({ MessageId }) => MessageId));
    hasMore = Messages.length > 0;
  }
  expect(recoveredIds.length).toBeGreaterThan(20);
  expect(deletedIds.size).toBeGreaterThan(20);
  expect([...sentIds].filter((id) => !deleteRequestedIds.has(id) && !recoveredIds.includes(id))).toEqual([]);
  expect(recoveredIds.filter((id) => deletedIds.has(id))).toEqual([]);
  expect(new Set(recoveredIds).size).toBe(recoveredIds.length);
  expect(await readdir(join(directory, "data"))).toEqual(["journal.jsonl", expect.stringMatching(/^lock-/)]);
});

test("a send acknowledged immediately before SIGKILL is persisted", async ({ open }) => {
  const { start } = await open();
  const firstServer = await spawnServer(start);
  await firstServer.sdk.sendMessage({ QueueUrl, MessageBody: "last" });
  firstServer.child.kill("SIGKILL");
  await firstServer.ended;

  const { sdk } = await spawnServer(start);

  expect((await sdk.receiveMessage({ QueueUrl })).Messages).toMatchObject([{ Body: "last" }]);
});

test("a second server on the same data directory fails to start, even while the first is paused", async ({ open }) => {
  const { start, run } = await open();
  const { child } = await spawnServer(start);
  child.kill("SIGSTOP");

  const { code, stderr } = await run(COMMAND);

  expect(code).toBe(1);
  expect(stderr).toMatch(/^sqs-crew: Another server is using the data directory .*data\.\n$/);
});

test("a server loads 100,000 messages within the heap limit that suffices to send them", async ({ open }) => {
  const { start, read, write } = await open();
  const firstServer = await spawnServer(start);
  await firstServer.sdk.sendMessage({ QueueUrl, MessageBody: '{"file":"in/a.mov"}' });
  firstServer.child.kill("SIGTERM");
  await firstServer.ended;
  const lines = (await read("data/journal.jsonl")).trimEnd().split("\n");
  const messageLine = lines.pop();
  const messageLines = createRange(100_000).map((index) => messageLine.replace('"serial":1', `"serial":${index + 1}`));
  await write("data/journal.jsonl", `${[...lines, ...messageLines].join("\n")}\n`);

  const { sdk } = await spawnServer(start, { env: { NODE_OPTIONS: "--max-old-space-size=76" } });

  const { Attributes } = await sdk.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
  expect(Attributes.ApproximateNumberOfMessages).toBe("100000");
});

test("a server that cannot write stops with a one-line error, and retains its messages", async ({ open }) => {
  const { start, directory } = await open();
  const startWithFileSizeLimit = (command) => {
    const args = ["-c", `ulimit -f 8 && exec "$@" ${command}`, "bash", process.execPath, CLI_PATH];
    const child = spawn("bash", args, { cwd: directory });
    onTestFinished(() => child.kill("SIGKILL"));
    return captureProcess(child);
  };
  const server = await spawnServer(startWithFileSizeLimit);
  await server.sdk.sendMessage({ QueueUrl, MessageBody: "acknowledged" });
  await expect(server.sdk.sendMessage({ QueueUrl, MessageBody: "x".repeat(10_000) })).rejects.toThrow("EFBIG");

  server.child.kill("SIGINT");

  const { code, stderr } = await server.ended;
  expect(code).toBe(1);
  expect(stderr).toMatch(/\nsqs-crew: Cannot write the journal .*journal\.jsonl: EFBIG.*\n$/);
  const { sdk } = await spawnServer(start);
  const { Messages } = await sdk.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10 });
  expect(Messages).toMatchObject([{ Body: "acknowledged" }]);
});
