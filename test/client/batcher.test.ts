import { expect, test } from "vitest";
import { Batcher } from "../../src/client/batcher.js";
import { yieldToEventLoop } from "../../src/util/timers.js";

/** Sends items of 1 MiB in rounds that take `durationsMs`, and returns how many were in flight before and after each. */
async function countInFlight(durationsMs) {
  let nowMs = 0;
  const openRequests = [];
  const sendBatch = () => new Promise((resolve) => openRequests.push(resolve));
  const batcher = new Batcher(sendBatch, { clock: { monotonicMs: () => nowMs } });
  for (let index = 0; index < 100; index++) batcher.add({ bytes: 2 ** 20 });
  const counts = [openRequests.length];
  for (const durationMs of durationsMs) {
    nowMs += durationMs;
    for (const resolve of openRequests.splice(0)) resolve();
    await yieldToEventLoop().then(yieldToEventLoop);
    counts.push(openRequests.length);
  }
  return counts;
}

test("a slow connection has 8 MiB in flight", async () => {
  expect(await countInFlight([5000, 5000])).toEqual([8, 8, 8]);
});

test("a fast connection has 16 MiB in flight, until it slows down", async () => {
  expect(await countInFlight([100, 100, 5000])).toEqual([8, 16, 16, 8]);
});
