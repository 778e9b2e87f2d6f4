// A scan reports each message that it has duplicated, left invisible, or left without a receive.
import { expect, test, vi } from "vitest";
import { createBodies, createTestEnvironment, getBodies, startStubServer } from "../support/test-environment.js";

async function setUpRedrive(allow, messageCount = 300) {
  const environment = await createTestEnvironment({ allow, latencyMs: 5 });
  const deadQueue = await environment.seedQueue(createBodies(messageCount), { name: "dead" });
  const to = await environment.seedQueue([]);
  return { ...environment, deadQueue, to };
}

test("without the permission to delete, a redrive copies one message and reports it", async () => {
  const { deadQueue, to, getLedgerEntries } = await setUpRedrive((action) => action !== "DeleteMessage");
  const error = await deadQueue.redrive({ to }).catch((error) => error);
  const copies = getBodies(getLedgerEntries("sent", "jobs"));
  expect(copies).toHaveLength(1);
  const original = getLedgerEntries("sent", "dead").find(({ body }) => body === copies[0]);
  expect(error).toMatchObject({ code: "AccessDeniedException", completedCount: 0, undeletedIds: [original.id] });
});

test("when deletes are denied midway, a redrive stops and accounts for every copy", async () => {
  let deleteCount = 0;
  const allow = (action) => action !== "DeleteMessage" || ++deleteCount <= 4;
  const { deadQueue, to, local } = await setUpRedrive(allow, 3000);
  const { completedCount, undeletedIds, message } = await deadQueue.redrive({ to }).catch((error) => error);
  expect(completedCount + undeletedIds.length).toBe(local.depth("jobs").visible);
  expect(local.depth("jobs").visible).toBeLessThan(100);
  expect(message).toContain(`Copied but not deleted: ${undeletedIds.length} messages`);
});

test("an aborted redrive does not retry a copy, and reports it as unconfirmed", async () => {
  const { local, connect } = await setUpRedrive(undefined, 1);
  const controller = new AbortController();
  const { endpoint } = await startStubServer(async (request) => {
    const response = await request.forward();
    if (request.action !== "SendMessageBatch") return response;
    controller.abort();
    return { status: 500 };
  }, local.endpoint);
  const sqs = connect({ endpoint });
  const redrive = sqs.queue("dead").redrive({ to: sqs.queue("jobs"), signal: controller.signal });
  await expect(redrive).rejects.toMatchObject({ code: "Aborted", unconfirmedIds: [expect.any(String)] });
  expect(local.depth("jobs").visible).toBe(1);
});

test.each(["GetQueueAttributes", "ReceiveMessage"])("an abort ends the retries of a hung %s", async (action) => {
  const { deadQueue, local, clock } = await setUpRedrive(undefined, 1);
  local.setFaults({ hang: 1, actions: [action] });
  const controller = new AbortController();
  const startMs = clock.monotonicMs();
  clock.after(1000, () => controller.abort(new Error("cancelled")));
  await expect(deadQueue.flush({ signal: controller.signal })).rejects.toThrow("cancelled");
  expect(clock.monotonicMs() - startMs).toBeLessThan(20_000);
});

test("a denied release is counted and logged", async () => {
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { deadQueue } = await setUpRedrive((action) => action !== "ChangeMessageVisibility", 25);
  expect(await deadQueue.peekSummary()).toMatchObject({ count: 25, unreleased: 25 });
  expect(consoleError.mock.calls.join()).toMatch(/Could not release 25 messages.*sqs:ChangeMessageVisibility/);
});

test("the result counts every scanned message that has no receive left, and not only the selected ones", async () => {
  vi.spyOn(console, "error").mockImplementation(() => {});
  const { seedQueue } = await createTestEnvironment();
  const queue = await seedQueue([..."abcde"], { name: "jobs.fifo", deadLetter: true, maxReceives: 1 });
  expect(await queue.peekSummary({ filter: { match: "c" }, force: true })).toMatchObject({ count: 1, exhausted: 5 });
});

test.each(["jobs", "jobs.fifo"])("edit replaces each message of %s in its own queue, once", async (name) => {
  const { seedQueue } = await createTestEnvironment();
  const queue = await seedQueue(["a1", "a2", "b1"], { name });
  await queue.redrive({ to: queue, filter: { match: "2" }, edit: ({ text }) => `${text}2` });
  expect((await queue.peek()).map(({ text }) => text).sort()).toEqual(["a1", "a22", "b1"]);
});

test("a dead letter that is edited in its own queue keeps its source and reason", async () => {
  const { deadQueue, to } = await setUpRedrive(undefined, 0);
  const deadLetter = { source: await to.url(), reason: "boom" };
  await deadQueue.send("a", { attributes: { "sqs-crew.source": deadLetter.source, "sqs-crew.reason": "boom" } });
  await deadQueue.redrive({ to: deadQueue, edit: () => "b" });
  expect(await deadQueue.peek()).toMatchObject([{ text: "b", deadLetter }]);
});

test("a purge counts down its minute", async () => {
  const { deadQueue } = await setUpRedrive(undefined, 1);
  const countdown = [];
  await deadQueue.flush({ purge: true, onProgress: ({ secondsLeft }) => countdown.push(secondsLeft) });
  expect(countdown).toEqual(Array.from({ length: 60 }, (_, index) => 60 - index));
});
