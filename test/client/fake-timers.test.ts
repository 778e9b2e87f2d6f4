import { createRequire } from "node:module";
import { Agent } from "undici";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Sqs } from "../../src/index.js";
import { startLocalSqs } from "../../src/local/index.js";
import { createErrorResponse, startStubServer } from "../support/test-environment.js";

afterEach(() => vi.useRealTimers());

async function importSource() {
  vi.resetModules();
  return { ...(await import("../../src/index.js")), ...(await import("../../src/local/index.js")) };
}

function requireBuild() {
  const require = createRequire(import.meta.url);
  return { ...require("../../dist/index.cjs"), ...require("../../dist/local/index.cjs") };
}

test.each([
  ["before an import", importSource],
  ["before a require", requireBuild],
  ["after a request", importSource],
])("sends and workers run when timers are faked %s", async (timing, load) => {
  if (timing.startsWith("before")) vi.useFakeTimers();
  const { startLocalSqs, startWorker } = await load();
  const local = await startLocalSqs();
  const queue = await local.sqs.createQueue("jobs");
  if (timing.startsWith("after")) vi.useFakeTimers();

  await queue.send(1);
  await queue.sendAll([2, 3]);
  // Advancing the fake timers by an hour must not expire the lease.
  const worker = startWorker(queue, () => void vi.advanceTimersByTime(3_600_000), { stopAfter: { jobs: 3 } });
  await worker.done;
  expect(worker.stats()).toMatchObject({ succeeded: 3, failed: 0 });
  expect(local.counts()).toMatchObject({ sent: 3, deleted: 3 });
  await queue.send(4);
  expect(await queue.flush()).toMatchObject({ deleted: 1 });
  expect(vi.getTimerCount()).toBe(0);
  await local.close();
});

test("retries and timeouts use real time, and connections are reused after the timers are restored", async () => {
  const responses = [createErrorResponse("InternalError", 500), undefined];
  const { endpoint, receivedRequests } = await startStubServer(({ index }) =>
    index < 2 ? responses[index] : { body: {} },
  );
  const sqs = new Sqs({ endpoint, timeoutMs: 500 });
  vi.useFakeTimers();
  await sqs.listQueues();
  vi.useRealTimers();
  await sqs.listQueues();
  await sqs.listQueues();
  expect(receivedRequests).toHaveLength(5);
  expect(receivedRequests[4].socket).toBe(receivedRequests[3].socket);
});

test("a custom dispatcher works under fake timers", async () => {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  vi.useFakeTimers();
  const queue = await new Sqs({ endpoint: local.endpoint, dispatcher: new Agent() }).createQueue("jobs");
  for (const body of [1, 2, 3]) await queue.send(body);
  expect(local.counts().sent).toBe(3);
});
