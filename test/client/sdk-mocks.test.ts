// The mocks of a test suite that was written for the AWS SDK, applied through `sdkClient`.
import {
  DeleteMessageBatchCommand,
  DeleteMessageCommand,
  QueueDoesNotExist,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  SendMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { mockClient } from "aws-sdk-client-mock";
import { HttpResponse, http } from "msw";
import { setupServer } from "msw/node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Sqs, startWorker } from "../../src/index.js";

const ENDPOINT = "http://127.0.0.1:1";
const QUEUE_URL = `${ENDPOINT}/123456789012/orders`;
const MESSAGE = { MessageId: "m", ReceiptHandle: "r", Body: '{"id":1}' };
const acceptEntries = ({ Entries }) => ({ Successful: Entries.map(({ Id }) => ({ Id, MessageId: `id-${Id}` })) });
const createQueue = () => new Sqs({ sdkClient: new SQSClient() }).queue(QUEUE_URL);

describe("aws-sdk-client-mock", () => {
  function createMock() {
    const mock = mockClient(SQSClient);
    onTestFinished(() => mock.restore());
    return mock;
  }

  test("a send is recorded, and needs no digest and no region", async () => {
    vi.stubEnv("AWS_REGION", undefined);
    const mock = createMock();
    mock.on(SendMessageBatchCommand).callsFake(acceptEntries);
    expect(await createQueue().send({ id: 1 })).toEqual({ id: "id-0" });
    expect(mock.commandCalls(SendMessageBatchCommand, { QueueUrl: QUEUE_URL })[0].args[0].input.Entries).toEqual([
      { Id: "0", MessageBody: '{"id":1}' },
    ]);
  });

  const createStubError = (text) => ({ code: "MissingStub", message: expect.stringContaining(text) });

  test.each([
    ["SendMessageBatchCommand", () => createQueue().send(1)],
    ["GetQueueUrlCommand", () => new Sqs({ sdkClient: new SQSClient() }).queue("orders").send(1)],
    ["ReceiveMessageCommand", () => startWorker(createQueue(), () => {}).done],
  ])("the error names %s if it has no stub", async (commandName, run) => {
    createMock().on(SendMessageCommand).resolves({ MessageId: "m" });
    await expect(run()).rejects.toMatchObject(createStubError(`no stub for ${commandName}`));
  });

  test.each([
    [DeleteMessageCommand, () => {}, "no stub for DeleteMessageBatchCommand"],
    [DeleteMessageBatchCommand, () => {}, "DeleteMessageBatchCommand lists no entry"],
    [DeleteMessageCommand, () => Promise.reject(new Error("no")), "no stub for ChangeMessageVisibilityBatchCommand"],
  ])("a worker that cannot settle a message ends at once: %#", async (Command, handler, text) => {
    vi.spyOn(console, "error").mockReturnValue();
    const mock = createMock();
    mock.on(ReceiveMessageCommand).resolvesOnce({ Messages: [MESSAGE] });
    mock.on(Command).resolves({});
    const { done } = startWorker(createQueue(), handler, { stopAfter: { jobs: 1 } });
    await expect(done).rejects.toMatchObject(createStubError(text));
  });

  test("a worker runs and deletes a stubbed message", async () => {
    const mock = createMock();
    mock.on(ReceiveMessageCommand).resolvesOnce({ Messages: [MESSAGE] });
    mock.on(DeleteMessageBatchCommand).callsFake(acceptEntries);
    const handler = vi.fn();
    await startWorker(createQueue(), handler, { stopAfter: { jobs: 1 } }).done;
    expect(handler.mock.calls[0][0]).toMatchObject({ body: { id: 1 }, receiveCount: 1 });
    expect(mock.commandCalls(DeleteMessageBatchCommand)[0].args[0].input.Entries).toMatchObject([
      { ReceiptHandle: "r" },
    ]);
  });

  test.each([
    [new QueueDoesNotExist({ message: "no queue", $metadata: {} }), "QueueDoesNotExist"],
    ["no queue", "ClientError"],
  ])("the rejection %s is an SqsError, with no retry", async (rejection, code) => {
    createMock().rejects(rejection);
    await expect(createQueue().send(1)).rejects.toMatchObject({
      code,
      attempts: 1,
      message: expect.stringContaining("no queue"),
    });
  });
});

test("msw stubs a send and a receive, with no digests", async () => {
  const server = setupServer(
    http.post(ENDPOINT, async ({ request }) => {
      const input = await request.json();
      return HttpResponse.json(input.Entries ? acceptEntries(input) : { Messages: [MESSAGE] });
    }),
  );
  server.listen();
  onTestFinished(() => server.close());
  const queue = createQueue();
  expect(await queue.send(1)).toEqual({ id: "id-0" });
  expect(await queue.receive()).toMatchObject([{ body: { id: 1 } }]);
});
