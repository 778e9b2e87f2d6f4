import { join } from "node:path";
import {
  fileStore,
  idempotent,
  isolated,
  memoryStore,
  Sqs,
  startBatchWorker,
  startWorker,
} from "../../../dist/index.js";
import { generateBodies, getAttributes, getGroupId } from "../workload.js";
import { createSingleSendTasks, runInParallel } from "./manual-batching.js";

const getKey = (job) => job.body.index;

const WRAPPERS = {
  plain: (handler) => handler,
  memoryStore: (handler) => idempotent(handler, { key: getKey, store: memoryStore() }),
  fileStore: (handler, directory) => idempotent(handler, { key: getKey, store: fileStore(join(directory, "keys")) }),
  isolated(handler) {
    const isolatedHandler = isolated(new URL("./empty-handler.js", import.meta.url));
    // `handler` counts the job in the parent process.
    return (job) => isolatedHandler(job).then(() => handler(job));
  },
};

function connect({ tuning }) {
  return new Sqs({ protocol: tuning.protocol, checksums: tuning.checksums });
}

export function sendLoad(queue, load) {
  const getSendOptions = (body) => ({ groupId: getGroupId(load, body), attributes: getAttributes(load) });
  return queue.sendAll(generateBodies(load), { each: load.groupCount || load.attributes ? getSendOptions : undefined });
}

export default {
  send: (trial) => sendLoad(connect(trial).queue(trial.queueUrl), trial.load),
  ...createSingleSendTasks((trial) => {
    const queue = connect(trial).queue(trial.queueUrl);
    return (body) => queue.send(body);
  }),
  work(trial) {
    const handler = WRAPPERS[trial.tuning.wrapper ?? "plain"](({ body }) => trial.handle(body), trial.directory);
    const { concurrency, workerCount = 1, batchSize: size } = trial.load;
    const handleSequentially = async (jobs) => {
      for (const batchJob of jobs) await handler(batchJob);
    };
    if (size) return startBatchWorker(connect(trial).queue(trial.queueUrl), handleSequentially, { size }).done;
    const weights = trial.tuning.byWeight && trial.queueUrls.map(() => 1);
    return runInParallel(workerCount, () => {
      const sqs = connect(trial);
      const queues = trial.queueUrls.map((url) => sqs.queue(url));
      return startWorker(queues, handler, { concurrency: concurrency / workerCount, weights }).done;
    });
  },
  flush: (trial) => connect(trial).queue(trial.queueUrl).flush(),
  redrive(trial) {
    const sqs = connect(trial);
    return sqs.queue(trial.queueUrl).redrive({ to: sqs.queue(trial.targetUrl) });
  },
};
