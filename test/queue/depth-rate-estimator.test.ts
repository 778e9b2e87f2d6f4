import { expect, test } from "vitest";
import { DepthRateEstimator } from "../../src/queue/stats/depth-rate-estimator.js";

/** Samples `getDepth(seconds)`, and returns each estimate with its time. */
function collectEstimates(getDepth, durationSeconds, intervalSeconds = 2) {
  const estimator = new DepthRateEstimator();
  return Array.from({ length: durationSeconds / intervalSeconds + 1 }, (_, index) => {
    const seconds = index * intervalSeconds;
    return { seconds, ...estimator.add(seconds * 1000, Math.round(getDepth(seconds))) };
  });
}

const getTimesWithSecondsLeft = (estimates) =>
  estimates.filter(({ secondsLeft }) => secondsLeft !== undefined).map(({ seconds }) => seconds);
const createBursts = (size, periodSeconds, workRate) => (seconds) =>
  2000 + size * Math.floor(seconds / periodSeconds) - workRate * seconds;

test("has no estimate in the first 30 s", () => {
  expect(getTimesWithSecondsLeft(collectEstimates((seconds) => 1000 - 5 * seconds, 32))).toEqual([30, 32]);
});

test.each([0.5, 2, 15, 120])("estimates a constant fall from a sample every %d s", (intervalSeconds) => {
  expect(collectEstimates((seconds) => 5000 - 5 * seconds, 600, intervalSeconds).at(-1)).toMatchObject({
    perSecond: expect.closeTo(-5, 1),
    secondsLeft: expect.closeTo(400, 0),
  });
});

test("a backlog that grows in bursts never has a remaining time, and its rate is the net growth", () => {
  const estimates = collectEstimates(createBursts(100, 15, 4), 600);
  expect(getTimesWithSecondsLeft(estimates)).toEqual([]);
  expect(estimates.at(-1).perSecond).toBeCloseTo(100 / 15 - 4, 1);
});

test.each([
  ["grows", 400, 60],
  ["is level", 240, 60],
  ["is level", 60, 15],
])(
  "a backlog that %s with %i more every %i s has no remaining time after the first burst",
  (_, size, periodSeconds) => {
    const times = getTimesWithSecondsLeft(collectEstimates(createBursts(size, periodSeconds, 4), 900));
    expect(times.filter((seconds) => seconds >= periodSeconds)).toEqual([]);
  },
);

test("a backlog that shrinks despite bursts has the net rate", () => {
  expect(collectEstimates(createBursts(30, 15, 4), 300).at(-1).perSecond).toBeCloseTo(-2, 1);
});

test("a flush is no trend, and the depth after it is steady", () => {
  const estimates = collectEstimates((seconds) => (seconds < 40 ? 500 : 3), 400);
  expect(getTimesWithSecondsLeft(estimates)).toEqual([]);
  expect(estimates.find(({ seconds }) => seconds === 70).perSecond).toBe(0);
});

test("the remaining time disappears when a fall stalls", () => {
  const estimates = collectEstimates((seconds) => Math.max(3, 1003 - 5 * seconds), 400);
  expect(getTimesWithSecondsLeft(estimates).at(-1)).toBe(204);
});

test("the growth before a fall does not affect its rate", () => {
  const estimates = collectEstimates((seconds) => Math.min(500 * seconds + 1, 5050 - 5 * seconds), 80);
  expect(estimates.at(-1).perSecond).toBeCloseTo(-5, 0);
});

test("estimates jobs that end once a minute", () => {
  const estimates = collectEstimates((seconds) => 100 - 4 * Math.floor(seconds / 60), 900).slice(150);
  expect(estimates.filter(({ perSecond }) => !(Math.abs(perSecond + 4 / 60) < 0.01))).toEqual([]);
});
