// A worker whose job runs until stdin ends. It never closes its client.
import { once } from "node:events";
import { Sqs, startWorker } from "sqs-crew";

const worker = startWorker(new Sqs().queue("jobs"), async ({ signal }) => {
  console.log("started");
  await once(process.stdin.resume(), "end", { signal }).finally(() => process.stdin.destroy());
}).stopOnSignals();
for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => console.log(worker.health().status));
console.log(JSON.stringify(await worker.done));
