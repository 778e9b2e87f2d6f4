import { createSecureContext } from "node:tls";
import { SQS } from "@aws-sdk/client-sqs";
import { trialConfig } from "../run/trial-config.js";
import { createSingleSendTasks, runInParallel, sendInBatches } from "./manual-batching.js";

// Imported before timing starts, and only if `tuning.undici` is set.
const undici = trialConfig.tuning.undici && (await import("@smithy/undici-http-handler"));

/** Also creates the client of every SDK-based peer. MD5 verification stays enabled, as in sqs-crew. */
export function connect({ tuning: { sockets = 10_000 } }) {
  // Otherwise Node creates one for each connection.
  const secureContext = createSecureContext();
  const agent = { secureContext, keepAlive: true, maxSockets: sockets, maxFreeSockets: sockets };
  const requestHandler = undici
    ? new undici.UndiciHttpHandler({ dispatcher: { connections: sockets, connect: { secureContext } } })
    : { httpAgent: agent, httpsAgent: agent };
  return new SQS({ requestHandler, cacheMiddleware: true });
}

/** Runs `tuning.loops` receive-and-delete loops. Each ends at its first empty response. */
function drainQueue(trial, beforeDelete) {
  const sqs = connect(trial);
  const QueueUrl = trial.queueUrl;
  const receiveInput = { QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 1, MessageAttributeNames: ["All"] };
  return runInParallel(trial.tuning.loops, async () => {
    for (;;) {
      const { Messages } = await sqs.receiveMessage(receiveInput);
      if (!Messages?.length) return;
      await beforeDelete?.(sqs, Messages);
      const Entries = Messages.map(({ MessageId, ReceiptHandle }) => ({ Id: MessageId, ReceiptHandle }));
      await sqs.deleteMessageBatch({ QueueUrl, Entries });
    }
  });
}

export default {
  send(trial) {
    const sqs = connect(trial);
    return sendInBatches(trial, (input) => sqs.sendMessageBatch(input));
  },
  ...createSingleSendTasks((trial) => {
    const sqs = connect(trial);
    return (body) => sqs.sendMessage({ QueueUrl: trial.queueUrl, MessageBody: JSON.stringify(body) });
  }),
  flush: (trial) => drainQueue(trial),
  redrive: (trial) =>
    drainQueue(trial, (sqs, messages) =>
      sqs.sendMessageBatch({
        QueueUrl: trial.targetUrl,
        Entries: messages.map(({ MessageId, Body, MessageAttributes }) => ({
          Id: MessageId,
          MessageBody: Body,
          MessageAttributes,
        })),
      }),
    ),
};
