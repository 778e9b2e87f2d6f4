import { expect, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import { createTestEnvironment, getBodies, startStubServer, waitForEvent } from "../support/test-environment.js";

const failJob = () => Promise.reject(new Error("no"));
const failPermanently = () => Promise.reject(new PermanentError("never"));

test.each([
  ["name", () => "dead"],
  ["URL", ({ url }) => url],
  ["ARN", ({ arn }) => arn],
])("deadLetter accepts a queue's %s, which overrides the redrive policy", async (_, getAddress) => {
  const { seedQueue, startTestWorker } = await createTestEnvironment();
  const deadLetterQueue = await seedQueue([], { name: "dead" });
  const queue = await seedQueue(["job"], { deadLetter: true });
  const worker = startTestWorker(queue, failJob, {
    deadLetter: getAddress(await deadLetterQueue.describe()),
    maxReceives: 2,
  });
  expect(await waitForEvent(worker, "deadLettered")).toMatchObject({ queue: "dead", job: { receiveCount: 2 } });
  expect(await deadLetterQueue.receive()).toMatchObject([
    { text: "job", deadLetter: { reason: "no", source: await queue.url() } },
  ]);
});

test.each([
  ["ARN", () => "arn:aws:sqs:eu-west-3:111122223333:jobs"],
  ["URL", (endpoint) => `${endpoint}/111122223333/jobs`],
])("a deadLetter name resolves in the account and region of a source specified by %s", async (_, getAddress) => {
  const { seedQueue, startTestWorker, connect, local } = await createTestEnvironment();
  const { account } = await (await seedQueue([], { name: "dead" })).describe();
  await seedQueue(["job"]);
  const forwardRequest = (request) => request.forward(request.body.replace("111122223333", account));
  const { endpoint, receivedRequests } = await startStubServer(forwardRequest, local.endpoint);
  await waitForEvent(
    startTestWorker(connect({ endpoint }).queue(getAddress(endpoint), { format: "text" }), failPermanently, {
      deadLetter: "dead",
    }),
    "deadLettered",
  );
  const [receiveRequest, copyRequest] = ["ReceiveMessage", "SendMessageBatch"].map((name) =>
    receivedRequests.find(({ action }) => action === name),
  );
  expect(JSON.parse(copyRequest.body).QueueUrl).toBe(`${endpoint}/111122223333/dead`);
  const getSigningRegion = ({ headers }) => headers.authorization.split("/")[2];
  expect(getSigningRegion(copyRequest)).toBe(getSigningRegion(receiveRequest));
});

test("a deadLetter name requires only the SendMessage permission on that queue", async () => {
  const allow = (action, name) => name !== "dead" || ["CreateQueue", "SendMessage"].includes(action) || !isRestricted;
  let isRestricted = false;
  const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment({ allow });
  await seedQueue([], { name: "dead" });
  isRestricted = true;
  await waitForEvent(
    startTestWorker(await seedQueue(["job"]), failPermanently, { deadLetter: "dead" }),
    "deadLettered",
  );
  expect(getBodies(getLedgerEntries("sent", "dead"))).toEqual(["job"]);
});

test.each([
  [undefined, 3],
  [2, 2],
])(
  "deadLetter: true with maxReceives %s moves a job to the redrive policy's target on receive %d",
  async (maxReceives, receiveCount) => {
    const { seedQueue, startTestWorker, sqs } = await createTestEnvironment();
    const worker = startTestWorker(await seedQueue(["job"], { deadLetter: true, maxReceives: 3 }), failJob, {
      deadLetter: true,
      maxReceives,
    });
    expect(await waitForEvent(worker, "deadLettered")).toMatchObject({ queue: "jobs-dead", job: { receiveCount } });
    expect(await sqs.queue("jobs-dead").receive()).toMatchObject([{ deadLetter: { reason: "no" } }]);
  },
);

test.each([
  [true, "or a redrive policy, and jobs has none"],
  ["jobs", "must be another queue"],
  ["misspelt", "misspelt"],
])("deadLetter: %s stops the worker before it receives a message", async (deadLetter, expectedMessage) => {
  const { seedQueue, startTestWorker, getLedgerEntries } = await createTestEnvironment();
  await expect(startTestWorker(await seedQueue(["job"]), failJob, { deadLetter }).done).rejects.toThrow(
    expectedMessage,
  );
  expect(getLedgerEntries("received")).toEqual([]);
});

test("deadLetter: true names the missing permission if the redrive policy cannot be read", async () => {
  let isRestricted = false;
  const { seedQueue, startTestWorker } = await createTestEnvironment({
    allow: (action) => !isRestricted || action !== "GetQueueAttributes",
  });
  const queue = await seedQueue(["job"], { deadLetter: true });
  isRestricted = true;
  await expect(startTestWorker(queue, failJob, { deadLetter: true }).done).rejects.toThrow("sqs:GetQueueAttributes");
});
