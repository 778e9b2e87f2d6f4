import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/test-environment.js";

const REFERENCE = { name: "launch", key: "a", trackerId: "tracker", setId: "set", generation: 0 };

test.each([null, "launch", { ...REFERENCE, key: 7 }, { ...REFERENCE, generation: "0" }])(
  "a state whose jobSet is %j is ignored",
  async (jobSet) => {
    const { seedQueue, startTestWorker } = await createTestEnvironment();
    const queue = await seedQueue([]);
    const state = { DataType: "String", StringValue: JSON.stringify({ v: 1, jobSet }) };
    await queue.queueClient.callBatch("SendMessageBatch", [
      { MessageBody: "job", MessageAttributes: { "sqs-crew.state": state } },
    ]);
    expect(await startTestWorker(queue, () => {}, { stopAfter: { jobs: 1 } }).done).toMatchObject({ succeeded: 1 });
  },
  5000,
);
