// Runs one trial of one contender, and writes its measurements to `usageFile` on exit.
import { writeFileSync } from "node:fs";
import { getCpuMs, getMonotonicMs } from "./clock.js";
import { createHandler } from "./handler.js";
import { trialConfig as trial } from "./trial-config.js";

const { default: tasks } = await import(`../contenders/${trial.driver}.js`);
const { handle, handlerStats } = createHandler(trial.load);

const startMs = getMonotonicMs();
const cpuBeforeMs = trial.load.timesWholeProcess ? 0 : getCpuMs();
process.on("exit", () => {
  const usage = {
    startMs,
    endMs: getMonotonicMs(),
    cpuMs: getCpuMs() - cpuBeforeMs,
    rssMb: process.resourceUsage().maxRSS / 1024,
  };
  writeFileSync(trial.usageFile, JSON.stringify({ ...usage, handlerStats }));
});
if (trial.isStoppedBySignal) process.on("SIGTERM", () => process.exit());

await tasks[trial.load.task]({ ...trial, handle });
if (!trial.load.timesWholeProcess) process.exit();
