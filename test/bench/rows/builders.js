// Builders for the loads, contenders and targets of benchmark rows.

export const SQS_CREW = "sqs-crew";
export const SDK = "AWS SDK";

export const createLoad = (task, count, overrides) => ({ task, count, bytes: 200, ...overrides });

/** sqs-crew with its defaults. */
export const sqsCrew = { name: SQS_CREW, label: SQS_CREW, driver: "sqs-crew", tuning: {} };

/** sqs-crew in another configuration, for comparison with `sqsCrew`. */
export const createVariant = (variantName, overrides) => ({
  ...sqsCrew,
  name: `${SQS_CREW}, ${variantName}`,
  label: `${SQS_CREW}, ${variantName}`,
  ...overrides,
});

/** Not a peer: the lower bound for any client built on undici and aws4. */
export const createBareLoop = (calls) => ({
  name: "bare loop",
  label: `bare loop (calls ${calls})`,
  driver: "bare-loop",
  tuning: { calls },
});

/** Returns a factory that takes tunings, best first. The others run only with --tunings, to verify that ranking. */
function definePeer(name, driver) {
  return (bestTuning = {}, ...others) =>
    [bestTuning, ...others].map((tuning) => {
      const settings = Object.entries(tuning).map(([key, value]) => (value === true ? key : `${key} ${value}`));
      const label = settings.length > 0 ? `${name} (${settings.join(", ")})` : name;
      return { name, label, driver, tuning, isPeer: true, isAlternative: tuning !== bestTuning };
    });
}

export const createSdkPeers = definePeer(SDK, "aws-sdk");
export const createAwsLitePeers = definePeer("aws-lite", "aws-lite");
export const createProducerPeers = definePeer("sqs-producer", "sqs-producer");
export const createParallelProducerPeers = definePeer("sqs-producer in parallel", "sqs-producer");
export const createConsumerPeers = definePeer("sqs-consumer", "sqs-consumer");
export const createSquissPeers = definePeer("squiss-ts", "squiss-ts");

/** Replaces the SDK's default HTTP handler with its undici handler. */
export const withUndici = (tuning) => ({ ...tuning, undici: true });
export const withBothHttpHandlers = (...tunings) => [...tunings, ...tunings.map(withUndici)];

/** For contenders too slow to repeat. */
export const limitToOneRun = (contenders) => contenders.map((contender) => ({ ...contender, maxRuns: 1 }));

/** The minimum median of `metric` among the entries named `name`, or among all peers. NaN if there is none. */
export function getMinMedian(entries, metric, name) {
  const matches = entries.filter((entry) => (name ? entry.name === name : entry.isPeer));
  return matches.length > 0 ? Math.min(...matches.map((entry) => entry.medians[metric])) : Number.NaN;
}

export const selectMetric = (metric) => (entries) => getMinMedian(entries, metric, SQS_CREW);

/** Selects the ratio of `metric` for `name`, or for the best peer, to sqs-crew's. */
export const selectRatio = (metric, name) => (entries) =>
  getMinMedian(entries, metric, name) / selectMetric(metric)(entries);

const defineTarget = (comparison, isMet) => (description, computeValue, bound) => ({
  description,
  computeValue,
  condition: `${comparison} ${bound}`,
  isMet: (value) => isMet(value, bound),
});
export const requireAbove = defineTarget("over", (value, bound) => value > bound);
export const requireAtLeast = defineTarget("at least", (value, bound) => value >= bound);
export const requireAtMost = defineTarget("at most", (value, bound) => value <= bound);
