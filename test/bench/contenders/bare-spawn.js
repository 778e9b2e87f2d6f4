// Runs a command once for each job, with no queue: the lower bound for `work -- COMMAND`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { runInParallel } from "./manual-batching.js";

export default {
  spawn({ load, tuning }) {
    let startedCount = 0;
    return runInParallel(load.concurrency, async () => {
      while (startedCount++ < load.count) {
        const [code] = await once(spawn(tuning.command), "close");
        if (code !== 0) throw new Error(`${tuning.command} exited with code ${code}`);
      }
    });
  },
};
