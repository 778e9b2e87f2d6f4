// Middleware passes `{ ...job, extra }` to the next handler, so every wrapper must accept such a copy.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { deserialize } from "node:v8";
import { expect, onTestFinished, test, vi } from "vitest";
import { command, idempotent, isolated, memoryStore, startWorker } from "../../dist/index.js";
import { startLocalSqs } from "../../dist/local/index.js";
import { createTempDirectory, createTestJob, getFixturePath } from "./support.js";

const withJobCopy = (handler) => (job) => handler({ ...job, tenant: "acme" });
const once = (handler) => idempotent(handler, { store: memoryStore(), key: (job) => job.id });

/** Runs one job, with a copy made on each side of `idempotent`. */
async function startTestWorker(body, handler, options) {
  const local = await startLocalSqs();
  onTestFinished(() => local.close());
  const queue = await local.sqs.createQueue("jobs");
  await queue.send(body, { attributes: { size: 3 } });
  const errors = [];
  const worker = startWorker(queue, withJobCopy(once(withJobCopy(handler))), { stopAfter: { jobs: 1 }, ...options });
  await worker.on("failed", ({ error }) => errors.push(error.code ?? error.message)).done;
  return { errors, deleted: local.counts().deleted };
}

test("idempotent keeps the fields that middleware added", async () => {
  const handler = vi.fn();
  await withJobCopy(once(handler))(createTestJob(17));
  expect(handler.mock.calls[0][0]).toMatchObject({ body: 17, tenant: "acme" });
});

test("a command gets a copy's text and attributes", async () => {
  const to = join(createTempDirectory(), "seen");
  const handler = command(["sh", "-c", 'echo "$(cat) $SQS_CREW_ATTR_SIZE $SQS_CREW_QUEUE" >"$0"', to]);
  expect(await startTestWorker({ id: 17 }, handler)).toEqual({ errors: [], deleted: 1 });
  expect(readFileSync(to, "utf8")).toBe('{"id":17} 3 jobs\n');
});

test("an isolated handler gets a copy's fields, the added one too", async () => {
  const to = join(createTempDirectory(), "seen");
  expect(await startTestWorker({ action: "record", to }, isolated(getFixturePath("acts.js")))).toEqual({
    errors: [],
    deleted: 1,
  });
  expect(deserialize(readFileSync(to))).toMatchObject({ queue: "jobs", attributes: { size: 3 }, tenant: "acme" });
});

test("a function cannot be added to an isolated handler's job, which fails and is kept", async () => {
  const inner = isolated(getFixturePath("acts.js"));
  const result = await startTestWorker({ action: "nothing" }, (job) => inner({ ...job, log() {} }));
  expect(result).toEqual({ errors: [expect.stringContaining("cannot be copied to another process")], deleted: 0 });
});

test.each([
  ["a command", () => command(["sleep", "600"])],
  ["an isolated handler", () => isolated(getFixturePath("acts.js"), { killAfterSeconds: 0 })],
])("a timeout reaches %s through the copies", async (_name, createHandler) => {
  expect(await startTestWorker({ action: "block" }, createHandler(), { timeoutSeconds: 0.3 })).toEqual({
    errors: ["Timeout"],
    deleted: 0,
  });
});
