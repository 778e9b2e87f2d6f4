import awsLite from "@aws-lite/client";
import { createSingleSendTasks, sendInBatches } from "./manual-batching.js";

/** Uses the generic client, because the SQS plugin has no batch action. The generic client also has less overhead. */
async function connect(action) {
  // aws-lite disables keep-alive by default outside AWS.
  const aws = await awsLite({ keepAlive: true });
  const headers = { "X-Amz-Target": `AmazonSQS.${action}`, "content-type": "application/x-amz-json-1.0" };
  return (payload) => aws({ service: "sqs", awsjson: false, headers: { ...headers }, payload });
}

export default {
  send: async (trial) => sendInBatches(trial, await connect("SendMessageBatch")),
  ...createSingleSendTasks(async ({ queueUrl }) => {
    const sendMessage = await connect("SendMessage");
    return (body) => sendMessage({ QueueUrl: queueUrl, MessageBody: JSON.stringify(body) });
  }),
};
