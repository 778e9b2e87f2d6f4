import { expect, test } from "vitest";
import { createBodies, createSchema, createTestEnvironment, getBodies } from "../support/test-environment.js";

test("a send waits for the validation of earlier messages of its FIFO group", async () => {
  const { seedQueue, clock, getLedgerEntries } = await createTestEnvironment();
  const delaySecondsByBody = { a0: 1, a1: 5, a2: 0 };
  const queue = await seedQueue([], {
    name: "jobs.fifo",
    schema: createSchema((body) => clock.advanceSeconds(delaySecondsByBody[body])),
  });
  const sendToGroup = (body) => queue.send(body, { groupId: "a" });
  await Promise.all([sendToGroup("a0"), sendToGroup("a1"), clock.advanceSeconds(2).then(() => sendToGroup("a2"))]);
  expect(getBodies(getLedgerEntries("sent"))).toEqual(["a0", "a1", "a2"]);
});

test("in sendAll, a schema that throws fails only that input", async () => {
  const { seedQueue } = await createTestEnvironment();
  const schema = createSchema((body) => body !== "job0" || Promise.reject(new Error("registry is down")));
  const queue = await seedQueue([], { schema });
  await expect(queue.sendAll(createBodies(30))).rejects.toMatchObject({
    sent: 29,
    stoppedEarly: false,
    failed: [{ index: 0, error: { code: "EncodeFailed" } }],
  });
});

test("the schema validates the body after a JSON round trip", async () => {
  const { sqs } = await createTestEnvironment();
  const validatedBodies = [];
  const queue = await sqs.createQueue("jobs", { schema: createSchema((body) => validatedBodies.push(body)) });
  await queue.send({ at: new Date(0) });
  expect(validatedBodies).toEqual([{ at: "1970-01-01T00:00:00.000Z" }]);
});

test("a FIFO queue retries a failed lookup of ContentBasedDeduplication on the next send", async () => {
  const { seedQueue, local, getLedgerEntries } = await createTestEnvironment();
  const queue = await seedQueue([], { name: "jobs.fifo" });
  local.setFaults({ serverError: 1, actions: ["GetQueueAttributes"] });
  await expect(queue.send("during", { groupId: "a" })).rejects.toMatchObject({ status: 500 });
  local.setFaults({});
  await queue.send("after", { groupId: "a" });
  expect(getBodies(getLedgerEntries("sent"))).toEqual(["after"]);
});
