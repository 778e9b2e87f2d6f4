// Attempts that end at a checkpoint or an abort without a failure, in combination with wrappers and Lambda.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
// The pool's processes run a compiled file.
import { isolated, JobAborted } from "../../dist/index.js";
import { lambdaHandler } from "../../src/lambda/index.js";
import { runTrigger } from "../support/lambda-trigger.js";
import { createTestEnvironment } from "../support/test-environment.js";
import { createTrackedEnvironment } from "../tracker/support.js";
import { createTempDirectory, createTestJob } from "./support.js";

function createLogger() {
  const events = [];
  const write = ({ event }) => event && events.push(event);
  return { events, logger: { debug() {}, info: write, warn: write, error: write } };
}

test("idempotent in a child process does not mark a key as done if its handler caught an interruption", async () => {
  const modulePath = join(createTempDirectory(), "handler.mjs");
  writeFileSync(
    modulePath,
    `import { idempotent, memoryStore } from "${new URL("../../dist/index.js", import.meta.url)}";
    export default idempotent((job) => job.saveCheckpoint(1).catch(() => {}), { store: memoryStore(), key: () => 1 });`,
  );
  const handler = isolated(modulePath);
  const saveCheckpoint = vi.fn().mockRejectedValueOnce(new JobAborted("LeaseCap", "near the limit"));
  for (let index = 0; index < 3; index++) await handler(createTestJob("job", { saveCheckpoint }));
  // The second delivery completes the work, and the third is a duplicate.
  expect(saveCheckpoint).toHaveBeenCalledTimes(2);
});

test("on Lambda, a job that started late and reaches a checkpoint after the deadline has not failed", async () => {
  const { seedQueue, sqs, clock } = await createTestEnvironment();
  const { events, logger } = createLogger();
  const handler = async (job) => {
    await clock.advanceSeconds(16);
    await job.saveCheckpoint(1);
  };
  await runTrigger(await seedQueue(["a", "b"]), lambdaHandler(handler, { sqs, format: "text", logger }), 40);
  expect(events).toEqual(["interrupted"]);
});

test("a Lambda function logs the job that it discards", async () => {
  const { queue, jobSet, tracker, sqs } = await createTrackedEnvironment();
  const { events, logger } = createLogger();
  await jobSet.sendAll(queue, ["a"], { key: String });
  await jobSet.cancel(["a"]);
  await runTrigger(queue, lambdaHandler(vi.fn(), { sqs, tracker, logger }), 40);
  expect(events).toEqual(["discarded"]);
});
