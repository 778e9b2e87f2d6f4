import { join } from "node:path";
import { startServer } from "./processes.js";
import { runTrial } from "./trial.js";

/** Resolves to each contender with its `trials` and their `medians`, or with the `error` that ended its runs. */
export async function measureRow(row, { runCount, tempDirectory, profileDirectory, whenIdle }) {
  const entries = row.contenders.map((contender) => ({
    ...contender,
    load: { ...row.load, ...contender.load },
    runCount: Math.min(runCount, contender.maxRuns ?? row.maxRuns ?? runCount),
    trials: [],
  }));

  async function recordTrial(server, entry) {
    const title = `${row.name}, ${entry.label}`;
    try {
      const trialProfileDirectory = profileDirectory && join(profileDirectory, title.replace(/\W+/g, "-"));
      const options = {
        tempDirectory,
        profileDirectory: trialProfileDirectory,
        whenIdle: whenIdle && !row.runsConcurrently,
      };
      let trial;
      while (!trial) trial = await runTrial(server, entry, options);
      entry.trials.push(trial);
      console.error(`${title}: run ${entry.trials.length} of ${entry.runCount}`);
    } catch (error) {
      entry.error = error.message.split("\n")[0];
      console.error(`${title} FAILED: ${error.message}`);
    }
  }

  /** Interleaves the contenders in each round, so that a period of machine load affects all equally. */
  async function runRoundRobin(group) {
    const server = startServer();
    try {
      for (let round = 0; round < runCount; round++) {
        for (const entry of group) if (round < entry.runCount && !entry.error) await recordTrial(server, entry);
      }
    } finally {
      server.stop();
    }
  }

  await Promise.all(row.runsConcurrently ? entries.map((entry) => runRoundRobin([entry])) : [runRoundRobin(entries)]);
  return entries.map((entry) => ({ ...entry, medians: entry.error ? {} : computeMedians(entry.trials) }));
}

function computeMedians(trials) {
  const metrics = Object.keys(trials[0]).filter((metric) => trials[0][metric] !== undefined);
  return Object.fromEntries(metrics.map((metric) => [metric, computeMedian(trials.map((trial) => trial[metric]))]));
}

function computeMedian(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
