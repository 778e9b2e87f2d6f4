// Batching for clients that have none built in.
import { generateBodies, getAttributes, getBatchSize, getGroupId } from "../workload.js";

export function runInParallel(count, start) {
  return Promise.all(Array.from({ length: count }, (_, workerIndex) => start(workerIndex)));
}

/** Keeps `calls` SendMessageBatch requests in flight. */
export function sendInBatches({ load, queueUrl, tuning: { calls } }, sendMessageBatch) {
  if (load.groupCount % calls > 0) {
    throw new Error(`groupCount (${load.groupCount}) must be a multiple of calls (${calls}) to preserve group order`);
  }
  const sharedBatches = generateBatches(load, generateBodies(load));
  return runInParallel(calls, async (workerIndex) => {
    for (const Entries of load.groupCount
      ? generateBatches(load, generateBodies(load, workerIndex, calls))
      : sharedBatches) {
      await sendMessageBatch({ QueueUrl: queueUrl, Entries });
    }
  });
}

/** The `sendEach` and `sendSequentially` tasks, for any client. `connect` resolves to a function that sends one body. */
export function createSingleSendTasks(connect) {
  return {
    async sendEach(trial) {
      await Promise.all(Array.from(generateBodies(trial.load), await connect(trial)));
    },
    async sendSequentially(trial) {
      const send = await connect(trial);
      for (const body of generateBodies(trial.load)) await send(body);
    },
  };
}

function* generateBatches(load, source) {
  const size = getBatchSize(load);
  const MessageAttributes = encodeAttributes(getAttributes(load));
  let batch = [];
  for (const body of source) {
    const Id = String(body.index);
    const MessageGroupId = getGroupId(load, body);
    const MessageDeduplicationId = MessageGroupId && Id;
    batch.push({ Id, MessageBody: JSON.stringify(body), MessageAttributes, MessageGroupId, MessageDeduplicationId });
    if (batch.length < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

function encodeAttributes(attributes) {
  const encodeValue = (value) => ({
    DataType: typeof value === "number" ? "Number" : "String",
    StringValue: String(value),
  });
  return (
    attributes && Object.fromEntries(Object.entries(attributes).map(([name, value]) => [name, encodeValue(value)]))
  );
}
