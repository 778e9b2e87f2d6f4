import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import {
  createBodies,
  createErrorResponse,
  createTestEnvironment,
  startStubServer,
  TEST_CREDENTIALS,
} from "../support/test-environment.js";

/** Creates a queue whose requests are recorded, on a server that verifies their signatures. */
async function createRecordedQueue(options = {}, intercept = () => undefined) {
  const { local, connect, clock, seedQueue } = await createTestEnvironment({ credentials: TEST_CREDENTIALS });
  const url = await (await seedQueue(createBodies(40))).url();
  const { endpoint, receivedRequests } = await startStubServer(
    (request) => intercept(request) ?? request.forward(),
    local.endpoint,
  );
  return { queue: connect({ endpoint, ...options }).queue(url, { format: "text" }), receivedRequests, clock };
}

test("sequential requests reuse one connection", async () => {
  const { queue, receivedRequests } = await createRecordedQueue();
  await queue.stats();
  const [message] = await queue.receive();
  await queue.delete(message);
  await queue.send("next");
  await queue.stats();
  expect(receivedRequests).toHaveLength(5);
  expect(new Set(receivedRequests.map(({ socket }) => socket)).size).toBe(1);
});

test("every request names the package and its version in User-Agent", async () => {
  const { queue, receivedRequests } = await createRecordedQueue();
  await Promise.all([queue.send("next"), queue.receive(), queue.receive()]);
  expect(receivedRequests.map(({ headers }) => headers["user-agent"])).toEqual(
    Array(3).fill(`sqs-crew/${manifest.version}`),
  );
});

test("polls in the same second each send their own max", async () => {
  const { queue } = await createRecordedQueue();
  const sizes = [];
  for (const max of [3, 3, 7, 3]) sizes.push((await queue.receive({ max })).length);
  expect(sizes).toEqual([3, 3, 7, 3]);
});

test("a repeated poll is signed with the current timestamp", async () => {
  const { queue, receivedRequests, clock } = await createRecordedQueue();
  await queue.receive();
  await clock.advanceSeconds(1);
  await queue.receive();
  expect(receivedRequests[1].headers["x-amz-date"] > receivedRequests[0].headers["x-amz-date"]).toBe(true);
});

test("a repeated poll is signed with new credentials after a refresh", async () => {
  const keys = [{ accessKeyId: "EXPIRED", secretAccessKey: "old" }, TEST_CREDENTIALS];
  const rejectExpired = ({ headers }) =>
    headers.authorization.includes("EXPIRED") ? createErrorResponse("ExpiredToken") : undefined;
  const { queue, receivedRequests } = await createRecordedQueue(
    { credentials: () => keys.shift(), retry: { baseMs: 0 } },
    rejectExpired,
  );
  expect(await queue.receive({ max: 1 })).toHaveLength(1);
  expect(receivedRequests).toHaveLength(2);
});
