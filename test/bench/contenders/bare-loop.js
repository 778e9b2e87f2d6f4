// A minimal client on undici and aws4, both resolved from sqs-crew's dependencies.
import { hash } from "node:crypto";
import { createRequire } from "node:module";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { createSingleSendTasks, runInParallel, sendInBatches } from "./manual-batching.js";

const require = createRequire(new URL("../../../package.json", import.meta.url));
const aws4 = require("aws4");
const { Pool } = require("undici");

function connect({ endpoint, queueUrl: QueueUrl }) {
  const pool = new Pool(endpoint, {
    connect: { secureContext: createSecureContext() },
    allowH2: false,
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  const { host } = new URL(endpoint);
  const credentials = { accessKeyId: "dummy", secretAccessKey: "dummy" };
  return async (action, input) => {
    const headers = { "Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": `AmazonSQS.${action}` };
    const body = JSON.stringify({ QueueUrl, ...input });
    const request = aws4.sign({ service: "sqs", region: "us-east-1", host, path: "/", headers, body }, credentials);
    const chunks = [];
    await new Promise((resolve, reject) =>
      pool.dispatch(request, {
        onRequestStart() {},
        onResponseStart() {},
        onResponseData: (_, chunk) => chunks.push(chunk),
        onResponseEnd: resolve,
        onResponseError: (_, error) => reject(error),
      }),
    );
    // Lets undici release the connection before the next request.
    await yieldToEventLoop();
    return JSON.parse(Buffer.concat(chunks).toString());
  };
}

function verifyMd5(text, digest) {
  const actual = hash("md5", text);
  if (actual !== digest) throw new Error(`MD5 mismatch: expected ${digest}, got ${actual}`);
}

export default {
  send(trial) {
    const sendRequest = connect(trial);
    return sendInBatches(trial, async ({ Entries }) => {
      const { Successful } = await sendRequest("SendMessageBatch", { Entries });
      for (const [index, entry] of Entries.entries()) verifyMd5(entry.MessageBody, Successful[index].MD5OfMessageBody);
    });
  },
  ...createSingleSendTasks((trial) => {
    const sendRequest = connect(trial);
    return async (body) => {
      const MessageBody = JSON.stringify(body);
      verifyMd5(MessageBody, (await sendRequest("SendMessage", { MessageBody })).MD5OfMessageBody);
    };
  }),
  work(trial) {
    const sendRequest = connect(trial);
    return runInParallel(trial.tuning.calls, async () => {
      for (;;) {
        const { Messages = [] } = await sendRequest("ReceiveMessage", { MaxNumberOfMessages: 10, WaitTimeSeconds: 20 });
        for (const { Body, MD5OfBody } of Messages) {
          verifyMd5(Body, MD5OfBody);
          await trial.handle(JSON.parse(Body));
        }
        const Entries = Messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
        if (Entries.length > 0) await sendRequest("DeleteMessageBatch", { Entries });
      }
    });
  },
};
