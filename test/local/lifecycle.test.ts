import { expect, onTestFinished, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { createRedrivePolicy, credentials, startTestServer } from "./setup.js";

test("close waits for the pending sends of local.sqs", async () => {
  const local = await startLocalSqs({ credentials });
  const queue = await local.sqs.createQueue("videos");
  const pendingSend = queue.send({ id: 17 });

  await local.close();

  await pendingSend;
  expect(local.counts().sent).toBe(1);
  expect(local.ledger).toEqual([]);
  await expect(fetch(local.endpoint)).rejects.toThrow();
});

test("await using closes the server, also after an explicit close", async () => {
  const endpoints = [];
  {
    await using local = await startLocalSqs();
    await using closedLocal = await startLocalSqs();
    await closedLocal.close();
    endpoints.push(local.endpoint);
  }

  await expect(fetch(endpoints[0])).rejects.toThrow();
});

test("the ledger shows the delay and the attributes of a sent message", async () => {
  await using local = await startLocalSqs({ ledger: true });
  const queue = await local.sqs.createQueue("videos", { attributes: { DelaySeconds: "7" } });
  const attributes = { tenant: "007", size: 1.5, thumbnail: Uint8Array.of(0, 255) };

  await queue.send("a", { delaySeconds: 60, attributes: { ...attributes, id: 12345678901234567890n } });
  await queue.send("b");
  await queue.send("c", { delaySeconds: 0 });

  expect(local.ledger.map(({ delaySeconds }) => delaySeconds)).toEqual([60, 7, undefined]);
  expect(local.ledger[0].attributes).toEqual({ ...attributes, id: "12345678901234567890" });
});

test("the ledger and the counts record the applied operations", async () => {
  const { createQueue, advanceSeconds, server } = await startTestServer();
  const deadLetterQueue = await createQueue("dead");
  const queue = await createQueue("jobs", createRedrivePolicy("dead", 1));
  const { MessageId: id } = await queue.send("a", { MessageGroupId: "g" });
  await queue.changeVisibility((await queue.receive())[0], 5);
  advanceSeconds(5);
  await queue.receive();
  const [deadLetter] = await deadLetterQueue.receive();
  await deadLetterQueue.delete(deadLetter);
  await deadLetterQueue.delete(deadLetter);

  const message = { id, body: "a", groupId: "g" };
  expect(server.ledger).toEqual([
    { ...message, atMs: 0, queue: "jobs", event: "sent" },
    { ...message, atMs: 0, queue: "jobs", event: "received", receiveCount: 1, seconds: 30 },
    { ...message, atMs: 0, queue: "jobs", event: "visibilityChanged", receiveCount: 1, seconds: 5 },
    { ...message, atMs: 5000, queue: "jobs", event: "deadLettered", receiveCount: 1 },
    { ...message, atMs: 5000, queue: "dead", event: "received", receiveCount: 2, seconds: 30 },
    { ...message, atMs: 5000, queue: "dead", event: "deleted", receiveCount: 2 },
  ]);
  expect(server.counts()).toEqual({
    requests: { CreateQueue: 2, SendMessage: 1, ReceiveMessage: 3, ChangeMessageVisibility: 1, DeleteMessage: 2 },
    sent: 1,
    received: 2,
    deleted: 1,
    faults: 0,
  });
});

test("latencyMs delays a response, and close cancels its timer", async () => {
  const { sdk, clock, server } = await startTestServer({ latencyMs: 2000 });
  const pendingResponse = sdk.listQueues();
  await clock.waitForTimer();
  clock.advanceSeconds(1);
  expect(clock.getTimerCount()).toBe(1);
  clock.advanceSeconds(1);
  await pendingResponse;

  const rejectionAssertion = expect(sdk.listQueues()).rejects.toThrow();
  await clock.waitForTimer();
  await server.close();

  expect(clock.getTimerCount()).toBe(0);
  await rejectionAssertion;
});

test("timers run only while a long poll is waiting, and close ends the poll", async () => {
  const { createQueue, clock, server } = await startTestServer();
  const queue = await createQueue();
  await queue.send("x", { DelaySeconds: 5 });
  expect(clock.getTimerCount()).toBe(0);
  const rejectionAssertion = expect((await queue.startLongPoll()).response).rejects.toThrow();

  await server.close();

  expect(clock.getTimerCount()).toBe(0);
  await rejectionAssertion;
});

test("a port in use is reported", async () => {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());

  await expect(startLocalSqs({ port: Number(new URL(local.endpoint).port) })).rejects.toThrow("EADDRINUSE");
});

test.each([
  [{ latency: 5 }, "Unknown option 'latency'"],
  [{ port: 70_000 }, "port must be an integer from 0 to 65535, got 70000"],
  [{ credentials: { accessKeyId: "a" } }, "secretAccessKey"],
  [{ host: "" }, "host must be a host name or an IP address"],
  [{ allowHosts: ["sqs:9324"] }, "allowHosts must be a host name or an IP address, with no port"],
  [{ allowHosts: "sqs" }, "allowHosts must be an array"],
  [{ dataDir: "" }, "dataDir must be the path of a directory"],
  [{ queues: ["a b"] }, 'queues cannot create "a b"'],
  [{ queues: [{ name: "a", deadLetter: "b.fifo" }] }, "the same type of queue"],
  [{ queues: [{ name: "a", deadLetter: "a" }] }, 'cannot use "a" as its own deadLetter'],
  [{ queues: [{ name: "a", maxReceives: 3 }] }, "maxReceives needs deadLetter"],
  [{ queues: [{ name: "a", dead: true }] }, "Unknown queue setting 'dead'"],
  [{ faults: 10 }, "faults must be a number from 0 to 1, got 10"],
  [{ faults: { drop: -1 } }, "faults.drop must be a number"],
  [{ faults: { duplicates: 1 } }, "Unknown fault 'duplicates'"],
  [{ faults: { actions: ["Send"] } }, "faults.actions must be one of"],
])("the options %j are rejected", async (options, message) => {
  await expect(startLocalSqs(options)).rejects.toThrow(message);
});
