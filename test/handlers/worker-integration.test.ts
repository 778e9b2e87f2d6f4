import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { command, idempotent, isolated, memoryStore, startWorker } from "../../dist/index.js";
import { startLocalSqs } from "../../dist/local/index.js";
import { captureOutput, createTempDirectory, getFixturePath, waitForExit, waitForPids } from "./support.js";

const runNode = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout;

async function seedQueue(bodies) {
  const local = await startLocalSqs({ ledger: true });
  onTestFinished(() => local.close());
  const queue = await local.sqs.createQueue("jobs");
  await queue.sendAll(bodies);
  const getLedgerBodies = (event) =>
    local.ledger.filter((entry) => entry.event === event).map(({ body }) => JSON.parse(body));
  return { local, queue, getLedgerBodies };
}

/** Resolves to the worker's first failure. */
const waitForFailure = (worker) => new Promise((resolve) => worker.on("failed", resolve));

test("a command's exit code decides between delete, dead letter and retry", async () => {
  const { local, queue, getLedgerBodies } = await seedQueue([0, 65, 1]);
  const deadLetter = await local.sqs.createQueue("dead");
  captureOutput("stderr");
  const handler = command(["sh", "-c", 'echo "attempt $SQS_CREW_ATTEMPT" >&2; exit "$(cat)"']);
  const worker = startWorker(queue, handler, { deadLetter, maxReceives: 5, stopAfter: { jobs: 3 } });
  await worker.on("failed", () => {}).done;
  expect(getLedgerBodies("deleted").sort()).toEqual([0, 65]);
  expect(await deadLetter.receive()).toMatchObject([
    { body: 65, deadLetter: { reason: expect.stringContaining("sh exited with code 65: attempt 1") } },
  ]);
});

test.each([
  ["command", command(["no-such-program"]), /Cannot start no-such-program/],
  ["module", isolated("no-such-module.js"), /Cannot load .*no-such-module/],
])("a missing %s stops the worker and deletes no message", async (_kind, handler, pattern) => {
  const { queue, getLedgerBodies } = await seedQueue([1, 2, 3]);
  await expect(startWorker(queue, handler).on("failed", () => {}).done).rejects.toThrow(pattern);
  expect(getLedgerBodies("received")).toHaveLength(1);
  expect(await queue.stats()).toMatchObject({ visible: 3, inFlight: 0 });
});

test("a forced stop kills a command that ignores SIGTERM in time to release its message", async () => {
  const { queue } = await seedQueue([1]);
  const pidFile = join(createTempDirectory(), "pids");
  const worker = startWorker(queue, command(["sh", "-c", `trap '' TERM; echo $$ > "$0"; exec sleep 600`, pidFile]));
  const pids = await waitForPids(pidFile);
  expect(await worker.on("failed", () => {}).stop({ graceSeconds: 0 })).toMatchObject({ abandoned: 0 });
  await waitForExit(pids);
  expect(await queue.stats()).toMatchObject({ visible: 1, inFlight: 0 });
});

test("a blocked isolated handler keeps its lease until its timeout kills it", async () => {
  const { queue, getLedgerBodies } = await seedQueue([{ action: "block" }]);
  const handler = isolated(getFixturePath("acts.js"), { killAfterSeconds: 0 });
  const worker = startWorker(queue, handler, { visibilitySeconds: 2, timeoutSeconds: 2.5, stopAfter: { jobs: 1 } });
  expect((await waitForFailure(worker)).error).toMatchObject({ code: "Timeout" });
  await worker.done;
  expect(getLedgerBodies("visibilityChanged").length).toBeGreaterThan(2);
  expect(getLedgerBodies("deleted")).toEqual([]);
});

test("duplicates of a running job wait in their slots, and are deleted on their first receive", async () => {
  const { queue, getLedgerBodies } = await seedQueue([7, 7, 7]);
  let runCount = 0;
  let startedCount = 0;
  const handler = idempotent(() => allStarted.then(() => runCount++), { store: memoryStore(), key: (job) => job.body });
  const worker = startWorker(queue, handler, { concurrency: 3, stopAfter: { jobs: 3 } });
  const allStarted = new Promise((resolve) => worker.on("started", () => ++startedCount === 3 && resolve()));
  await worker.done;
  expect(runCount).toBe(1);
  expect(getLedgerBodies("received")).toEqual([7, 7, 7]);
  expect(getLedgerBodies("deleted")).toEqual([7, 7, 7]);
});

test("importing the package and making handlers loads none of their implementation", async () => {
  const program = `import { command, isolated } from "sqs-crew";
    const isLoaded = () => process.moduleLoadList.includes("NativeModule child_process");
    const handlers = [command(["true"]), isolated("missing.js")];
    const before = isLoaded();
    await handlers[1]({ signal: AbortSignal.abort() }).catch(() => {});
    console.log(JSON.stringify([before, isLoaded()]));`;
  expect(await runNode("--input-type=module", "-e", program)).toBe("[false,true]\n");
});

test("examples/idempotent.ts", async () => {
  const lines = (await runNode("examples/idempotent.ts")).trim().split("\n");
  expect(lines.sort()).toEqual(["5 messages deleted", "charged order 17: 4200 cents", "charged order 18: 990 cents"]);
});
