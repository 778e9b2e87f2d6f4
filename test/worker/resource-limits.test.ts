import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { createBodies, createTestEnvironment, waitForEvent } from "../support/test-environment.js";

const LARGE_BODY = "x".repeat(2 ** 20);

describe.each([false, true])("with realistic: %s,", (realistic) => {
  test("when large messages follow many small ones, prefetch stays bounded and every job succeeds", async () => {
    const { seedQueue, startTestWorker, clock, local } = await createTestEnvironment({
      realistic,
      ledger: false,
      latencyMs: 10,
    });
    const queue = await seedQueue([...createBodies(1500), ...Array(60).fill(LARGE_BODY)]);
    const worker = startTestWorker(queue, ({ body }) => body.length > 100 && clock.advanceSeconds(5), {
      concurrency: 10,
    });
    await waitForEvent(worker, "succeeded", 1500);
    await clock.advanceSeconds(3);
    expect(local.depth("jobs").inFlight).toBeLessThanOrEqual(10 + 32);
    await waitForEvent(worker, "succeeded", 1560 - worker.stats().succeeded);
  });

  test.runIf(process.platform === "linux")(
    "under ulimit -n 64, the connection pool leaves file descriptors for the handlers",
    async () => {
      const local = await startLocalSqs({ realistic, latencyMs: 20 });
      onTestFinished(local.close);
      await (await local.sqs.createQueue("jobs")).sendAll(createBodies(1500));
      const program = `import { readFile } from "node:fs/promises"; import { Sqs, startWorker } from "sqs-crew";
    const worker = startWorker(new Sqs().queue("jobs"), () => readFile("package.json"), { concurrency: 20, stopAfter: { jobs: 1500 } });
    console.log(JSON.stringify(await worker.done));`;
      const args = ["-c", 'ulimit -n 64 && exec "$0" --input-type=module -e "$1"', process.execPath, program];
      const { stdout, stderr } = await promisify(execFile)("sh", args, {
        env: { ...process.env, AWS_ENDPOINT_URL: local.endpoint },
      });
      expect(JSON.parse(stdout)).toMatchObject({ succeeded: 1500, failed: 0 });
      expect(stderr).toBe("");
    },
  );
});
