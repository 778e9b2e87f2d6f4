import { once } from "node:events";
import { Squiss } from "squiss-ts";
import { connect } from "./aws-sdk.js";
import { runInParallel } from "./manual-batching.js";

export default {
  work(trial) {
    const { instances, ...options } = trial.tuning;
    const SQS = connect(trial);
    // Each Squiss instance keeps only one poll open, so run several.
    return runInParallel(instances, async () => {
      const squiss = new Squiss({
        SQS,
        queueUrl: trial.queueUrl,
        bodyFormat: "json",
        maxInFlight: trial.load.concurrency / instances,
        receiveSqsAttributes: [],
        // The default of 2 s would be added to the duration of every run.
        deleteWaitMs: 100,
        ...options,
      });
      squiss.on("message", async (message) => {
        await trial.handle(message.body);
        await message.del();
      });
      await squiss.start();
      await once(squiss, "aborted");
    });
  },
};
