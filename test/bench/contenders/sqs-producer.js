import { Producer } from "sqs-producer";
import { generateBodies } from "../workload.js";
import { connect } from "./aws-sdk.js";
import { runInParallel } from "./manual-batching.js";

export default {
  /** One call with the whole array is the documented use. */
  send(trial) {
    const { calls } = trial.tuning;
    const producer = Producer.create({ queueUrl: trial.queueUrl, sqs: connect(trial) });
    const toMessage = (body) => ({ id: String(body.index), body: JSON.stringify(body) });
    return runInParallel(calls, (workerIndex) =>
      producer.send(Array.from(generateBodies(trial.load, workerIndex, calls), toMessage)),
    );
  },
};
