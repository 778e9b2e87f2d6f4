import { expect, test } from "vitest";
import { startLocalSqs } from "../../src/local/index.js";
import { createBodies, createTestEnvironment } from "../support/test-environment.js";

async function getResponseSizes(queue, pollCount, waitSeconds) {
  const sizes = [];
  while (sizes.length < pollCount)
    sizes.push((await queue.receive({ max: 10, waitSeconds, visibilitySeconds: 3600 })).length);
  return sizes;
}

test("responses are full with at least 1,000 visible messages, and contain 1 to 3 with fewer", async () => {
  const sizes = await getResponseSizes(
    await (await createTestEnvironment({ realistic: true })).seedQueue(createBodies(1020)),
    40,
    20,
  );
  expect(sizes.slice(0, 3)).toEqual([10, 10, 10]);
  expect(new Set(sizes.slice(3))).toEqual(new Set([1, 2, 3]));
});

test("only polls with a wait under 5 s get false empty responses", async () => {
  const { seedQueue, clock } = await createTestEnvironment({ falseEmpties: 1 });
  const queue = await seedQueue(createBodies(10));
  expect(await getResponseSizes(queue, 1, 0)).toEqual([0]);
  expect(await getResponseSizes(queue, 1, 4)).toEqual([0]);
  expect(clock.monotonicMs()).toBe(4000);
  expect(await getResponseSizes(queue, 1, 5)).toEqual([10]);
});

test("the same seed reproduces the response sizes and latencies", async () => {
  const { clock, connect } = await createTestEnvironment();
  const runWithSeed = async (seed) => {
    const local = await startLocalSqs({ realistic: true, falseEmpties: 0.3, seed, clock });
    const queue = await connect({ endpoint: local.endpoint }).createQueue("jobs");
    await queue.sendAll(createBodies(10));
    const startMs = clock.monotonicMs();
    const result = { sizes: await getResponseSizes(queue, 5, 0), elapsedMs: clock.monotonicMs() - startMs };
    await local.close();
    return result;
  };
  const firstResult = await runWithSeed(1);
  expect(firstResult.elapsedMs).toBeGreaterThanOrEqual(50);
  expect(firstResult.elapsedMs).toBeLessThanOrEqual(200);
  expect(await runWithSeed(1)).toEqual(firstResult);
  expect(await runWithSeed(2)).not.toEqual(firstResult);
});

test("counts lag by up to countLagSeconds, including changes that occur between requests", async () => {
  const { seedQueue, clock, local } = await createTestEnvironment({ countLagSeconds: 60 });
  const queue = await seedQueue([]);
  const sampleVisibleCounts = async () =>
    new Set(await Promise.all(createBodies(20).map(async () => (await queue.stats()).visible)));
  await queue.send("job", { delaySeconds: 100 });
  await clock.advanceSeconds(130);
  expect(await sampleVisibleCounts()).toEqual(new Set([0, 1]));
  expect(local.depth("jobs").visible).toBe(1);
  await clock.advanceSeconds(31);
  expect(await sampleVisibleCounts()).toEqual(new Set([1]));
});

test.each([
  [false, 1],
  [true, 0],
])(
  "with realistic %s, a send immediately after a purge results in %i visible message",
  async (realistic, visibleCount) => {
    const { seedQueue, local } = await createTestEnvironment({ realistic });
    const queue = await seedQueue(["old"]);
    await queue.purge();
    await queue.send("new");
    expect(local.depth("jobs").visible).toBe(visibleCount);
  },
);

test.each([
  [{ falseEmpties: 2 }, "falseEmpties must be a number from 0 to 1"],
  [{ latencyMs: [40, 10] }, "latencyMs must be a number from 40"],
])("%j is rejected", async (options, message) => {
  await expect(startLocalSqs(options)).rejects.toThrow(message);
});
