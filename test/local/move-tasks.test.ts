import { expect, test } from "vitest";
import { createRedrivePolicy, formatArn, getBodies, getOutcome, startTestServer } from "./setup.js";

/** Creates a queue and moves `messageCount` messages ("0", "1", …) from it to its dead-letter queue. */
async function createDeadLetters(messageCount, suffix = "", options = {}) {
  const fixture = await startTestServer(options);
  const { createQueue, sdk, advanceSeconds } = fixture;
  const deadLetterQueue = await createQueue(`dead${suffix}`);
  const jobQueue = await createQueue(`jobs${suffix}`, createRedrivePolicy(`dead${suffix}`, 1));
  await jobQueue.sendBatch(
    Array.from({ length: messageCount }, (_, index) => ({ MessageBody: String(index), MessageGroupId: "g" })),
  );
  const originalMessages = await jobQueue.receive();
  advanceSeconds(30);
  await jobQueue.receive();
  const SourceArn = formatArn(`dead${suffix}`);
  const startTask = (input = {}) => sdk.startMessageMoveTask({ SourceArn, ...input });
  const listTasks = async (input = {}) => (await sdk.listMessageMoveTasks({ SourceArn, ...input })).Results;
  return { ...fixture, deadLetterQueue, jobQueue, originalMessages, startTask, listTasks };
}

test.each(["", ".fifo"])(
  "a task moves dead letters to jobs%s as new messages, and completes its long polls",
  async (suffix) => {
    const { deadLetterQueue, jobQueue, originalMessages, startTask, listTasks } = await createDeadLetters(3, suffix);
    const { response } = await jobQueue.startLongPoll();

    await startTask();

    const movedMessages = await response;
    expect(getBodies(movedMessages)).toEqual(["0", "1", "2"]);
    expect(movedMessages[0].MessageId).not.toBe(originalMessages[0].MessageId);
    expect(movedMessages[0].Attributes.ApproximateReceiveCount).toBe("1");
    expect(movedMessages[0].Attributes.DeadLetterQueueSourceArn).toBeUndefined();
    expect(await deadLetterQueue.getDepth()).toEqual({ visible: 0, inFlight: 0, delayed: 0 });
    expect(await listTasks()).toEqual([
      {
        Status: "COMPLETED",
        SourceArn: formatArn(`dead${suffix}`),
        ApproximateNumberOfMessagesMoved: 3,
        ApproximateNumberOfMessagesToMove: 3,
        StartedTimestamp: expect.any(Number),
      },
    ]);
  },
);

test("a task respects its rate limit, excludes concurrent tasks, and can be cancelled", async () => {
  const { sdk, createQueue, advanceSeconds, clock, deadLetterQueue, startTask, listTasks } = await createDeadLetters(7);
  const otherQueue = await createQueue("other");

  const { TaskHandle } = await startTask({ DestinationArn: formatArn("other"), MaxNumberOfMessagesPerSecond: 2 });
  advanceSeconds(1);

  expect(await otherQueue.getDepth()).toEqual({ visible: 4, inFlight: 0, delayed: 0 });
  expect(await listTasks()).toMatchObject([{ Status: "RUNNING", TaskHandle, DestinationArn: formatArn("other") }]);
  await expect(startTask()).rejects.toThrow("There is already a task running");
  expect(await sdk.cancelMessageMoveTask({ TaskHandle })).toMatchObject({ ApproximateNumberOfMessagesMoved: 4 });
  expect(clock.getTimerCount()).toBe(0);
  expect(await deadLetterQueue.getDepth()).toEqual({ visible: 3, inFlight: 0, delayed: 0 });
  await expect(sdk.cancelMessageMoveTask({ TaskHandle })).rejects.toThrow("Only active tasks");
  await startTask();
  expect((await listTasks({ MaxResults: 10 })).map(({ Status }) => Status)).toEqual(["COMPLETED", "CANCELLED"]);
});

test("a task fails if a message has no destination queue, and the message stays in the source", async () => {
  const { sdk, advanceSeconds, createQueue, deadLetterQueue, jobQueue, startTask, listTasks } =
    await createDeadLetters(2);
  await createQueue("keeps-it-dead", createRedrivePolicy("dead", 1));
  await startTask({ MaxNumberOfMessagesPerSecond: 1 });

  await sdk.deleteQueue({ QueueUrl: jobQueue.QueueUrl });
  advanceSeconds(1);

  expect(await listTasks()).toMatchObject([
    { Status: "FAILED", FailureReason: "AWS.SimpleQueueService.NonExistentQueue" },
  ]);
  expect(await deadLetterQueue.receiveBodies()).toEqual(["1"]);
  await deadLetterQueue.send("never failed");
  await startTask();
  expect(await listTasks()).toMatchObject([{ Status: "FAILED", FailureReason: "CouldNotDetermineMessageSource" }]);
  expect(await deadLetterQueue.getDepth()).toEqual({ visible: 1, inFlight: 1, delayed: 0 });
});

test("a task requires a dead-letter queue as its source, and a destination of the same type", async () => {
  const { sdk, createQueue, startTask } = await createDeadLetters(1);
  await createQueue("other.fifo");

  expect(await getOutcome(startTask({ SourceArn: formatArn("jobs") }))).toBe("400 InvalidParameterValue");
  expect(await getOutcome(startTask({ SourceArn: formatArn("missing") }))).toBe("404 ResourceNotFoundException");
  expect(await getOutcome(startTask({ DestinationArn: formatArn("missing") }))).toBe("404 ResourceNotFoundException");
  expect(await getOutcome(startTask({ DestinationArn: formatArn("other.fifo") }))).toBe("400 InvalidParameterValue");
  expect(await getOutcome(startTask({ MaxNumberOfMessagesPerSecond: 501 }))).toBe("400 InvalidParameterValue");
  expect(await getOutcome(sdk.cancelMessageMoveTask({ TaskHandle: "junk" }))).toBe("400 InvalidParameterValue");
});

test("a task's destination must differ from its source", async () => {
  const { deadLetterQueue, originalMessages, startTask, listTasks } = await createDeadLetters(1);

  expect(await getOutcome(startTask({ DestinationArn: formatArn("dead") }))).toBe("400 InvalidParameterValue");

  expect(await listTasks()).toBeUndefined();
  expect(await deadLetterQueue.receive()).toMatchObject([{ MessageId: originalMessages[0].MessageId }]);
});

test("allow is called with the task's source queue", async () => {
  const allow = (action, queue) => !(action === "StartMessageMoveTask" && queue === "dead");
  const { startTask } = await createDeadLetters(1, "", { allow });

  expect(await getOutcome(startTask())).toBe("403 AccessDenied");
});
