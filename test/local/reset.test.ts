import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished } from "vitest";
import { test } from "../cli/support.js";
import { createRedrivePolicy, formatArn, startTestServer } from "./setup.js";

test("a reset deletes messages in any state, from one queue or all", async () => {
  const { createQueue, server } = await startTestServer();
  const [jobQueue, otherQueue] = [await createQueue("jobs"), await createQueue("other")];
  await jobQueue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }, { MessageBody: "c", DelaySeconds: 9 }]);
  const [inFlightMessage] = await jobQueue.receive({ MaxNumberOfMessages: 1 });
  await otherQueue.send("kept");

  expect(server.reset({ name: "jobs" })).toBe(3);

  expect(await jobQueue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  await jobQueue.send("next");
  await jobQueue.delete(inFlightMessage);
  for (const invalidQueue of ["missing", {}, null])
    expect(() => server.reset(invalidQueue)).toThrow("must be an existing queue");
  expect(server.reset()).toBe(2);
  expect(await otherQueue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test("a reset clears long polls, move tasks, deduplication ids, count lag and cooldowns", async () => {
  const { createQueue, server, sdk, advanceSeconds, clock } = await startTestServer({
    countLagSeconds: 60,
    purgeEatsSeconds: 1,
  });
  const [fifoQueue, idleQueue, deletedQueue] = [
    await createQueue("jobs.fifo"),
    await createQueue("idle"),
    await createQueue("gone"),
  ];
  const deadLetterQueue = await createQueue("dead");
  await createQueue("source", createRedrivePolicy("dead", 1));
  await fifoQueue.send("same", { MessageGroupId: "g" });
  await deadLetterQueue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }]);
  advanceSeconds(120);
  await sdk.startMessageMoveTask({
    SourceArn: formatArn("dead"),
    DestinationArn: formatArn("source"),
    MaxNumberOfMessagesPerSecond: 1,
  });
  await sdk.purgeQueue({ QueueUrl: idleQueue.QueueUrl });
  await sdk.deleteQueue({ QueueUrl: deletedQueue.QueueUrl });
  const { response } = await idleQueue.startLongPoll();

  server.reset();

  expect(clock.getTimerCount()).toBe(0);
  expect(await response).toEqual([]);
  expect(await fifoQueue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  await fifoQueue.send("same", { MessageGroupId: "g" });
  await idleQueue.send("not purged");
  expect(await fifoQueue.receiveBodies()).toEqual(["same"]);
  expect(await idleQueue.receiveBodies()).toEqual(["not purged"]);
  await sdk.purgeQueue({ QueueUrl: idleQueue.QueueUrl });
  await createQueue("gone");
});

test("a reset of one queue cancels a move task that has it as its destination", async () => {
  const { createQueue, server, sdk, advanceSeconds } = await startTestServer();
  const [deadLetterQueue, jobQueue] = [
    await createQueue("dead"),
    await createQueue("jobs", createRedrivePolicy("dead", 1)),
  ];
  await deadLetterQueue.sendBatch([{ MessageBody: "a" }, { MessageBody: "b" }]);
  await sdk.startMessageMoveTask({
    SourceArn: formatArn("dead"),
    DestinationArn: formatArn("jobs"),
    MaxNumberOfMessagesPerSecond: 1,
  });

  server.reset("jobs");
  advanceSeconds(5);

  expect(await jobQueue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
  expect(await deadLetterQueue.getDepth()).toEqual({ visible: 1, inFlight: 0, delayed: 0 });
});

test("the reset command succeeds despite injected faults", async ({ open }) => {
  const { server, sqs, run } = await open({ queues: ["a", "b"] });
  await Promise.all([sqs.queue("a").send(1), sqs.queue("b").send(2), sqs.queue("b").send(3, { delaySeconds: 60 })]);
  server.setFaults({ serverError: 1 });

  expect(await run("reset missing")).toMatchObject({
    code: 1,
    stderr: `sqs-crew: The local server at ${server.endpoint} has no queue named missing.\n`,
  });
  expect(await run("reset a")).toMatchObject({ code: 0, stdout: "Removed 1 message from a.\n" });
  expect(JSON.parse((await run("reset --json")).stdout)).toEqual({ removed: 2, queues: { a: 0, b: 2 } });
  expect(server.depth("b")).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
});

test.for([
  [400, '{"__type":"com.amazon.coral.service#UnknownOperationException"}'],
  [500, "<html>"],
  [200, "{}"],
])(
  "the reset command fails on a %i response from another server, and sends no other request",
  async ([status, body], { open }) => {
    const { run } = await open();
    const requestTargets = [];
    const stubServer = createServer(({ headers }, response) => {
      requestTargets.push(headers["x-amz-target"]);
      response.writeHead(status).end(body);
    });
    await once(stubServer.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => stubServer.close());

    const { code, stderr } = await run(`reset --endpoint-url http://127.0.0.1:${stubServer.address().port}`);

    expect(code).toBe(1);
    expect(requestTargets).toEqual(["AmazonSQS.ResetQueues"]);
    expect(stderr).toContain("is not sqs-crew's local server, so nothing was reset");
  },
);
