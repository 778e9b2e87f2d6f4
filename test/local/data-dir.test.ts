import { copyFile, mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../src/local/server.js";
import { createManualClock, createRedrivePolicy, formatArn, getBodies, startTestServer } from "./setup.js";

/** Written by the first release with `dataDir`. Never edit it: add a separate fixture for a new format version. */
const JOURNAL_V1_URL = new URL("fixtures/journal-v1.jsonl", import.meta.url);
const START_EPOCH_MS = 1_800_000_000_000;
const MIB = 2 ** 20;

async function createDataDir() {
  const dataDir = await mkdtemp(join(tmpdir(), "sqs-crew-data-"));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  const openServer = (seconds = 0, options = {}) =>
    startTestServer({
      dataDir,
      credentials: undefined,
      clock: createManualClock(START_EPOCH_MS + seconds * 1000),
      ...options,
    });
  return { dataDir, journalPath: join(dataDir, "journal.jsonl"), openServer };
}

/** Performs operations that write every journal record type. */
async function writeAllRecordTypes({ createQueue, sdk, server, advanceSeconds }) {
  const deadLetterQueue = await createQueue("dead");
  const jobQueue = await createQueue("jobs", createRedrivePolicy("dead", 1));
  const fifoQueue = await createQueue("orders.fifo");
  await sdk.tagQueue({ QueueUrl: jobQueue.QueueUrl, Tags: { team: "video" } });
  await jobQueue.sendBatch([{ MessageBody: "moved" }, { MessageBody: "to move" }, { MessageBody: "done" }]);
  await jobQueue.delete((await jobQueue.receive({ VisibilityTimeout: 1 }))[2]);
  advanceSeconds(1);
  await jobQueue.receive();
  await jobQueue.send("held");
  await jobQueue.receive({ VisibilityTimeout: 100 });
  await jobQueue.send("later", { DelaySeconds: 200 });
  await jobQueue.send("é\n\u2028😀", {
    MessageAttributes: {
      n: { DataType: "Number", StringValue: "1" },
      b: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) },
    },
    MessageSystemAttributes: { AWSTraceHeader: { DataType: "String", StringValue: "Root=1" } },
  });
  await sdk.startMessageMoveTask({ SourceArn: formatArn("dead"), MaxNumberOfMessagesPerSecond: 1 });
  await fifoQueue.send("cleared", { MessageGroupId: "g" });
  server.reset("orders.fifo");
  await fifoQueue.sendBatch(["first", "second"].map((MessageBody) => ({ MessageBody, MessageGroupId: "g" })));
  await fifoQueue.delete((await fifoQueue.receive({ MaxNumberOfMessages: 1 }))[0]);
  await sdk.deleteQueue({ QueueUrl: (await createQueue("gone")).QueueUrl });
  expect(await deadLetterQueue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
}

test("the written journal matches the version 1 fixture", async () => {
  const { openServer, journalPath } = await createDataDir();
  const maskRandomIds = (text) => text.replace(/[\da-f]{8}-[\da-f-]{27}|AQEB\w+/g, "random");

  await writeAllRecordTypes(await openServer());

  expect(maskRandomIds(await readFile(journalPath, "utf8"))).toBe(
    maskRandomIds(await readFile(JOURNAL_V1_URL, "utf8")),
  );
});

test.each([0, 1])("a version 1 journal restores all state after %i rewrites", async (rewriteCount) => {
  const { openServer, journalPath } = await createDataDir();
  await copyFile(JOURNAL_V1_URL, journalPath);
  if (rewriteCount) await (await openServer(10)).server.close();

  const { sdk, getQueue, advanceSeconds } = await openServer(50);

  const [jobQueue, fifoQueue] = [getQueue("jobs"), getQueue("orders.fifo")];
  expect((await sdk.listQueues()).QueueUrls).toEqual([
    getQueue("dead").QueueUrl,
    jobQueue.QueueUrl,
    fifoQueue.QueueUrl,
  ]);
  expect((await sdk.listQueueTags({ QueueUrl: "jobs" })).Tags).toEqual({ team: "video" });
  expect(await jobQueue.getAttributes("RedrivePolicy", "CreatedTimestamp")).toEqual({
    ...createRedrivePolicy("dead", 1),
    CreatedTimestamp: "1800000000",
  });
  expect((await sdk.listMessageMoveTasks({ SourceArn: formatArn("dead") })).Results).toMatchObject([
    { Status: "COMPLETED", ApproximateNumberOfMessagesMoved: 2 },
  ]);
  const messages = await jobQueue.receive({ VisibilityTimeout: 999 });
  expect(getBodies(messages)).toEqual(["é\n\u2028😀", "moved", "to move"]);
  expect(messages[0]).toMatchObject({
    Attributes: { SentTimestamp: "1800000001000", AWSTraceHeader: "Root=1" },
    MessageAttributes: { n: { StringValue: "1" }, b: { BinaryValue: Uint8Array.of(0, 255) } },
  });
  advanceSeconds(50);
  expect(await jobQueue.getDepth()).toEqual({ visible: 0, inFlight: 4, delayed: 1 });
  advanceSeconds(1);
  await jobQueue.receive();
  expect(await getQueue("dead").receive()).toMatchObject([
    { Body: "held", Attributes: { ApproximateReceiveCount: "2" } },
  ]);
  advanceSeconds(100);
  expect(await jobQueue.receiveBodies()).toEqual(["later"]);
  await fifoQueue.send("first", { MessageGroupId: "g" });
  expect((await fifoQueue.send("cleared", { MessageGroupId: "g" })).SequenceNumber).toBe("18000000000000000004");
  expect(await fifoQueue.receiveBodies()).toEqual(["second", "cleared"]);
});

test("a receipt handle stays valid after a restart, and never matches another message", async () => {
  const { openServer } = await createDataDir();
  const firstFixture = await openServer();
  const queue = await firstFixture.createQueue();
  await queue.sendBatch([{ MessageBody: "held" }, { MessageBody: "done" }]);
  const [inFlightMessage, deletedMessage] = await queue.receive();
  await queue.delete(deletedMessage);
  await firstFixture.server.close();
  await (await openServer()).server.close();

  const reopenedQueue = (await openServer()).getQueue("jobs");
  await reopenedQueue.send("new");
  await reopenedQueue.changeVisibility(inFlightMessage, 5);
  await reopenedQueue.delete(inFlightMessage);
  await reopenedQueue.delete(deletedMessage);

  expect(await reopenedQueue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
});

test("a truncated journal loads its complete lines, and accepts new records", async () => {
  const { openServer, journalPath } = await createDataDir();
  const journalBytes = await readFile(JOURNAL_V1_URL);
  const lineEndOffsets = [...journalBytes.keys()]
    .filter((index) => journalBytes[index] === 0x0a)
    .map((index) => index + 1);
  const loadTruncatedJournal = async (byteCount) => {
    await writeFile(journalPath, journalBytes.subarray(0, byteCount));
    await (await openServer(10, { queues: ["added"] })).server.close();
    return (await readFile(journalPath, "utf8")).replace(/[\da-f]{8}-[\da-f-]{27}|AQEB\w+/g, "");
  };

  for (const [index, endOffset] of lineEndOffsets.slice(0, -1).entries()) {
    const expected = await loadTruncatedJournal(endOffset);
    expect(await loadTruncatedJournal(index % 2 ? endOffset + 20 : lineEndOffsets[index + 1] - 1)).toBe(expected);
  }
});

test.each([
  ["Damaged", "at line 3", (lines) => lines.with(2, lines[2].slice(9))],
  ["UnknownFormat", "has format version 2", (lines) => lines.with(0, '{"format":"sqs-crew-local","version":2}')],
  ["UnknownFormat", "is not an sqs-crew journal", () => ["unrelated text"]],
])("an invalid journal fails with %s (%s) and is not modified", async (code, expectedMessage, corruptLines) => {
  const { dataDir, journalPath } = await createDataDir();
  const text = corruptLines((await readFile(JOURNAL_V1_URL, "utf8")).split("\n")).join("\n");
  await writeFile(journalPath, text);

  await expect(startServer({ dataDir })).rejects.toMatchObject({
    code,
    message: expect.stringContaining(expectedMessage),
  });

  expect(await readFile(journalPath, "utf8")).toBe(text);
  expect(await readdir(dataDir)).toEqual(["journal.jsonl"]);
});

test("the journal size stays proportional to the stored messages", async () => {
  const { openServer, journalPath } = await createDataDir();
  const { createQueue, server } = await openServer(0, { ledger: false });
  const [idleQueue, busyQueue] = [await createQueue("kept"), await createQueue("busy")];
  const body = "x".repeat(MIB / 2);
  await idleQueue.send("kept");

  for (let iteration = 0; iteration < 24; iteration++) {
    await busyQueue.send(body);
    await busyQueue.delete((await busyQueue.receive())[0]);
    expect((await stat(journalPath)).size).toBeLessThan(5 * MIB);
  }
  for (let index = 0; index < 12; index++) await busyQueue.send(body);
  server.reset("busy");

  expect((await stat(journalPath)).size).toBeLessThan(2000);
  await idleQueue.send("after");
  await server.close();
  expect(await (await openServer()).getQueue("kept").receiveBodies()).toEqual(["kept", "after"]);
});

test("a failed compaction loses no messages", async () => {
  const { openServer, journalPath } = await createDataDir();
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { createQueue, server } = await openServer();
  const queue = await createQueue();
  await mkdir(`${journalPath}.new`);
  for (let index = 0; index < 5; index++) await queue.send("x".repeat(MIB));

  server.reset();
  await queue.send("kept");

  expect(consoleError.mock.calls).toEqual([[expect.stringContaining("failed to compact")]]);
  await server.close();
  await rm(`${journalPath}.new`, { recursive: true });
  expect(await (await openServer()).getQueue("jobs").receiveBodies()).toEqual(["kept"]);
});

test("initial queues retain their persisted messages, and apply the new settings", async () => {
  const { openServer } = await createDataDir();
  const firstFixture = await openServer(0, { queues: ["jobs"] });
  await firstFixture.getQueue("jobs").send("kept");
  await firstFixture.server.close();

  const jobQueue = (await openServer(0, { queues: [{ name: "jobs", deadLetter: true }] })).getQueue("jobs");

  expect(await jobQueue.getAttributes("RedrivePolicy")).toEqual(createRedrivePolicy("jobs-dead", 10));
  expect(await jobQueue.receiveBodies()).toEqual(["kept"]);
});

test.each(["short", "long".repeat(40)])("a data directory (%s) is locked by one server at a time", async (name) => {
  const dataDir = join((await createDataDir()).dataDir, name);
  const startResults = await Promise.allSettled([1, 2, 3].map(() => startServer({ dataDir })));
  const runningServers = startResults.flatMap(({ value }) => value ?? []);
  expect(runningServers.length).toBeLessThan(2);
  await runningServers[0]?.close();
  const { port } = new URL((await startTestServer()).server.endpoint);
  await expect(startServer({ dataDir, port: Number(port) })).rejects.toThrow("EADDRINUSE");

  const server = await startServer({ dataDir });

  await expect(startServer({ dataDir })).rejects.toMatchObject({ name: "DataDirError", code: "InUse" });
  await server.close();
  expect(await readdir(dataDir)).toEqual(["journal.jsonl"]);
});

test("after the journal is removed, requests fail with 500 and the cause is logged once", async () => {
  const { journalPath, dataDir } = await createDataDir();
  const consoleError = vi.spyOn(console, "error").mockReturnValue();
  const server = await startServer({ dataDir, queues: ["jobs"] });
  await rm(journalPath);
  const sendAndGetStatus = () =>
    new Promise((resolve) =>
      get(`${server.endpoint}/000000000000/jobs?Action=SendMessage&MessageBody=a`, (response) =>
        resolve(response.resume().statusCode),
      ),
    );

  expect(await sendAndGetStatus()).toBe(500);
  expect(await sendAndGetStatus()).toBe(500);
  await expect(server.close()).rejects.toThrow("has been removed");
  expect(consoleError.mock.calls).toEqual([[expect.stringContaining("has been removed")]]);
});

test("a failed start does not modify the persisted queues", async () => {
  const { dataDir, journalPath } = await createDataDir();
  await (await startServer({ dataDir, queues: [{ name: "jobs", deadLetter: true }] })).close();

  const queues = [{ name: "jobs", deadLetter: "typo" }, "no spaces"];
  await expect(startServer({ dataDir, queues })).rejects.toThrow("no spaces");

  const text = await readFile(journalPath, "utf8");
  expect(text).toContain("jobs-dead");
  expect(text).not.toContain("typo");
});
