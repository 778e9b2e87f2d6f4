import { AsyncLocalStorage } from "node:async_hooks";
import { SQSClient } from "@aws-sdk/client-sqs";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Sqs } from "../../src/index.js";
import { lambdaHandler, PermanentError } from "../../src/lambda/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { stubEnvs } from "../support/aws-files.js";
import { receiveLambdaEvent } from "../support/lambda-trigger.js";

const ROOT = "Root=1-5759e988-bd862e3fe1be46a994272793";
const createHeader = (count) => `${ROOT};Sampled=0;Lineage=1:a87bd80c:${count}`;

beforeEach(() => stubEnvs({ AWS_LAMBDA_FUNCTION_NAME: "encode", _X_AMZN_TRACE_ID: createHeader(1) }));

describe.each([
  ["the default client", (endpoint) => ({ endpoint })],
  ["sdkClient", (endpoint) => ({ sdkClient: new SQSClient({ endpoint }) })],
])("with %s", (_, createOptions) => {
  async function createEnvironment(queueOptions = {}) {
    const local = await startLocalSqs();
    onTestFinished(() => local.close());
    const sqs = new Sqs(createOptions(local.endpoint));
    const queue = await sqs.createQueue("jobs", { deadLetter: true, maxReceives: 2, ...queueOptions });
    const receiveHeaders = async (name = "jobs") =>
      (await sqs.queue(name).receive({ max: 10 })).map(({ traceHeader }) => traceHeader);
    return { local, sqs, queue, receiveHeaders };
  }

  test("a send carries the header of the current invocation", async () => {
    const { queue, receiveHeaders } = await createEnvironment();
    await queue.send(1);
    vi.stubEnv("_X_AMZN_TRACE_ID", createHeader(2));
    await queue.sendAll([2, 3]);
    expect(await receiveHeaders()).toEqual([1, 2, 2].map(createHeader));
  });

  test("outside Lambda, a send carries none", async () => {
    vi.stubEnv("AWS_LAMBDA_FUNCTION_NAME", undefined);
    const { queue, receiveHeaders } = await createEnvironment();
    await queue.send(1);
    expect(await receiveHeaders()).toEqual([undefined]);
  });

  test("concurrent invocations share a batch, and each message has its own header", async () => {
    const { queue, local, receiveHeaders } = await createEnvironment();
    const storage = new AsyncLocalStorage();
    vi.stubGlobal("awslambda", { InvokeStore: { getXRayTraceId: () => storage.getStore() } });
    onTestFinished(() => void vi.unstubAllGlobals());
    await Promise.all([5, 6].map((count) => storage.run(createHeader(count), () => queue.send(count))));
    expect(local.counts().requests.SendMessageBatch).toBe(1);
    expect(await receiveHeaders()).toEqual([5, 6].map(createHeader));
  });

  test("a tracer's header gains the invocation's Lineage", async () => {
    const beforeSend = (draft) => void Object.assign(draft, { traceHeader: `${ROOT};Sampled=1` });
    const { queue, receiveHeaders } = await createEnvironment({ beforeSend });
    await queue.send(1);
    expect(await receiveHeaders()).toEqual([`${ROOT};Sampled=1;Lineage=1:a87bd80c:1`]);
  });

  test.each([
    ["requeue", "jobs", (job) => job.saveCheckpoint(1).then(() => Promise.reject(new Error("retry")))],
    ["dead letter", "jobs-dead", () => Promise.reject(new PermanentError("invalid"))],
  ])("a %s does not carry the invocation's header", async (_, queueName, handler) => {
    vi.spyOn(console, "error").mockImplementation(() => {});
    const { sqs, queue, local, receiveHeaders } = await createEnvironment();
    await queue.send(1);
    const options = { sqs, backoff: () => 0, reportBatchItemFailures: true };
    await lambdaHandler(handler, options)(await receiveLambdaEvent(queue, 30));
    expect(local.counts().sent).toBe(2);
    expect(await receiveHeaders(queueName)).toEqual([undefined]);
  });
});
