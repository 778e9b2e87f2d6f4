import { SQSClient } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { Sqs } from "../../src/index.js";
import { PollConcurrencyController } from "../../src/receive/poll-concurrency-controller.js";
import { Poller } from "../../src/receive/poller.js";

test.each([
  [0, 128],
  [8, 18],
])("with %i polls waiting for a connection, full responses raise the number of polls to %i", (waitingCount, size) => {
  const controller = new PollConcurrencyController(() => waitingCount);
  controller.seedConcurrency(10);
  for (let index = 0; index < 20; index++) controller.recordMessages(10, 10, 1000, 0, 20);
  expect(controller.size).toBe(size);
});

test("with sdkClient, the polls leave most of the SDK's 50 sockets free", () => {
  const { queueClient } = new Sqs({ sdkClient: new SQSClient() }).queue("videos");
  const controller = new Poller(queueClient).concurrency;
  controller.seedConcurrency(10);
  for (let index = 0; index < 20; index++) controller.recordMessages(10, 10, 1000, 0, 20);
  expect(controller.size).toBe(20);
});
