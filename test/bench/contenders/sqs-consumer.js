import { once } from "node:events";
import { Consumer } from "sqs-consumer";
import { connect } from "./aws-sdk.js";
import { runInParallel } from "./manual-batching.js";

export default {
  work(trial) {
    const { load, tuning } = trial;
    const sqs = connect(trial);
    const handleMessage = (message) => trial.handle(JSON.parse(message.Body));
    const handleConcurrently = (messages) => Promise.all(messages.map(handleMessage));
    const handleSequentially = async (messages) => {
      for (const message of messages) await handleMessage(message);
    };
    // sqs-consumer batches deletes only for a batch handler. A sequential batch handler uses one slot.
    const isInOrder = load.groupCount || tuning.inOrder;
    return runInParallel(tuning.consumers, async () => {
      const consumer = Consumer.create({
        sqs,
        queueUrl: trial.queueUrl,
        batchSize: isInOrder ? 10 : Math.min(10, load.concurrency / tuning.consumers),
        messageAttributeNames: load.attributes && ["All"],
        alwaysAcknowledge: true,
        suppressFifoWarning: true,
        ...(tuning.singleDeletes
          ? { handleMessage }
          : { handleMessageBatch: isInOrder ? handleSequentially : handleConcurrently }),
      });
      consumer.start();
      await once(consumer, "stopped");
    });
  },
};
