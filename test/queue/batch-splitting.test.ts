import { expect, test } from "vitest";
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  startStubServer,
} from "../support/test-environment.js";

const TOO_LONG_RESPONSE = createErrorResponse("BatchRequestTooLong");
const OVERSIZED_BODY = "x".repeat(40);

/** Creates a queue behind a proxy that limits a batch's bodies to 12 characters, unless `overrideResponse` responds. */
async function createSizeLimitedQueue(name, tooLongResponse = TOO_LONG_RESPONSE, overrideResponse = () => undefined) {
  const { local, connect, seedQueue, getLedgerEntries } = await createTestEnvironment();
  await seedQueue([], { name });
  const { endpoint } = await startStubServer((request) => {
    const bodies = JSON.parse(request.body).Entries?.map((entry) => entry.MessageBody);
    if (!bodies) return request.forward();
    return overrideResponse(bodies) ?? (bodies.join("").length > 12 ? tooLongResponse : request.forward());
  }, local.endpoint);
  const queue = connect({ endpoint }).queue(name, { format: "text" });
  const each = (body) => (queue.isFifo ? { groupId: body[0] } : {});
  return {
    sendAll: (bodies) => queue.sendAll(bodies, { each }).catch((error) => error),
    getStoredBodies: () => getLedgerEntries("sent").map(({ body }) => body),
  };
}

const getFailureCodes = ({ failed }) => failed.map(({ index, error }) => [index, error.code]);

test.each([
  ["BatchRequestTooLong", TOO_LONG_RESPONSE],
  ["status 413", { status: 413, body: "<html>Too large</html>" }],
])("a batch that fails with %s is split, and only an oversized message fails", async (_, tooLongResponse) => {
  const { sendAll, getStoredBodies } = await createSizeLimitedQueue("jobs", tooLongResponse);
  const error = await sendAll(["a", OVERSIZED_BODY, ...createBodies(1000)]);
  expect(getFailureCodes(error)).toEqual([[1, "InvalidParameterValueException"]]);
  expect(error.stoppedEarly).toBe(false);
  expect(getStoredBodies().sort()).toEqual(["a", ...createBodies(1000)].sort());
});

test("a split FIFO batch keeps its order across retries", async () => {
  let remainingFaultCount = 2;
  const failTwice = (bodies) =>
    bodies.join() === "job0,job1,job2" && remainingFaultCount-- > 0 ? { status: 500 } : undefined;
  const { sendAll, getStoredBodies } = await createSizeLimitedQueue("jobs.fifo", TOO_LONG_RESPONSE, failTwice);
  expect(await sendAll(createBodies(35))).toEqual({ sent: 35 });
  expect(getStoredBodies()).toEqual(createBodies(35));
  expect(remainingFaultCount).toBe(-1);
});

test("a FIFO group stops at its failed message, and other groups continue", async () => {
  const { sendAll, getStoredBodies } = await createSizeLimitedQueue("jobs.fifo");
  const error = await sendAll(["a1", `a${OVERSIZED_BODY}`, "a3", "a4", "b1", "b2"]);
  expect(getFailureCodes(error)).toEqual([
    [1, "InvalidParameterValueException"],
    [2, "NotSent"],
    [3, "NotSent"],
  ]);
  expect(getStoredBodies()).toEqual(["a1", "b1", "b2"]);
});

test("maybeSent reflects an attempt made before the split", async () => {
  const responses = [{ status: 500 }];
  const { sendAll } = await createSizeLimitedQueue("jobs", TOO_LONG_RESPONSE, () => responses.shift());
  expect((await sendAll(["a", OVERSIZED_BODY])).failed).toMatchObject([{ index: 1, maybeSent: true }]);
});
