import { SQS } from "@aws-sdk/client-sqs";
import { onTestFinished } from "vitest";
import { startServer } from "../../src/local/server.js";

export const credentials = { accessKeyId: "AKIALOCAL", secretAccessKey: "local-secret" };

/** Creates a fake clock that only `advanceSeconds` advances. */
export function createManualClock(startEpochMs = Date.now()) {
  const timers = new Set();
  let nowMs = 0;
  let onTimer = () => {};
  return {
    monotonicMs: () => nowMs,
    epochMs: () => startEpochMs + nowMs,
    after(ms, action) {
      const timer = { atMs: nowMs + ms, action };
      timers.add(timer);
      onTimer();
      return () => timers.delete(timer);
    },
    advanceSeconds(seconds) {
      const endMs = nowMs + seconds * 1000;
      for (;;) {
        const [timer] = [...timers].filter(({ atMs }) => atMs <= endMs).sort((a, b) => a.atMs - b.atMs);
        if (!timer) break;
        timers.delete(timer);
        nowMs = timer.atMs;
        timer.action();
      }
      nowMs = endMs;
    },
    /** Resolves when the server next starts a timer, as it does for a long poll or a delayed response. */
    waitForTimer: () =>
      new Promise((resolve) => {
        onTimer = resolve;
      }),
    getTimerCount: () => timers.size,
  };
}

/** Starts a server with signature verification, and connects the AWS SDK to it. */
export async function startTestServer(options = {}) {
  const clock = options.clock ?? createManualClock();
  const server = await startServer({ credentials, clock, ledger: true, ...options });
  onTestFinished(() => server.close());
  const createClient = (config = {}) => {
    const client = new SQS({
      endpoint: server.endpoint,
      region: "us-east-1",
      credentials: { ...credentials },
      maxAttempts: 1,
      ...config,
    });
    onTestFinished(() => client.destroy());
    return client;
  };
  const sdk = createClient();
  const advanceSeconds = (seconds) => {
    clock.advanceSeconds(seconds);
    sdk.config.systemClockOffset = clock.monotonicMs();
  };
  const createQueue = async (name = "jobs", attributes = {}) => {
    const Attributes = name.endsWith(".fifo")
      ? { FifoQueue: "true", ContentBasedDeduplication: "true", ...attributes }
      : attributes;
    const { QueueUrl } = await sdk.createQueue({ QueueName: name, Attributes });
    return createQueueClient(sdk, clock, QueueUrl);
  };
  return {
    server,
    clock,
    sdk,
    createClient,
    advanceSeconds,
    createQueue,
    getQueue: (name) => createQueueClient(sdk, clock, `${server.endpoint}/000000000000/${name}`),
  };
}

function createQueueClient(sdk, clock, QueueUrl) {
  const receive = async (input = {}, options = {}) => {
    const defaults = { MaxNumberOfMessages: 10, MessageSystemAttributeNames: ["All"], MessageAttributeNames: ["All"] };
    return (await sdk.receiveMessage({ QueueUrl, ...defaults, ...input }, options)).Messages ?? [];
  };
  const getAttributes = async (...AttributeNames) =>
    (await sdk.getQueueAttributes({ QueueUrl, AttributeNames })).Attributes;
  return {
    QueueUrl,
    receive,
    getAttributes,
    send: (MessageBody, input = {}) => sdk.sendMessage({ QueueUrl, MessageBody, ...input }),
    sendBatch: (entries) => sdk.sendMessageBatch({ QueueUrl, Entries: addEntryIds(entries) }),
    receiveBodies: async (input) => getBodies(await receive(input)),
    /** Starts a long poll, and resolves once it is waiting on the server. */
    async startLongPoll(input = {}, options = {}) {
      const timerStarted = clock.waitForTimer();
      const response = receive({ WaitTimeSeconds: 20, ...input }, options);
      await timerStarted;
      return { response };
    },
    delete: ({ ReceiptHandle }) => sdk.deleteMessage({ QueueUrl, ReceiptHandle }),
    changeVisibility: ({ ReceiptHandle }, VisibilityTimeout) =>
      sdk.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout }),
    setAttributes: (Attributes) => sdk.setQueueAttributes({ QueueUrl, Attributes }),
    async getDepth() {
      const attributes = await getAttributes("All");
      return {
        visible: Number(attributes.ApproximateNumberOfMessages),
        inFlight: Number(attributes.ApproximateNumberOfMessagesNotVisible),
        delayed: Number(attributes.ApproximateNumberOfMessagesDelayed),
      };
    },
  };
}

export const addEntryIds = (entries) => entries.map((entry, index) => ({ Id: String(index), ...entry }));
export const getBodies = (messages) => messages.map(({ Body }) => Body);
export const formatArn = (name) => `arn:aws:sqs:us-east-1:000000000000:${name}`;
export const createRedrivePolicy = (name, maxReceiveCount) => ({
  RedrivePolicy: JSON.stringify({ deadLetterTargetArn: formatArn(name), maxReceiveCount }),
});

/** Resolves to "accepted", or to the error's HTTP status and Query code. "~" abbreviates the code's prefix. */
export const getOutcome = (request) =>
  request.then(
    () => "accepted",
    (error) => `${error.$metadata?.httpStatusCode} ${error.Code?.replace("AWS.SimpleQueueService.", "~")}`,
  );
